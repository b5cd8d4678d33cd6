"""An account's folders."""

from __future__ import annotations

from gateway.lean import NamedTuple
from gateway.store.database import Database, remembered

# A standard folder's role is also its first name.
STANDARD = INBOX, SENT, DRAFTS, ARCHIVE, JUNK, TRASH, QUARANTINE = (
    "INBOX",
    "Sent",
    "Drafts",
    "Archive",
    "Junk",
    "Trash",
    "Quarantine",
)

_SELECT = (
    "SELECT id, account_id, name, role, uidvalidity, uidnext, modseq, recent_uid, total, unseen, size FROM mailboxes"
)


class Mailbox(NamedTuple):
    id: int
    account_id: int
    name: str
    role: str | None
    uidvalidity: int
    uidnext: int
    modseq: int
    recent_uid: int
    total: int
    unseen: int
    size: int


def create(db: Database, account_id: int, name: str, role: str | None = None) -> int:
    # From a counter, since a clock repeats on DELETE then CREATE within a second (RFC 3501 §2.3.1.1).
    uidvalidity = db.value("UPDATE facts SET value = value + 1 WHERE name = 'uidvalidity' RETURNING value")
    sql = "INSERT INTO mailboxes (account_id, name, role, uidvalidity) VALUES (?, ?, ?, ?) RETURNING id"
    mailbox_id: int = db.value(sql, account_id, name, role, uidvalidity)
    return mailbox_id


@remembered
def standard(db: Database, account_id: int, role: str) -> int:
    """The id of a standard folder. Invariant: every account has each of them."""
    mailbox_id: int = db.value("SELECT id FROM mailboxes WHERE account_id = ? AND role = ?", account_id, role)
    return mailbox_id


def by_id(db: Database, mailbox_id: int) -> Mailbox | None:
    row = db.one(f"{_SELECT} WHERE id = ?", mailbox_id)
    return Mailbox(*row) if row else None


def by_name(db: Database, account_id: int, name: str) -> Mailbox | None:
    row = db.one(f"{_SELECT} WHERE account_id = ? AND name = ?", account_id, name)
    return Mailbox(*row) if row else None


def of_account(db: Database, account_id: int) -> list[Mailbox]:
    return [Mailbox(*row) for row in db.execute(f"{_SELECT} WHERE account_id = ? ORDER BY id", (account_id,))]


def of_everyone(db: Database) -> list[Mailbox]:
    return [Mailbox(*row) for row in db.execute(f"{_SELECT} ORDER BY id")]


def rename(db: Database, mailbox_id: int, name: str) -> None:
    db.execute("UPDATE mailboxes SET name = ? WHERE id = ?", (name, mailbox_id))


def delete(db: Database, mailbox_id: int) -> None:
    """Its entries go with it."""
    db.touched.add(mailbox_id)
    db.execute("DELETE FROM mailboxes WHERE id = ?", (mailbox_id,))


def advance_recent(db: Database, mailbox_id: int, uid: int) -> None:
    db.execute("UPDATE mailboxes SET recent_uid = max(recent_uid, ?) WHERE id = ?", (uid, mailbox_id))


def subscriptions(db: Database, account_id: int) -> dict[str, bool]:
    """The names that the account has subscribed to or unsubscribed from."""
    rows = db.execute("SELECT name, subscribed FROM subscriptions WHERE account_id = ?", (account_id,))
    return {name: bool(subscribed) for name, subscribed in rows}


def set_subscription(db: Database, account_id: int, name: str, subscribed: bool | None) -> None:
    """None forgets the choice."""
    db.execute("DELETE FROM subscriptions WHERE account_id = ? AND name = ?", (account_id, name))
    if subscribed is not None:
        db.execute("INSERT INTO subscriptions VALUES (?, ?, ?)", (account_id, name, subscribed))
