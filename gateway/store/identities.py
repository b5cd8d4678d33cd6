"""Identities that exist only because mail was sent to them. Each is a reader yet to start, or a slip of the pen."""

from __future__ import annotations

from gateway.store.database import Database

# One that has been given a credential may be read through another door.
_UNUSED = "a.id IN unused_identities AND NOT EXISTS (SELECT 1 FROM credentials WHERE account_id = a.id)"


def note_unused(db: Database, account_id: int) -> None:
    db.execute("INSERT OR IGNORE INTO unused_identities VALUES (?)", (account_id,))


def note_used(db: Database, account_id: int) -> None:
    db.execute("DELETE FROM unused_identities WHERE account_id = ?", (account_id,))


def is_unused(db: Database, name: str) -> bool:
    return db.one(f"SELECT 1 FROM accounts a WHERE name = ? AND {_UNUSED}", name) is not None


def used_names(db: Database) -> list[str]:
    return [name for (name,) in db.execute(f"SELECT name FROM accounts a WHERE NOT ({_UNUSED})")]
