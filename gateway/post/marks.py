"""What an account does to mail that it has: read, acknowledge, label, delete.

Each function takes Items that were found in the same transaction, and returns them as they now are.
"""

from __future__ import annotations

from gateway.errors import Invalid, Refused
from gateway.lean import TYPE_CHECKING
from gateway.mail import names
from gateway.store import entries, listing, mailboxes
from gateway.store.database import Database
from gateway.store.entries import ADD, REMOVE
from gateway.store.listing import Item

if TYPE_CHECKING:
    from collections.abc import Sequence


def set_read(db: Database, items: Sequence[Item], read: bool = True) -> list[Item]:
    return _change(db, items, ADD if read else REMOVE, entries.SEEN)


def is_recipient(item: Item) -> bool:
    return item.entry.role in (entries.TO, entries.CC, entries.BCC)


def check_recipient(item: Item) -> None:
    if not is_recipient(item):
        raise Refused(
            f"Only a recipient can acknowledge {item.message.uuid}, and {names.identity(item.account)} is none."
        )


def acknowledge(db: Database, items: Sequence[Item], restamp: bool = False) -> list[Item]:
    """Says that the mail has been dealt with. It does not mark it read."""
    for item in items:
        check_recipient(item)
    if restamp:
        items = _change(db, items, REMOVE, keywords=[entries.ACKED])
    return _change(db, items, ADD, keywords=[entries.ACKED])


def restore(db: Database, items: Sequence[Item]) -> None:
    """Take back the read and acknowledged marks that these items did not have when they were found."""
    set_read(db, [item for item in items if not item.entry.flags & entries.SEEN], False)
    _change(db, [item for item in items if item.entry.acked_at is None], REMOVE, keywords=[entries.ACKED])


def relabel(db: Database, item: Item, add: Sequence[str] = (), remove: Sequence[str] = ()) -> Item:
    """Removal wins. System labels that stand for a flag or a folder set that flag, or move the message."""
    from gateway.store import labels

    wishes = {label.lower(): (label, False) for label in remove}
    wishes = {label.lower(): (label, True) for label in add} | wishes
    now = labels.of(item.entry, item.role)
    for key, (label, on) in wishes.items():
        mode = ADD if on else REMOVE
        if key in ("received", "sent", "draft", *labels.GATEWAY):
            if on != (key in now):
                raise Invalid(f"The label {key} is set by the gateway, and cannot be changed.")
        elif key in ("read", "unread"):
            (item,) = set_read(db, [item], on == (key == "read"))
        elif key == "flagged":
            (item,) = _change(db, [item], mode, entries.FLAGGED)
        elif key == "acked":
            (item,) = acknowledge(db, [item]) if on else _change(db, [item], REMOVE, keywords=[entries.ACKED])
        elif key not in labels.FOLDERS:
            (item,) = _change(db, [item], mode, keywords=[labels.keyword(label)])
        elif on != (item.role == labels.FOLDERS[key]):
            home = mailboxes.SENT if item.entry.role == entries.SENDER else mailboxes.INBOX
            item = _move(db, item, labels.FOLDERS[key] if on else home)
    return item


def delete(db: Database, items: Sequence[Item]) -> None:
    """For good, from every folder of the item's account. Other accounts keep their copies."""
    keys = dict.fromkeys((item.message.id, item.account_id) for item in items)
    for found in _by_folder([copy for key in keys for copy in listing.copies(db, *key)]).values():
        entries.expunge(db, [item.entry for item in found])


def _change(db: Database, items: Sequence[Item], mode: str, flags: int = 0, keywords: Sequence[str] = ()) -> list[Item]:
    changed = {
        entry[:2]: entry
        for mailbox, found in _by_folder(items).items()
        for entry in entries.change(db, mailbox, [item.entry.uid for item in found], mode, flags, keywords)
    }
    return [item._replace(entry=changed.get(item.entry[:2], item.entry)) for item in items]


def _move(db: Database, item: Item, role: str) -> Item:
    if item.role == mailboxes.QUARANTINE:
        raise Refused("Only the owner releases mail from Quarantine.")
    target = mailboxes.standard(db, item.account_id, role)
    (uid,) = entries.move(db, [item.entry], target)
    return next(
        copy for copy in listing.copies(db, item.message.id, item.account_id) if copy.entry[:2] == (target, uid)
    )


def _by_folder(items: Sequence[Item]) -> dict[int, list[Item]]:
    folders: dict[int, list[Item]] = {}
    for item in items:
        folders.setdefault(item.entry.mailbox_id, []).append(item)
    return folders
