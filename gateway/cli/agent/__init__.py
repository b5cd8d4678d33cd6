"""The commands of the table: what agents run on every turn."""
