"""Allow and block lists. An account id of None stands for the lists of every account."""

from __future__ import annotations

from gateway.lean import TYPE_CHECKING, NamedTuple
from gateway.store.database import Database, remembered

if TYPE_CHECKING:
    from collections.abc import Sequence

DIRECTIONS = SEND, RECEIVE, REPLY = "send", "receive", "reply"
KINDS = ALLOW, BLOCK = "allow", "block"


class ListEntry(NamedTuple):
    id: int
    account_id: int | None
    direction: str
    kind: str
    entry: str
    reason: str
    exclusive: bool
    created: int
    canonical: str

    @property
    def is_domain(self) -> bool:
        return "@" not in self.entry


@remembered
def in_use(db: Database) -> bool:
    return db.value("SELECT 1 FROM list_entries LIMIT 1") is not None


def every(db: Database) -> list[ListEntry]:
    return list(map(ListEntry._make, db.execute("SELECT * FROM list_entries ORDER BY id")))


def of_list(db: Database, account_id: int | None, direction: str, kind: str) -> list[ListEntry]:
    sql = "SELECT * FROM list_entries WHERE account_id IS ? AND direction = ? AND kind = ? ORDER BY id"
    return list(map(ListEntry._make, db.execute(sql, (account_id, direction, kind))))


def matching(db: Database, account_id: int | None, direction: str, candidates: Sequence[str]) -> list[ListEntry]:
    """Among the account's own entries and those for every account."""
    sql = (
        f"SELECT * FROM list_entries WHERE canonical IN ({', '.join('?' * len(candidates))})"
        " AND direction = ? AND (account_id IS NULL OR account_id = ?)"
    )
    return list(map(ListEntry._make, db.execute(sql, (*candidates, direction, account_id))))


def is_exclusive(db: Database, account_id: int, direction: str) -> bool:
    sql = "SELECT 1 FROM list_entries WHERE exclusive AND direction = ? AND (account_id IS NULL OR account_id = ?)"
    return db.value(sql + " LIMIT 1", direction, account_id) is not None


def save(db: Database, entry: ListEntry) -> ListEntry:
    """Add it if its id is 0."""
    db.change_accounts()
    sql = "INSERT OR REPLACE INTO list_entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
    return entry._replace(id=db.value(sql, entry.id or None, *entry[1:]))


def delete(db: Database, entry_id: int) -> None:
    db.change_accounts()
    db.execute("DELETE FROM list_entries WHERE id = ?", (entry_id,))
