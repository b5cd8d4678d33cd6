"""Which messages some accounts have, for narrowing a search of the whole store."""

from __future__ import annotations

import json

from gateway.lean import TYPE_CHECKING
from gateway.store.database import Database

if TYPE_CHECKING:
    from collections.abc import Iterable


def messages_of(db: Database, account_ids: Iterable[int]) -> set[int]:
    ids = db.value(
        "SELECT json_group_array(e.message) FROM mailboxes b CROSS JOIN entries e ON e.mailbox_id = b.id"
        " WHERE b.account_id IN (SELECT value FROM json_each(?))",
        json.dumps(list(account_ids)),
    )
    return set(json.loads(ids))
