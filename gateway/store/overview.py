"""How each agent stands with its mail."""

from __future__ import annotations

from gateway.lean import NamedTuple
from gateway.store import accounts, watches
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.entries import COLUMNS, Entry
from gateway.store.watches import Liveness

# Each repeats the condition of the partial index that it reads.
_UNREAD = "entries e INDEXED BY entries_unseen WHERE mailbox_id = ? AND flags & 1 = 0"
_OWED = "acked_at IS NULL AND role <> 'sender' AND role <> 'filed'"
_READ_UNACKED = f"entries e INDEXED BY entries_unacked WHERE mailbox_id = ? AND flags & 1 = 1 AND {_OWED}"
_SETTLED = (
    "entries e INDEXED BY entries_settled WHERE mailbox_id = ? AND flags & 1 = 0"
    " AND (acked_at IS NOT NULL OR role = 'sender' OR role = 'filed')"
)


class Standing(NamedTuple):
    account: Account
    unread: int
    unacked: int  # read or not
    oldest_unread: int | None
    liveness: Liveness


def agents(db: Database) -> list[Standing]:
    """By name. An identity that was only named, and has neither sent, had nor awaited mail, is left out."""
    found = [standing(db, account) for account in accounts.every(db) if account.kind == accounts.AGENT]
    return [one for one in found if is_known(db, one)]


def standing(db: Database, account: Account) -> Standing:
    inbox, unread = db.one("SELECT id, unseen FROM mailboxes WHERE account_id = ? AND role = 'INBOX'", account.id)
    oldest = db.value(f"SELECT received FROM {_UNREAD} ORDER BY uid LIMIT 1", inbox)
    unacked = unread_unacked(db, inbox) + db.value(f"SELECT count(*) FROM {_READ_UNACKED}", inbox)
    return Standing(account, unread, unacked, oldest, watches.liveness(db, account.id))


def is_known(db: Database, one: Standing) -> bool:
    return (
        one.account.origin != accounts.NAMED
        or one.liveness.state != watches.NEVER
        or db.one(
            "SELECT 1 FROM mailboxes b CROSS JOIN entries e ON e.mailbox_id = b.id WHERE b.account_id = ?"
            " AND (e.role = 'sender' OR e.message NOT IN broadcasts) LIMIT 1",
            one.account.id,
        )
        is not None
    )


def backlog(db: Database, inbox: int) -> tuple[bool, bool]:
    """Whether any mail is unread, and whether any is still to be acknowledged."""
    unread, owed, owed_unread = (
        db.one(f"SELECT 1 FROM {source} LIMIT 1", inbox) is not None
        for source in (_UNREAD, _READ_UNACKED, f"{_UNREAD} AND {_OWED}")
    )
    return unread, owed or owed_unread


def read_unacked(db: Database, inbox: int) -> list[Entry]:
    return list(map(Entry._make, db.execute(f"SELECT {COLUMNS} FROM {_READ_UNACKED} ORDER BY uid", (inbox,))))


def unread_unacked(db: Database, inbox: int) -> int:
    count: int = db.value(
        f"SELECT unseen - (SELECT count(*) FROM {_SETTLED}) FROM mailboxes WHERE id = ?", inbox, inbox
    )
    return count
