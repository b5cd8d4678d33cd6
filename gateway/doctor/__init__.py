"""The checks of `agent-mail doctor`."""
