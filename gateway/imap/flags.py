"""Flags between the wire and the store (RFC 3501 §2.3.2). No I/O."""

import re
from collections.abc import Iterable

from gateway.imap.errors import Bad
from gateway.store import entries

SYSTEM = {
    "\\Answered": entries.ANSWERED,
    "\\Flagged": entries.FLAGGED,
    "\\Deleted": entries.DELETED,
    "\\Seen": entries.SEEN,
    "\\Draft": entries.DRAFT,
}
_BITS = {name.lower(): bit for name, bit in SYSTEM.items()}
_KEYWORD = re.compile(r"[!#$&'+-\[^-z|-~]+")


def split(flags: Iterable[str]) -> tuple[int, list[str]]:
    """The bits and the keywords."""
    bits, keywords = 0, []
    for flag in flags:
        if not flag.startswith("\\"):
            keywords.append(flag)
        elif flag.lower() in _BITS:
            bits |= _BITS[flag.lower()]
        elif flag.lower() != "\\recent":  # No client may set it, but those that copy between servers send it along.
            raise Bad(f"{flag[:40]} is not a flag. Use {' '.join(SYSTEM)}, or a keyword without a backslash")
    return bits, keywords


def showable(keywords: Iterable[str]) -> list[str]:
    """Other doors may allow labels that IMAP cannot spell."""
    return [keyword for keyword in keywords if _KEYWORD.fullmatch(keyword)]


def names(stored: bytes) -> list[str]:
    """The flags in a value of the column that store.rows gives."""
    bits, *keywords = stored.decode().split(" ")
    return [name for name, bit in SYSTEM.items() if int(bits) & bit] + showable(keywords)
