"""Contact requests between two accounts, and their answers. Invariant: a pair has at most one link."""

from __future__ import annotations

from gateway import clock
from gateway.lean import NamedTuple
from gateway.store import projects
from gateway.store.database import Database

PENDING, ACCEPTED, DENIED = "pending", "accepted", "denied"

_PAIR = "(from_id = ?1 AND to_id = ?2) OR (from_id = ?2 AND to_id = ?1)"


class Link(NamedTuple):
    from_id: int
    to_id: int
    status: str
    reason: str
    updated: int


def between(db: Database, one: int, other: int) -> Link | None:
    row = db.one(f"SELECT * FROM links WHERE {_PAIR}", one, other)
    return Link._make(row) if row else None


def put(db: Database, from_id: int, to_id: int, status: str, reason: str) -> Link:
    link = Link(from_id, to_id, status, reason, clock.now())
    db.execute(f"DELETE FROM links WHERE {_PAIR}", (from_id, to_id))
    db.execute("INSERT INTO links VALUES (?, ?, ?, ?, ?)", link)
    db.touched.add(projects.TOPIC)
    return link


def of_account(db: Database, account_id: int) -> list[Link]:
    rows = db.execute("SELECT * FROM links WHERE from_id = ?1 OR to_id = ?1 ORDER BY updated DESC", (account_id,))
    return list(map(Link._make, rows))


def every(db: Database) -> list[Link]:
    return list(map(Link._make, db.execute("SELECT * FROM links ORDER BY updated DESC")))
