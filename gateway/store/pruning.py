"""Deletes the records that outlive their mail, and gives free pages back to the file system.

Each function is a generator that does a little work for each step, so that its caller can commit in between.
"""

from __future__ import annotations

import time

from gateway import clock
from gateway.lean import TYPE_CHECKING
from gateway.store import events, messages
from gateway.store.database import Database

if TYPE_CHECKING:
    from collections.abc import Iterator

KEPT_TOMBSTONES = 10_000

_ROWS = 2000
_STEP_SECONDS = 0.02
_MESSAGE_IS_GONE = "NOT EXISTS (SELECT 1 FROM messages m WHERE m.uuid = t.uuid)"
_THREAD_IS_GONE = "NOT EXISTS (SELECT 1 FROM messages m WHERE m.thread_id = t.thread_id)"


def last_pruned(db: Database) -> int:
    return db.value("SELECT value FROM facts WHERE name = 'pruned'") or 0


def note_pruned(db: Database) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES ('pruned', ?)", (clock.now(),))


def files_of_orphans(db: Database) -> list[str]:
    """The UUIDs of the messages that are in no folder and have a file."""
    sql = "SELECT uuid FROM orphans o CROSS JOIN messages m ON m.id = o.message WHERE m.size >= ?"
    return [uuid for (uuid,) in db.execute(sql, (messages.FILE_BYTES,))]


def read_by_all(db: Database, with_nats: bool) -> int:
    """The last event that no consumer has yet to read. The Git archive needs only events whose mail exists."""
    last: int = db.value(
        "SELECT min(event) FROM (SELECT ? AS event UNION ALL SELECT cursor FROM webhooks"
        " UNION ALL SELECT ifnull((SELECT event FROM cursors WHERE consumer = 'nats'), 0) WHERE ?"
        " UNION ALL SELECT event FROM cursors WHERE consumer = 'wakes' AND EXISTS (SELECT 1 FROM wake_rules))",
        *(events.last_id(db), with_nats),
    )
    return last


def old_events(db: Database, before: int, read: int) -> Iterator[None]:
    """An event stays as long as its message does: a reader whose cursor we do not know then misses no mail."""
    unused = "".join(
        f" AND id NOT IN (SELECT event FROM {table} WHERE event IS NOT NULL)"
        for table in ("wake_mail", "wake_log", "webhook_retries")
    )
    return _sweep(db, "events", "id", f"time < ? AND id <= ? AND {_MESSAGE_IS_GONE}{unused}", before, read)


def old_threads(db: Database, before: int) -> Iterator[None]:
    """What leads a late answer to a thread, or to an agent's conversation, once all of that thread is deleted."""
    yield from _sweep(db, "outbox", "id", f"message IS NULL AND queued < ? AND {_THREAD_IS_GONE}", before)
    yield from _sweep(db, "header_ids", "header_id", f"created < ? AND {_THREAD_IS_GONE}", before)
    lately = "SELECT 1 FROM wakes w WHERE (w.account_id, w.thread_id) = (t.account_id, t.thread_id) AND last_mail >= ?"
    yield from _sweep(db, "wake_conversations", "account_id", f"{_THREAD_IS_GONE} AND NOT EXISTS ({lately})", before)


def old_tombstones(db: Database) -> Iterator[None]:
    """A row with UID 0 takes their place, from which changes.expunged_since knows that some are missing."""
    nth = (
        "SELECT modseq, uid FROM tombstones WHERE mailbox_id = ? AND uid ORDER BY modseq {0}, uid {0} LIMIT 1 OFFSET ?"
    )
    for (mailbox_id,) in db.execute("SELECT id FROM mailboxes WHERE uidnext > ?", (KEPT_TOMBSTONES,)).fetchall():
        while last := db.one(nth.format("DESC"), mailbox_id, KEPT_TOMBSTONES):
            last = min(last, db.one(nth.format("ASC"), mailbox_id, 10 * _ROWS) or last)
            db.execute("DELETE FROM tombstones WHERE mailbox_id = ? AND (modseq, uid) <= (?, ?)", (mailbox_id, *last))
            db.execute("INSERT INTO tombstones VALUES (?, ?, 0)", (mailbox_id, last[0]))
            yield


def free_pages(db: Database) -> Iterator[None]:
    while free := db.value("PRAGMA freelist_count"):
        until = time.monotonic() + _STEP_SECONDS
        # A page at a time, as Python 3.11 stops this statement after its first page whatever the number.
        for _ in range(free):
            db.one("PRAGMA incremental_vacuum(1)")
            if time.monotonic() > until:
                break
        if db.value("PRAGMA freelist_count") == free:  # Someone has turned auto_vacuum off.
            return
        yield


def checkpoint(db: Database) -> None:
    """The file shrinks only now. Call it outside a write; it waits for nobody."""
    db.one("PRAGMA wal_checkpoint(PASSIVE)")


def _sweep(db: Database, table: str, key: str, condition: str, *values: object) -> Iterator[None]:
    """Walks the table by its key, so that a step is short however few of its rows go."""
    last: object = 0  # SQLite sorts any text above it.
    end = f"SELECT max({key}) FROM (SELECT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_ROWS})"
    while (until := db.value(end, last)) is not None:
        db.execute(f"DELETE FROM {table} AS t WHERE {key} > ? AND {key} <= ? AND {condition}", (last, until, *values))
        last = until
        yield
