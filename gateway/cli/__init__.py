"""The agent-mail command."""
