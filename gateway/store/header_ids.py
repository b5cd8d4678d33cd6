"""Which thread and message each Message-ID stands for. Senders choose these ids, so none ever drops a message."""

from __future__ import annotations

from gateway import clock
from gateway.lean import NamedTuple
from gateway.store.database import Database


class Known(NamedTuple):
    thread_id: str
    uuid: str | None  # None if other mail has only referred to this id


def look_up(db: Database, header_id: str) -> Known | None:
    row = db.one("SELECT thread_id, uuid FROM header_ids WHERE header_id = ?", header_id)
    return Known(*row) if row else None


def register(db: Database, header_id: str, thread_id: str, uuid: str | None) -> None:
    """The first message with an id keeps it. A message may have several, as when a provider gives it a new one."""
    db.execute(
        "INSERT INTO header_ids VALUES (?, ?, ?, ?) ON CONFLICT (header_id) DO UPDATE"
        " SET thread_id = excluded.thread_id, uuid = excluded.uuid WHERE uuid IS NULL AND excluded.uuid IS NOT NULL",
        (header_id, thread_id, uuid, clock.now()),
    )
