"""All SQL. Each function is synchronous and takes a Database first, so the server and the command share it."""
