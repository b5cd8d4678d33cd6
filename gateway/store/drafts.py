"""Drafts: messages in a Drafts folder, with the id that outlasts their edits and the time to send them."""

from __future__ import annotations

import json

from gateway.lean import TYPE_CHECKING, NamedTuple
from gateway.store import listing, mailboxes, messages
from gateway.store.database import Database
from gateway.store.listing import Item

if TYPE_CHECKING:
    from typing import Any

TOPIC = "drafts"


class Draft(NamedTuple):
    id: str
    item: Item
    send_at: int | None
    error: str | None
    created: int
    sending: dict[str, Any]


def of_item(db: Database, item: Item) -> Draft:
    row = db.one(
        "SELECT id, send_at, error, created, sending FROM drafts WHERE message = ? AND account_id = ?",
        *(item.message.id, item.account_id),
    )
    if row is None:
        return Draft(item.message.uuid, item, None, None, item.message.created, {})
    return Draft(row[0], item, row[1], row[2], row[3], json.loads(row[4]))


def find(db: Database, account_id: int | None, draft_id: str) -> Draft | None:
    """None also if a mail client has deleted it, or moved it out of Drafts."""
    row_id = db.value("SELECT message FROM drafts WHERE id = ?", draft_id.lower())
    if row_id is None and (message := messages.find(db, draft_id)):
        row_id = message.id
    found = [item for item in listing.copies(db, row_id, account_id) if item.role == mailboxes.DRAFTS]
    return of_item(db, found[0]) if found else None


def put(db: Database, draft: Draft) -> None:
    about = (draft.item.message.id, draft.id, draft.item.account_id, draft.created, draft.send_at, draft.error)
    db.execute("INSERT OR REPLACE INTO drafts VALUES (?, ?, ?, ?, ?, ?, ?)", (*about, json.dumps(draft.sending)))
    db.touched.add(TOPIC)


def forget(db: Database, draft_id: str) -> None:
    db.execute("DELETE FROM drafts WHERE id = ?", (draft_id,))


def next_scheduled(db: Database) -> tuple[str, int, int] | None:
    """The id, account and time of the one that is due first."""
    sql = "SELECT id, account_id, send_at FROM drafts WHERE send_at IS NOT NULL ORDER BY send_at LIMIT 1"
    row: tuple[str, int, int] | None = db.one(sql)
    return row
