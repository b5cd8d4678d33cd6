"""What each refusal by a provider means, and what cures it. Rows match codes and keywords, never whole replies."""

import logging
import re
import ssl
from enum import Enum, auto
from typing import NamedTuple

from relay.providers import GMAIL, OUTLOOK


class Action(Enum):
    RETRY = auto()
    RENEW = auto()  # The session's token ran out: refresh it and reconnect.
    SLOW = auto()  # The account is using too much: leave it alone for a while.
    SPLIT = auto()  # Send to fewer recipients at a time.
    HOLD = auto()  # The account may not send now: keep the queue, and try hourly.
    AUTH = auto()  # Refresh the token once, then stop.
    SETUP = auto()  # Stop: only the user can cure it.
    FAIL = auto()  # Bounce.


class Failure(Exception):
    """Its text is for the user, and holds no secret."""

    def __init__(self, action: Action, text: str, cure: str = "", *, wait: float = 0, patience: int = 0) -> None:
        super().__init__(text)
        self.action = action
        self.cure = cure
        # Seconds that the provider asked for.
        self.wait = wait
        # So many of these in a row mean that something is set up wrong.
        self.patience = patience

    @property
    def stops(self) -> bool:
        return self.action in (Action.AUTH, Action.SETUP)

    @property
    def concerns_account(self) -> bool:
        """Whether any other message would have met it too."""
        return self.action not in (Action.RETRY, Action.SPLIT, Action.FAIL) or bool(self.patience)

    def explained(self) -> str:
        return f"{str(self).rstrip('.')}. {self.cure}".strip()


class Streak:
    """Counts failures in a row, and turns one that has outlasted its patience into a stop."""

    def __init__(self) -> None:
        self.length = self._impatient = 0

    def add(self, failure: Failure) -> Failure:
        self.length += 1
        self._impatient = self._impatient + 1 if failure.patience else 0
        if 0 < failure.patience <= self._impatient:
            return Failure(Action.SETUP, str(failure), failure.cure)
        return failure


class _Row(NamedTuple):
    family: str | None
    pattern: str
    action: Action
    cure: str = ""
    patience: int = 0


SIGN_IN_AGAIN = "Check the address and the password or grant, then sign in again with `agent-mail relay add`."
_APP_PASSWORD = (
    "Google needs an app password, not the account's own: make one at https://myaccount.google.com/apppasswords "
    "and run `agent-mail relay add` again."
)
USE_OAUTH = "Microsoft takes no password: run `agent-mail relay add` with --client-id to sign in with OAuth."
_SMTP_DISABLED = (
    "Have the administrator turn on Authenticated SMTP for this mailbox, then run `agent-mail relay resume`."
)
_IMAP_DISABLED = (
    "Turn on IMAP in the account's settings, check that you signed in as this address, "
    "then run `agent-mail relay resume`."
)
_SEND_AS = "The linked address must be one that the signed-in user may send as: link the mailbox's main address."
_QUOTA = "The account's sending limit is used up. Mail stays queued and is tried every hour."
_BLOCKED = "Microsoft has paused sending: open the mailbox in a browser and follow the notice. Mail stays queued."
_FULL = "The mailbox is full: free some space in it. Mail stays queued and is tried every hour."
_TOO_MANY = "Close some other mail programs that use this account."
_WAIT = "The provider asks for a pause. The relay goes on by itself."
_RETRYING = "It should pass by itself."

_SMTP = (
    _Row(None, r"^[45]\d\d [45]\.5\.3|^452.*too many recipients", Action.SPLIT),
    _Row(None, r"^4", Action.RETRY, _RETRYING),
    _Row(None, r"^550 5\.4\.5|SubmissionQuotaExceeded", Action.HOLD, _QUOTA),
    _Row(None, r"OutboundSpamException|RefuseQuota", Action.HOLD, _BLOCKED),
    _Row(OUTLOOK, r"^554 5\.2\.2 ", Action.HOLD, _FULL),
    # Microsoft throttles a mailbox that repeats this mistake, so the relay stops before it does.
    _Row(None, r"SendAsDenied", Action.FAIL, _SEND_AS, patience=3),
    _Row(OUTLOOK, r"^550 5\.2\.25[1-5]", Action.HOLD, _BLOCKED),
    _Row(None, r"Application-specific password", Action.SETUP, _APP_PASSWORD),
    _Row(None, r"basic authentication is disabled", Action.SETUP, USE_OAUTH),
    _Row(None, r"SmtpClientAuthentication is disabled", Action.SETUP, _SMTP_DISABLED),
    _Row(GMAIL, r"^534", Action.SETUP, "Sign in to the account in a browser, then run `agent-mail relay resume`."),
    _Row(None, r"^53[0458]", Action.AUTH, SIGN_IN_AGAIN),
)
_IMAP = (
    _Row(None, r"Application-specific password", Action.SETUP, _APP_PASSWORD),
    _Row(None, r"Basic authentication is disabled", Action.SETUP, USE_OAUTH),
    _Row(None, r"not enabled for IMAP|IMAP access is disabled", Action.SETUP, _IMAP_DISABLED),
    _Row(None, r"Too many simultaneous|Maximum number of connections|\[LIMIT\]", Action.RETRY, _TOO_MANY),
    _Row(None, r"\[OVERQUOTA\]|exceeded command or bandwidth|Request is throttled", Action.SLOW, _WAIT),
    _Row(None, r"authenticated but not connected", Action.RETRY, _IMAP_DISABLED, patience=20),
    _Row(None, r"AccessTokenExpired", Action.RENEW, _RETRYING),
    _Row(None, r"^BYE|\[(UNAVAILABLE|SERVERBUG|INUSE)\]|temporar|try again", Action.RETRY, _RETRYING),
)


def of_smtp(family: str, code: int, text: str, *, connecting: bool = False) -> Failure:
    """What is refused while connecting or signing in is no fault of a message, so it never bounces one."""
    permanent = 500 <= code < 600 and not connecting
    return _look_up(_SMTP, family, f"{code} {text}", _Row(None, "", Action.FAIL if permanent else Action.RETRY))


def of_imap(family: str, reply: str, *, signing_in: bool = False) -> Failure:
    refused = signing_in and reply.startswith("NO")
    default = _Row(None, "", Action.AUTH, SIGN_IN_AGAIN) if refused else _Row(None, "", Action.RETRY, _RETRYING)
    return _look_up(_IMAP, family, reply, default)


def of_network(server: object, error: BaseException) -> Failure:
    """A certificate that fails is tried again too: a hotel's sign-in page causes that, and passes."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        cure = "Check the host name. If the server has a private authority, give its certificate with --ca-file."
        return Failure(Action.RETRY, f"The certificate of {server} is not trusted: {cause.verify_message}", cure)
    reason = str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)
    cure = "Check the network, the host, the port, and whether that port starts with TLS or with STARTTLS."
    return Failure(Action.RETRY, f"No connection to {server}: {reason}", cure)


def of_fault(error: Exception) -> Failure:
    """Any other error is a fault of ours: it is logged, and its text is kept from the user."""
    if isinstance(error, Failure):
        return error
    logging.getLogger(__name__).error("The relay failed", exc_info=error)
    return Failure(Action.RETRY, f"The relay failed with {type(error).__name__}", "See the log. It keeps trying.")


def one_line(text: str) -> str:
    """A server's words, fit for a terminal, a log or a header."""
    return " ".join("".join(char if char.isprintable() else " " for char in text[:1000]).split())


def _look_up(table: tuple[_Row, ...], family: str, reply: str, default: _Row) -> Failure:
    reply = one_line(reply)
    rows = (row for row in table if row.family in (None, family) and re.search(row.pattern, reply, re.IGNORECASE))
    row = next(rows, default)
    asked = re.search(r"Backoff Time: (\d{1,9}) milliseconds", reply, re.IGNORECASE)
    return Failure(row.action, reply, row.cure, wait=int(asked[1]) / 1000 if asked else 0, patience=row.patience)
