"""Accounts. Names here are local parts, already checked and in lower case."""

from __future__ import annotations

from gateway import clock
from gateway.lean import NamedTuple
from gateway.mail import names
from gateway.store import doorbell, mailboxes
from gateway.store.database import Database, remembered

# Kinds
OWNER, HUMAN, AGENT = "owner", "human", "agent"
# Origins: the owner added it, the command first named it, or it came through MCP, HTTP or a trusting test server.
ADDED, NAMED, MCP, HTTP, TEST = "added", "named", "mcp", "http", "test"

TOPIC = doorbell.ACCOUNTS

_SELECT = "SELECT id, name, kind, origin, display_name, created FROM accounts"


class Account(NamedTuple):
    id: int
    name: str
    kind: str
    origin: str
    display_name: str
    created: int

    @property
    def address(self) -> str:
        return names.address(self.name)


def create(db: Database, name: str, kind: str, origin: str, display_name: str = "") -> Account:
    values = (name, kind, origin, display_name, clock.now())
    sql = "INSERT INTO accounts (name, kind, origin, display_name, created) VALUES (?, ?, ?, ?, ?) RETURNING id"
    account = Account(db.value(sql, *values), *values)
    for role in mailboxes.STANDARD:
        mailboxes.create(db, account.id, role, role)
    db.change_accounts()
    return account


@remembered
def by_name(db: Database, name: str) -> Account | None:
    row = db.one(f"{_SELECT} WHERE name = ?", name)
    return Account(*row) if row else None


@remembered
def by_id(db: Database, account_id: int) -> Account | None:
    row = db.one(f"{_SELECT} WHERE id = ?", account_id)
    return Account(*row) if row else None


def every(db: Database) -> list[Account]:
    return [Account(*row) for row in db.execute(f"{_SELECT} ORDER BY name")]


def set_display_name(db: Database, account_id: int, display_name: str) -> None:
    db.execute("UPDATE accounts SET display_name = ? WHERE id = ?", (display_name, account_id))
    db.change_accounts()


def delete(db: Database, account_id: int) -> None:
    """Its folders, entries and credentials go with it."""
    db.touched.update(mailbox.id for mailbox in mailboxes.of_account(db, account_id))
    db.execute("DELETE FROM accounts WHERE id = ?", (account_id,))
    db.change_accounts()
