"""How a draft was asked for through the HTTP API: under which client id, and as a forward of what."""

from typing import NamedTuple

from gateway.store import drafts
from gateway.store.database import Database
from gateway.store.drafts import Draft


class Origin(NamedTuple):
    client_id: str | None = None
    forward_of: str | None = None


def of(db: Database, draft: Draft) -> Origin:
    row = db.one("SELECT client_id, forward_of FROM draft_origins WHERE message = ?", draft.item.message.id)
    return Origin(*row or ())


def put(db: Database, draft: Draft, origin: Origin) -> None:
    if any(origin):
        db.execute(
            "INSERT INTO draft_origins VALUES (?, ?, ?, ?)", (draft.item.message.id, draft.item.account_id, *origin)
        )


def draft_for(db: Database, account_id: int, client_id: str) -> Draft | None:
    """None again once that draft is sent or deleted."""
    uuid = db.value(
        "SELECT m.uuid FROM draft_origins o JOIN messages m ON m.id = o.message"
        " WHERE o.account_id = ? AND o.client_id = ? ORDER BY o.message DESC LIMIT 1",
        *(account_id, client_id),
    )
    return drafts.find(db, account_id, uuid) if uuid else None
