"""Keys made through the HTTP API, and the secret that signs its download links."""

import json
from typing import NamedTuple

from gateway import clock
from gateway.store.database import Database

_SELECT = (
    "SELECT k.credential, k.uuid, k.root, k.name, k.prefix, k.updated, k.used, c.account_id, a.name, c.created,"
    " c.expires, k.permissions FROM api_keys k JOIN credentials c ON c.id = k.credential"
    " LEFT JOIN accounts a ON a.id = c.account_id WHERE (c.expires IS NULL OR c.expires > ?)"
)


class ApiKey(NamedTuple):
    id: int  # of its credential
    uuid: str
    root: int | None
    name: str
    prefix: str
    updated: int
    used: int | None
    account_id: int | None  # None covers every inbox
    account: str | None
    created: int
    expires: int | None
    permissions: frozenset[str] | None


def add(db: Database, credential_id: int, uuid: str, root: int | None, prefix: str) -> None:
    values = (credential_id, uuid, root, prefix, clock.now())
    db.execute("INSERT INTO api_keys VALUES (?, ?, ?, '', ?, '[]', ?, NULL)", values)


def describe(db: Database, key_id: int, name: str, permissions: frozenset[str] | None) -> None:
    granted = None if permissions is None else json.dumps(sorted(permissions))
    sql = "UPDATE api_keys SET name = ?, permissions = ?, updated = ? WHERE credential = ?"
    db.execute(sql, (name, granted, clock.now(), key_id))


def note_use(db: Database, key_id: int) -> None:
    db.execute("UPDATE api_keys SET used = ? WHERE credential = ?", (clock.now(), key_id))


def by_id(db: Database, key_id: int) -> ApiKey | None:
    return next(iter(_where(db, "k.credential = ?", key_id)), None)


def by_uuid(db: Database, uuid: str) -> ApiKey | None:
    return next(iter(_where(db, "k.uuid = ?", uuid)), None)


def listed(db: Database, account_id: int | None) -> list[ApiKey]:
    """An account's, or with None all. Oldest first."""
    return _where(db, "(?2 IS NULL OR c.account_id = ?2) ORDER BY k.credential", account_id)


def link_key(db: Database) -> bytes:
    key: bytes = db.value("SELECT value FROM facts WHERE name = 'link_key'")
    return key


def _where(db: Database, condition: str, value: object) -> list[ApiKey]:
    return [
        ApiKey._make((*row, None if granted is None else frozenset(json.loads(granted))))
        for *row, granted in db.execute(f"{_SELECT} AND {condition}", (clock.now(), value))
    ]
