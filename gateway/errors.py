"""Errors whose text is for the user: it names the cause and the cure, and every door may show it.

A door picks its reply by the error's type. Any other exception is our fault: its text goes only to the log, and the
user hears "try again later", because a wrong permanent refusal loses mail.
"""


class GatewayError(Exception):
    """Base of all errors that a user may see."""


class Invalid(GatewayError):
    """The input is malformed."""


class TooLarge(Invalid):
    """The input is past a stated limit."""


class NotFound(GatewayError):
    """No such account, folder or message, or none that the caller may see."""


class Conflict(GatewayError):
    """The name is taken, or the thing is not in a state that allows this."""


class Refused(GatewayError):
    """A rule forbids it."""


class SignInNeeded(Refused):
    """The caller gave no credential, or a wrong one."""


class Unavailable(GatewayError):
    """Nothing was done, and the same call may work later: the disk is full, or the store is busy."""
