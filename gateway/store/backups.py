"""Copies the database while it is in use, and makes a restored copy safe to go on from."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing

from gateway import clock
from gateway.errors import Conflict, Unavailable
from gateway.home import Home
from gateway.store import checks, events, messages
from gateway.store.database import Database

# Far more than a home uses up in a moment. What it may use in time is added to each.
_SPARE_UIDVALIDITIES = 100_000
_SPARE_EVENTS = 1_000_000
_EVENTS_A_SECOND = 20_000


def large_messages(db: Database) -> list[tuple[str, int]]:
    """The UUID and size of each one that has a file."""
    return db.execute("SELECT uuid, size FROM messages WHERE size >= ?", (messages.FILE_BYTES,)).fetchall()


def copy(db: Database, path: str, progress: Callable[[int, int], None]) -> None:
    """Call it inside a snapshot, or each commit by another process would start it again."""
    try:
        with closing(sqlite3.connect(path)) as target:
            target.executescript("PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF")
            db.backup(target, pages=4096, progress=lambda _, left, pages: progress(pages - left, pages))
            damage = checks.structure(target)
    except sqlite3.OperationalError as error:
        raise Unavailable(f"The backup cannot be written ({error}). Free some space there and try again.") from None
    except sqlite3.DatabaseError as error:
        damage = [str(error)]
    if damage:
        raise Conflict(f"The store is damaged ({damage[0]}). Keep your older backups, and run: agent-mail doctor")


def last_made(db: Database) -> int | None:
    made: int | None = db.value("SELECT value FROM facts WHERE name = 'backed_up'")
    return made


def note_made(db: Database, made: int) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES ('backed_up', ?)", (made,))


def check_unused(home: Home) -> None:
    """A program that has the store open would go on writing to the old one. Each holds a shared lock on it."""
    if not os.path.exists(home.database):
        return
    try:
        with closing(sqlite3.connect(home.database, timeout=1, isolation_level=None)) as db:
            db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.DatabaseError as error:  # Any other is damage, which is why one restores.
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise Conflict(
                f"A program has the store in {home.root} open. Stop `agent-mail mcp`, `watch`, `view` and "
                "`events --follow`, and try again."
            ) from None


def skip_lost_numbers(db: Database, made: int) -> None:
    """Pass every UIDVALIDITY and event id that the old home can have given out since the backup was made.

    Else a mail client would take new mail for what it has under the same UID (RFC 3501 §2.3.1.1), and a reader of
    events would skip those below its cursor.
    """
    seconds = max(0, clock.now() - made) / 1e6
    counter = db.value("SELECT value FROM facts WHERE name = 'uidvalidity'") + _SPARE_UIDVALIDITIES + int(seconds)
    ids = db.execute("SELECT id FROM mailboxes").fetchall()
    db.executemany("UPDATE mailboxes SET uidvalidity = ? WHERE id = ?", enumerate((i for (i,) in ids), counter))
    db.execute("UPDATE facts SET value = ? WHERE name = 'uidvalidity'", (counter + len(ids),))
    db.execute("DELETE FROM tombstones")
    last = events.last_id(db) + _SPARE_EVENTS + int(seconds * _EVENTS_A_SECOND)
    db.execute("DELETE FROM sqlite_sequence WHERE name = 'events'")
    db.execute("INSERT INTO sqlite_sequence VALUES ('events', ?)", (last,))
