"""`agent-mail view`: scene gathers the facts, drawing makes them lines, and terminal shows those."""
