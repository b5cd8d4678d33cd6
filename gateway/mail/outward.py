"""A stored message as it leaves the machine. Only the header changes, and it names nobody at localhost afterwards."""

import re
from collections.abc import Callable
from email.header import Header
from email.utils import formataddr

from gateway.mail import addresslist, headers, names, plus

# Our own trace and notes, hidden recipients, and signatures that the changes would break.
_DROPPED = re.compile(
    rb"from|sender|reply-to|message-id|bcc|resent-.*|received|return-path|delivered-to|x-original-to|x-agent-mail-.*"
    rb"|authentication-results|dkim-signature|arc-.*|x-microsoft-original-message-id"
)
_LOCAL_ADDRESS = re.compile(r"(?i)([\w.:+-]{0,100}+)@localhost\b(?:\.localdomain\b)?")


def is_fit_id(message_id: str) -> bool:
    """Whether a Message-ID may leave as it is. Gmail replaces a malformed one, and the answers would be lost."""
    atoms = r"[\w!#$%&'*+/=?^`{|}~-]+(?:\.[\w!#$%&'*+/=?^`{|}~-]+)*"
    return bool(re.fullmatch(f"<{atoms}@{atoms}>", message_id, re.ASCII)) and "@localhost" not in message_id.lower()


def rewrite(
    raw: bytes, linked: str, name: str, shown_as: str, message_id: str, known_as: Callable[[str], str]
) -> bytes:
    """`name` is the sending account's. `known_as` gives the Message-ID by which outsiders know an earlier message."""

    def outside(text: str) -> str:
        if "@localhost" not in text.lower():
            return text
        return _LOCAL_ADDRESS.sub(lambda local: plus.address(linked, local[1].replace(":", ".")), text)

    def mailbox(shown: str, address: str) -> str:
        if (local := names.local_name(address)) is not None:
            address = plus.address(linked, local)
        shown = " ".join(outside(shown).split())
        return formataddr((shown, address)) if address.isascii() else f"<{address}>"

    def field(match: re.Match[bytes]) -> bytes:
        key, value = match[1].lower(), headers.unfold(match[2])
        if _DROPPED.fullmatch(key):
            return b""
        if key in (b"in-reply-to", b"references"):
            ids = (re.sub(r"(?i)@localhost", "@invalid", known_as(one)) for one in headers.message_ids(value))
            text = "\r\n ".join(ids)
        elif key in (b"to", b"cc"):
            people = addresslist.addresses(headers.Headers(match[0]), key)
            if all(names.local_name(address) is None and outside(shown) == shown for shown, address in people):
                return outside(match[0].decode("latin-1")).encode("latin-1")
            text = ",\r\n ".join(mailbox(*person) for person in people)
        elif "@localhost" in (decoded := headers.decode(value)).lower():
            text = Header(" ".join(outside(decoded).split()), header_name=key.decode()).encode(linesep="\r\n")
        else:
            return match[0]
        return match[1] + b": " + text.encode() + b"\r\n" if text else b""

    start = headers.body_start(raw)
    # A lone CR would become a line break on the wire, and so begin a field that was never looked at.
    block = re.sub(rb"\r(?!\n)", b" ", raw[:start])
    ours = (
        f"From: {mailbox(shown_as, linked)}\r\n"
        f"Reply-To: {mailbox(shown_as, plus.address(linked, name))}\r\n"
        f"Message-ID: {message_id}\r\n"
    )
    return ours.encode() + headers.FIELD.sub(field, block) + raw[start:]
