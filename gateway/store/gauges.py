"""Figures about a home, for metrics, the log and `doctor`."""

import os
from contextlib import suppress
from pathlib import Path

from gateway.home import Home
from gateway.store import events, index, indexer, outbox
from gateway.store.database import Database

# Counting stops here, so that a look costs little however far behind a consumer is.
_MOST = 100_000


def disk_bytes(home: Home) -> dict[str, int]:
    found = dict.fromkeys(("database", "messages", "index"), 0)
    for part, pattern in zip(found, ("gateway.db*", "messages/*", "index.db*"), strict=True):
        for path in Path(home.root).glob(pattern):
            with suppress(FileNotFoundError):
                found[part] += os.path.getsize(path)
    return found


def last_event_before(db: Database, time: int) -> int:
    return db.value("SELECT id FROM events WHERE time < ? ORDER BY id DESC LIMIT 1", time) or 0


def events_after(db: Database, event_id: int) -> tuple[dict[tuple[str, str], int], int]:
    """How many there are of each type and trust, and the last id."""
    rows = db.execute("SELECT type, trust, count(*) FROM events WHERE id > ? GROUP BY 1, 2", (event_id,))
    return {(kind, trust): count for kind, trust, count in rows}, events.last_id(db)


def accounts_by_kind(db: Database) -> dict[str, int]:
    return dict(db.execute("SELECT kind, count(*) FROM accounts GROUP BY kind"))


def folder_sums(db: Database) -> list[tuple[str, int, int]]:
    """For each standard folder and for all others together: its name, its messages, and those unread."""
    return db.execute("SELECT ifnull(role, 'other'), sum(total), sum(unseen) FROM mailboxes GROUP BY 1").fetchall()


def oldest_queued(db: Database) -> int | None:
    since: int | None = db.value("SELECT min(queued) FROM outbox WHERE state = ?", outbox.QUEUED)
    return since


def unindexed(db: Database) -> int:
    with index.reading(db) as built:
        return indexer.backlog(db, built, _MOST)[0]


def behind(db: Database, cursor: int | None) -> int:
    count: int = db.value("SELECT count(*) FROM (SELECT 1 FROM events WHERE id > ? LIMIT ?)", cursor or 0, _MOST)
    return count
