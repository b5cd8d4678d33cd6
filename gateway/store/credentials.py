"""Digests of passwords and keys. No secret is ever stored here."""

from __future__ import annotations

import json

from gateway import clock
from gateway.lean import TYPE_CHECKING, NamedTuple
from gateway.store import accounts
from gateway.store.accounts import Account
from gateway.store.database import Database, remembered

if TYPE_CHECKING:
    from typing import Any

# The kind of an account's own credential, of which it has at most one. Other kinds are named by those who issue them.
PASSWORD = "password"

_LIVE = "SELECT id, account_id, kind, scope FROM credentials WHERE (expires IS NULL OR expires > ?)"


class Credential(NamedTuple):
    id: int
    account: Account | None
    kind: str
    # What a narrower credential may do, for the door that issued it. Every other door refuses one that has a scope.
    scope: dict[str, Any] | None


def add(
    db: Database, account_id: int | None, kind: str, digest: bytes, scope: dict[str, Any] | None, expires: int | None
) -> int:
    credential_id: int = db.value(
        "INSERT INTO credentials (account_id, kind, digest, scope, expires, created) VALUES (?, ?, ?, ?, ?, ?)"
        " RETURNING id",
        *(account_id, kind, digest, None if scope is None else json.dumps(scope), expires, clock.now()),
    )
    return credential_id


def matching(db: Database, digest: bytes) -> list[Credential]:
    """More than one only where accounts chose the same password."""
    return [_credential(db, *row) for row in db.execute(f"{_LIVE} AND digest = ?", (clock.now(), digest)).fetchall()]


def by_id(db: Database, credential_id: int) -> Credential | None:
    """None once it is revoked or has expired."""
    row = db.one(f"{_LIVE} AND id = ?", clock.now(), credential_id)
    return _credential(db, *row) if row else None


def is_live(db: Database, credential_id: int) -> bool:
    return (_end_of(db, credential_id) or 0) > clock.now()


@remembered
def _end_of(db: Database, credential_id: int) -> int | None:
    end: int | None = db.value("SELECT ifnull(expires, 1 << 62) FROM credentials WHERE id = ?", credential_id)
    return end


def has_password(db: Database, account_id: int) -> bool:
    return db.one("SELECT 1 FROM credentials WHERE account_id = ? AND kind = ?", account_id, PASSWORD) is not None


def revoke(db: Database, credential_id: int) -> None:
    db.execute("DELETE FROM credentials WHERE id = ?", (credential_id,))
    db.change_accounts()


def revoke_password(db: Database, account_id: int) -> None:
    db.execute("DELETE FROM credentials WHERE account_id = ? AND kind = ?", (account_id, PASSWORD))
    db.change_accounts()


def drop_expired(db: Database) -> None:
    db.execute("DELETE FROM credentials WHERE expires <= ?", (clock.now(),))


def salt(db: Database) -> bytes:
    found: bytes = db.value("SELECT value FROM facts WHERE name = 'salt'")
    return found


def _credential(db: Database, row_id: int, account_id: int | None, kind: str, scope: str | None) -> Credential:
    account = None if account_id is None else accounts.by_id(db, account_id)
    return Credential(row_id, account, kind, None if scope is None else json.loads(scope))
