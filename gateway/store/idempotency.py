"""The results of requests that came with an idempotency key."""

from __future__ import annotations

from gateway import clock
from gateway.store.database import Database

_KEEP_SECONDS = 24 * 3600


def look_up(db: Database, scope: str, key: str) -> tuple[bytes, str] | None:
    """The first request's digest, and its result."""
    sql = "SELECT request, result FROM idempotency_keys WHERE scope = ? AND key = ? AND created > ?"
    row: tuple[bytes, str] | None = db.one(sql, scope, key, clock.after(-_KEEP_SECONDS))
    return row


def keep(db: Database, scope: str, key: str, request: bytes, result: str) -> None:
    db.execute("DELETE FROM idempotency_keys WHERE created <= ?", (clock.after(-_KEEP_SECONDS),))
    db.execute("INSERT INTO idempotency_keys VALUES (?, ?, ?, ?, ?)", (scope, key, request, result, clock.now()))
