"""Mailbox names on the wire: modified UTF-7 (RFC 3501 §5.1.3), UTF-8 (RFC 6855 §3) and LIST's wildcards."""

import unicodedata

from gateway.imap.errors import No
from gateway.mail import utf7
from gateway.mail.structure import string
from gateway.post.folders import MAX_NAME, SEPARATOR

_MAX_BYTES = 10 * MAX_NAME  # However it is encoded. Normalising can take quadratic time.


def decode(name: bytes, utf8: bool) -> str:
    """The name as the store has it. Raw UTF-8 is taken from any client, as it cannot be modified UTF-7."""
    if len(name) > _MAX_BYTES:
        raise No(f"[LIMIT] A folder's name may be at most {MAX_NAME} characters")
    try:
        text = name.decode()
        if not utf8 and name.isascii() and "&" in text:
            text = utf7.decode(text)
            if utf7.encode(text).encode() != name:
                raise ValueError
    except ValueError:
        cure = "UTF-8" if utf8 else "modified UTF-7, in which & is written &-"
        raise No(f"[CANNOT] A mailbox name must be in {cure}") from None
    first, separator, rest = unicodedata.normalize("NFC", text).partition(SEPARATOR)
    return ("INBOX" if first.lower() == "inbox" else first) + separator + rest


def encode(name: str, utf8: bool) -> bytes:
    if not utf8:
        return string(utf7.encode(name).encode())
    return b'"%b"' % name.encode().replace(b"\\", b"\\\\").replace(b'"', b'\\"')


def matches(pattern: str, name: str) -> bool:
    """Whether a LIST pattern covers the name. A regular expression could take exponential time here."""
    if name == "INBOX":
        pattern = pattern.upper()
    # Bit n of `reached` says that the pattern so far can match the first n characters.
    places: dict[str, int] = {}
    for index, character in enumerate(name):
        places[character] = places.get(character, 0) | 1 << index
    everywhere = (1 << len(name)) - 1
    reached = 1
    for character in pattern:
        if character in "*%":
            passable = everywhere if character == "*" else everywhere & ~places.get(SEPARATOR, 0)
            reached |= ((reached & passable) + passable) ^ passable  # The carry runs through each passable stretch.
        elif not (reached := (reached & places.get(character, 0)) << 1):
            return False
    return bool(reached >> len(name) & 1)
