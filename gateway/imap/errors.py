"""The two ways to refuse a command. Their text goes to the client, and may begin with a [response code]."""


class Bad(Exception):
    """The command is malformed, or not allowed in this state."""


class No(Exception):
    """The command is well formed, but cannot be done."""
