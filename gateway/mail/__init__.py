"""Pure functions over mail: no store, no sockets, no settings."""
