"""Allow and block lists: whom an account may write to, and whose mail reaches its INBOX. The owner is above them.

An allow entry never makes a contact: mail to its address is still held, and mail from it still wakes nobody.
"""

from __future__ import annotations

import re

from gateway import clock
from gateway.errors import Invalid, NotFound, Refused
from gateway.lean import TYPE_CHECKING
from gateway.mail import names, plus
from gateway.post import trust
from gateway.store import accounts, lists, messages
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.lists import ListEntry
from gateway.store.messages import Message

if TYPE_CHECKING:
    from collections.abc import Iterable

_ENTRY = r"(?:[^\s@<>,;*\"]{1,64}@)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*"
_MAX_LABELS = 10


def add(
    db: Database, account_id: int | None, direction: str, kind: str, entry: str, reason: str = "", only: bool = False
) -> ListEntry:
    """Adding an entry again replaces it. An allow entry with `only` shuts out whoever matches no allow entry."""
    if direction not in lists.DIRECTIONS or kind not in lists.KINDS:
        raise Invalid("A list is send, receive or reply, and allow or block. Name one of each.")
    entry = _checked(entry)
    old = find(db, account_id, direction, kind, entry)
    known = (old.id, old.created) if old else (0, clock.now())
    exclusive = only and kind == lists.ALLOW
    new = ListEntry(known[0], account_id, direction, kind, entry, reason[:1000], exclusive, known[1], _canonical(entry))
    return lists.save(db, new)


def block_sender(db: Database, entry: str, account_id: int | None = None, reason: str = "") -> list[ListEntry]:
    """Their new mail and their replies alike."""
    return [add(db, account_id, way, lists.BLOCK, entry, reason) for way in (lists.RECEIVE, lists.REPLY)]


def find(db: Database, account_id: int | None, direction: str, kind: str, entry: str) -> ListEntry | None:
    found = lists.matching(db, account_id, direction, [_canonical(_checked(entry))])
    return next((one for one in found if (one.account_id, one.kind) == (account_id, kind)), None)


def remove(db: Database, account_id: int | None, direction: str, kind: str, entry: str) -> ListEntry:
    if not (found := find(db, account_id, direction, kind, entry)):
        raise NotFound(f"{entry} is not on the {direction} {kind} list. See the lists with: agent-mail lists show")
    lists.delete(db, found.id)
    return found


def check_send(db: Database, sender: Account, recipients: Iterable[str]) -> None:
    """Recipients are whole addresses, local or outside."""
    for address in recipients:
        if why := against_sending(db, sender, address):
            raise Refused(f"{why}. Leave that recipient out, or ask the owner to change the list.")


def against_sending(db: Database, sender: Account, address: str) -> str:
    """Why the sender's lists bar this recipient, or ""."""
    if sender.kind == accounts.OWNER or not lists.in_use(db) or address == names.address(names.OWNER):
        return ""
    return _objection(db, sender, lists.SEND, address)


def objection(db: Database, account: Account, message: Message) -> str:
    """Why the account's lists keep this message out, or ""."""
    if message.trust == trust.OWNER or not lists.in_use(db):
        return ""
    if account.kind == accounts.OWNER and message.sender:  # Any account can reach the owner.
        return ""
    parent = messages.by_uuid(db, message.parent) if message.parent else None
    direction = lists.REPLY if parent and parent.sender == account.name else lists.RECEIVE
    return _objection(db, account, direction, names.address(message.sender) if message.sender else message.from_address)


def allowing(db: Database, account: Account, address: str) -> ListEntry | None:
    """The entry by which the owner welcomes this sender, if there is one."""
    entry = _deciding(db, account, lists.RECEIVE, address) if lists.in_use(db) else None
    return entry if entry and entry.kind == lists.ALLOW else None


def _objection(db: Database, account: Account, direction: str, address: str) -> str:
    if entry := _deciding(db, account, direction, address):
        return f"{entry.entry} is on the {direction} block list" if entry.kind == lists.BLOCK else ""
    exclusive = lists.is_exclusive(db, account.id, direction)
    return f"{address or 'The sender'} is not on the {direction} allow list" if exclusive else ""


def _deciding(db: Database, account: Account, direction: str, address: str) -> ListEntry | None:
    """The account's own entry beats one for all, then the narrower beats the wider, then block beats allow."""
    address = plus.canonical(address)
    labels = address.rpartition("@")[2].split(".")[-_MAX_LABELS:]
    candidates = [address, plus.mailbox(address), *(".".join(labels[first:]) for first in range(len(labels)))]
    return min(
        lists.matching(db, account.id, direction, candidates),
        key=lambda entry: (entry.account_id is None, candidates.index(entry.canonical), entry.kind == lists.ALLOW),
        default=None,
    )


def _checked(entry: str) -> str:
    text = entry.strip().lower().removeprefix("*").lstrip("@.").rstrip(".")
    local, at, domain = text.rpartition("@")
    text = local + at + plus.ascii_domain(domain)
    if len(text) > 254 or not text.isprintable() or not re.fullmatch(_ENTRY, text):
        raise Invalid(f"{entry[:300]!r} is neither an address nor a domain. Write it as a@example.org or example.org.")
    return text


def _canonical(entry: str) -> str:
    return plus.canonical(entry) if "@" in entry else plus.canonical("@" + entry)[1:]
