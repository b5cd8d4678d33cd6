"""Deletes old mail between agents. Mail with a person or an outside address, and mail that was filed away, stays."""

from __future__ import annotations

import time

from gateway.mail import names
from gateway.post import housekeeping
from gateway.store import accounts, cleanup, database, entries, watches
from gateway.store.cleanup import Old
from gateway.store.database import Database

_CHUNK = 500


def preview(db: Database, before: int, include_unread: bool) -> tuple[list[Old], int]:
    """What would go, and how many stay because they are unread."""
    people = {account.name for account in accounts.every(db) if account.kind != accounts.AGENT} | {None, "postmaster"}
    found = [
        old
        for old in cleanup.older(db, before)
        if old.sender not in people and people.isdisjoint(map(names.local_name, old.recipients.split()))
    ]
    going = [old for old in found if include_unread or not old.unread]
    return going, len(found) - len(going)


def run(db: Database, before: int, include_unread: bool) -> tuple[list[Old], int]:
    """What went, and how many stayed because they are unread. It commits in chunks, so that mail keeps moving."""
    going, kept = preview(db, before, include_unread)
    gone: list[Old] = []
    for start in range(0, len(going), _CHUNK):
        chunk = going[start : start + _CHUNK]
        with db.transaction():
            found = cleanup.swept_entries(db, [old.id for old in chunk])
            # Marked unread since the preview.
            spared = {entry.message for entry in found if not include_unread and not entry.flags & entries.SEEN}
            folders: dict[int, list[entries.Entry]] = {}
            for entry in found:
                if entry.message not in spared:
                    folders.setdefault(entry.mailbox_id, []).append(entry)
            for swept in folders.values():
                entries.expunge(db, swept)
        gone += [old for old in chunk if old.id not in spared]
        kept += len(spared)
        time.sleep(2 * database.RETRY_SECONDS)
    with db.transaction():
        watches.drop_older(db, before)
    housekeeping.tidy_now(db)
    return gone, kept
