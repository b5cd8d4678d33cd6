"""One module for each command that `runner` runs."""
