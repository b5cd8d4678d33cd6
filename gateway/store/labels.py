"""Labels, as they lie in an entry. A user's label is an IMAP keyword; a system label is a flag, a role or a folder."""

from __future__ import annotations

import binascii
import re

from gateway.errors import Invalid
from gateway.store import entries, mailboxes
from gateway.store.entries import Entry

# Each as a condition on the entry {e} and its mailbox {b}.
SYSTEM = {
    "received": "{e}.role <> 'sender' AND {b}.role IS NOT 'Sent' AND {b}.role IS NOT 'Drafts'",
    "sent": "({e}.role = 'sender' OR {b}.role IS 'Sent') AND {b}.role IS NOT 'Drafts'",
    "draft": "{b}.role IS 'Drafts'",
    "unread": "{e}.flags & 1 = 0",
    "read": "{e}.flags & 1 = 1 AND {e}.role <> 'sender' AND {b}.role IS NOT 'Sent' AND {b}.role IS NOT 'Drafts'",
    "flagged": "{e}.flags & 4 = 4",
    "acked": "{e}.acked_at IS NOT NULL",
    "trash": "{b}.role IS 'Trash'",
    "spam": "{b}.role IS 'Junk'",
}
# Keywords that the outbox, the block lists and the relay set.
GATEWAY = ("held", "blocked", "unauthenticated")
FOLDERS = {"trash": mailboxes.TRASH, "spam": mailboxes.JUNK}

_MAX_LENGTH = 256
# What an IMAP atom cannot hold (RFC 3501 §9) is written as =XX, and so is an = that would read as such.
_ESCAPED = rb'[^!-~]|[(){%*"\\\]]|=(?=[0-9A-Fa-f]{2})'


def of(entry: Entry, folder_role: str | None) -> list[str]:
    """System labels first."""
    sent = entry.role == entries.SENDER or folder_role == mailboxes.SENT
    found = ["draft" if folder_role == mailboxes.DRAFTS else "sent" if sent else "received"]
    if not entry.flags & entries.SEEN:
        found.append("unread")
    elif found == ["received"]:
        found.append("read")
    if entry.flags & entries.FLAGGED:
        found.append("flagged")
    if entry.acked_at is not None:
        found.append("acked")
    found += [label for label, role in FOLDERS.items() if role == folder_role]
    return found + own(entry)


def own(entry: Entry) -> list[str]:
    """The user's labels. A keyword that a mail client named like a system label must not pass for one."""
    words = [word for word in entry.keywords.split() if word.lower() not in (*SYSTEM, entries.ACKED.lower())]
    return [_unescaped(word) if "=" in word else word for word in words]


def keyword(label: str) -> str:
    if not label.strip() or len(label) > _MAX_LENGTH or not label.isprintable():
        raise Invalid(f"{label[:100]!r} cannot be a label. Use one line of 1 to {_MAX_LENGTH} characters.")
    if label.lower() == entries.ACKED.lower():
        raise Invalid(f"{label} is the mark of acknowledged mail. Acknowledge the message instead.")
    return re.sub(_ESCAPED, lambda found: b"=%02X" % found[0][0], label.encode()).decode()


def _unescaped(word: str) -> str:
    data = re.sub(rb"=([0-9A-Fa-f]{2})", lambda found: binascii.a2b_hex(found[1]), word.encode())
    return data.decode(errors="replace")
