"""Looks for damage in a store. It only reads."""

import os
import sqlite3
from collections.abc import Iterator

from gateway.store import mailboxes, messages
from gateway.store.database import Database

_WRONG_SUMS = (
    "SELECT a.name || '/' || b.name FROM mailboxes b JOIN accounts a ON a.id = b.account_id"
    " WHERE (b.total, b.unseen, b.size, 1, 1) IS NOT (SELECT count(*), total(flags & 1 = 0), total(e.size),"
    " ifnull(max(uid), 0) < b.uidnext, ifnull(max(e.modseq), 0) <= b.modseq FROM entries e WHERE mailbox_id = b.id)"
)
_LACKING_FOLDERS = (
    "SELECT name FROM accounts a"
    f" WHERE (SELECT count(role) FROM mailboxes WHERE account_id = a.id) != {len(mailboxes.STANDARD)}"
)
_NOT_WHOLE_IN_ROWS = (
    "SELECT uuid, size FROM messages m LEFT JOIN bodies b ON b.message = m.id WHERE length(b.raw) IS NOT m.size"
)


def faults(db: Database) -> list[str]:
    """Each in words; none for a sound store. It reads the whole of it."""
    try:
        with db.snapshot():
            return structure(db, "integrity_check") or [*_rows(db), *_bytes(db)]
    except sqlite3.DatabaseError as error:
        return [str(error)]


def structure(db: sqlite3.Connection, pragma: str = "quick_check") -> list[str]:
    return [" ".join(line.split()) for (line,) in db.execute(f"PRAGMA {pragma}(10)").fetchall() if line != "ok"]


def _rows(db: Database) -> Iterator[str]:
    for table, parent in dict.fromkeys((row[0], row[2]) for row in db.execute("PRAGMA foreign_key_check")):
        yield f"Rows of {table} refer to {parent} that do not exist"
    for (name,) in db.execute(_WRONG_SUMS):
        yield f"The counters of the folder {name} do not match its mail"
    for (name,) in db.execute(_LACKING_FOLDERS):
        yield f"The account {name} lacks a standard folder"


def _bytes(db: Database) -> Iterator[str]:
    for uuid, size in db.execute(_NOT_WHOLE_IN_ROWS):
        path = messages.file_of(db.home, uuid)
        # The file of a message that was deleted after this snapshot began may be gone.
        in_folder = "SELECT 1 FROM messages m JOIN entries e ON e.message = m.id WHERE uuid = ? LIMIT 1"
        if not (os.path.isfile(path) and os.path.getsize(path) == size) and db.value(in_folder, uuid):
            yield f"The bytes of message {uuid} are missing or cut short"
