"""SMTP replies for our errors, with enhanced status codes (RFC 2034, RFC 3463)."""

import logging
import re

from gateway.errors import GatewayError, Invalid, NotFound, Refused, SignInNeeded, TooLarge, Unavailable
from gateway.post.send import Sent
from gateway.smtp.paths import BadArgument

log = logging.getLogger(__name__)

_CODES: list[tuple[type[GatewayError], str]] = [
    (SignInNeeded, "530 5.7.0"),
    (Refused, "550 5.7.1"),
    (NotFound, "550 5.1.1"),
    (TooLarge, "552 5.3.4"),
    (Invalid, "553 5.1.3"),
]
# For the replies that aiosmtpd writes itself, which have no enhanced code.
_ENHANCED = {"500": "5.5.2", "501": "5.5.4", "502": "5.5.1", "503": "5.5.1"}
_HAS_CODE = re.compile(r"\d{3} \d\.\d+\.\d+ |3")
_MAX_TEXT = 450  # A reply line is 512 bytes at most (RFC 5321 §4.5.3.1.5).


def for_sent(sent: Sent) -> str:
    stored = f"250 2.0.0 Stored as {sent.message.uuid}"
    return reply(stored, f"and held for the owner: {sent.held}") if sent.held else stored


def for_error(error: Exception) -> str:
    """Temporary unless known otherwise: a wrong 5xx bounces good mail."""
    if isinstance(error, BadArgument):
        return str(error)
    for kind, code in _CODES:
        if isinstance(error, kind):
            log.debug("SMTP refused: %s", refusal := reply(code, error))
            return refusal
    if isinstance(error, Unavailable):
        log.warning("A message was put off: %s", error)
        return reply("451 4.3.0", error)
    log.error("A message was put off by a fault", exc_info=error)
    return "451 4.3.0 Something failed on our side and is in the server's log. Try again later."


def reply(code: str, text: object) -> str:
    """The text may quote the client, so it is made one line of ASCII."""
    return f"{code} {re.sub(r'[^ -~]', '?', str(text).encode('ascii', 'backslashreplace').decode())[:_MAX_TEXT]}"


def with_enhanced_code(line: str) -> str:
    if _HAS_CODE.match(line):
        return line
    return reply(f"{line[:3]} {_ENHANCED.get(line[:3], line[0] + '.0.0')}", line[4:])
