"""agent-mail-cli's mailbox: where it is, whether it has changed, and what has been taken from it."""

from __future__ import annotations

import os
import sqlite3

from gateway.errors import Invalid, Unavailable
from gateway.store.database import Database

_WAIT_SECONDS = 10
_TRIES = 5
_MESSAGES = "SELECT id, sender, recipient, subject, body, refs, reply_to, created, read_at, acked_at FROM messages"
_STATES = "SELECT message_id, agent, read_at, acked_at FROM broadcast_acks"

Rows = list[tuple[str | None, ...]]


def source() -> str:
    return os.path.abspath(
        os.environ.get("AGENT_MAIL_DB") or os.path.expanduser(os.path.join("~", ".agent-mail", "mail.db"))
    )


def is_present() -> bool:
    return os.path.isfile(source())


def has_changed(db: Database) -> bool:
    return last_version(db) != _version()


def last_version(db: Database) -> str | None:
    version: str | None = db.value("SELECT value FROM facts WHERE name = ?", f"imported {source()}")
    return version


def set_version(db: Database, version: str) -> None:
    db.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (f"imported {source()}", version))


def read() -> tuple[str, Rows, Rows]:
    """The file's version, its messages, and each agent's state of its broadcasts. The file is left as it was."""
    from pathlib import Path

    path = source()
    for _ in range(_TRIES):
        version = _version()
        # Even read-only, SQLite would make a WAL and its index. Without one the file is whole, unless it changes.
        has_log = os.path.exists(path + "-wal") or os.path.exists(path + "-journal")
        try:
            found = _read(Path(path).as_uri() + ("?mode=ro" if has_log else "?immutable=1"))
        except sqlite3.Error as error:
            if version != _version():
                continue
            raise Invalid(
                f"Cannot import agent-mail-cli's mailbox {path}: {error}. Mend that file, or move it away."
            ) from None
        if has_log or version == _version():
            return version, *found
    raise Unavailable(f"agent-mail-cli's mailbox {path} keeps changing while it is read. Try again.")


def taken(db: Database) -> dict[tuple[str, str], int]:
    """The state in which each row was last seen, by message id and agent. A message's own row has no agent."""
    return {(uuid, agent): state for uuid, agent, state in db.execute("SELECT * FROM imported")}


def state_of(db: Database, uuid: str, agent: str) -> int | None:
    state: int | None = db.value("SELECT state FROM imported WHERE uuid = ? AND agent = ?", uuid, agent)
    return state


def note(db: Database, uuid: str, agent: str, state: int) -> None:
    db.execute("INSERT OR REPLACE INTO imported VALUES (?, ?, ?)", (uuid, agent, state))


def backdate(db: Database, mailbox_id: int, uid: int, read_at: int | None, acked_at: int | None) -> None:
    """Give marks that were just set the times at which they were made."""
    db.execute(
        "UPDATE entries SET read_at = ifnull(?, read_at), acked_at = ifnull(?, acked_at)"
        " WHERE mailbox_id = ? AND uid = ?",
        (read_at, acked_at, mailbox_id, uid),
    )


def _read(uri: str) -> tuple[Rows, Rows]:
    other = sqlite3.connect(uri, timeout=_WAIT_SECONDS, uri=True)
    try:
        other.text_factory = lambda data: data.decode(errors="replace")
        other.execute("BEGIN")
        tables = {name for (name,) in other.execute("SELECT name FROM sqlite_master")}
        return (
            other.execute(_MESSAGES + " ORDER BY rowid").fetchall() if "messages" in tables else [],
            other.execute(_STATES).fetchall() if "broadcast_acks" in tables else [],
        )
    finally:
        other.close()


def _version() -> str:
    marks = []
    for path in (source(), source() + "-wal"):
        try:
            found = os.stat(path)
        except OSError:
            continue
        if found.st_size:
            marks.append(f"{found.st_ino}:{found.st_mtime_ns}:{found.st_size}")
    return " ".join(marks)
