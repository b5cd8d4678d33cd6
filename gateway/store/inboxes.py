"""Accounts as the HTTP API has them: with a client's own id, its metadata, and whether they are paused."""

from __future__ import annotations

import json

from gateway.lean import NamedTuple
from gateway.store.accounts import Account
from gateway.store.database import Database, remembered

_SELECT = (
    f"SELECT {', '.join('a.' + field for field in Account._fields)}, i.client_id, i.paused, i.metadata,"
    " ifnull(i.updated, a.created) FROM accounts a LEFT JOIN inboxes i ON i.account_id = a.id"
)


class Inbox(NamedTuple):
    account: Account
    client_id: str | None
    paused: bool
    metadata: dict[str, object]
    updated: int


def of_account(db: Database, account_id: int) -> Inbox | None:
    return next(iter(_where(db, "a.id = ?", account_id)), None)


def by_client_id(db: Database, client_id: str) -> Inbox | None:
    return next(iter(_where(db, "i.client_id = ?", client_id)), None)


def listed(db: Database, limit: int = -1, past: int | None = None, ascending: bool = False) -> list[Inbox]:
    """Newest first, from the one that follows the account id `past`."""
    if ascending:
        return _where(db, "a.id > ? ORDER BY a.id LIMIT ?", past or 0, limit)
    return _where(db, "a.id < ? ORDER BY a.id DESC LIMIT ?", 2**63 - 1 if past is None else past, limit)


def put(db: Database, inbox: Inbox) -> None:
    values = (inbox.account.id, inbox.client_id, inbox.paused, json.dumps(inbox.metadata), inbox.updated)
    db.execute("INSERT OR REPLACE INTO inboxes VALUES (?, ?, ?, ?, ?)", values)
    db.change_accounts()


@remembered
def is_paused(db: Database, account_id: int) -> bool:
    return bool(db.value("SELECT paused FROM inboxes WHERE account_id = ?", account_id))


def _where(db: Database, condition: str, *values: object) -> list[Inbox]:
    return [
        Inbox(Account(*account), client_id, bool(paused), json.loads(metadata or "{}"), updated)
        for *account, client_id, paused, metadata, updated in db.execute(f"{_SELECT} WHERE {condition}", values)
    ]
