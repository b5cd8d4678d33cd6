"""Brings in an agent-mail-cli mailbox, with its ids, threads, and read and ack state.

Invariant: each row is taken once, in the transaction that notes it. So an import can be stopped, or run by several
commands at once, and mail that was deleted or marked unread here is not put back.
"""

from __future__ import annotations

import hashlib
import json
import re
import time
import uuid
from datetime import datetime
from typing import Any, NamedTuple

from gateway import clock
from gateway.mail import names
from gateway.post import acting, broadcast, compose, deliver, letters, reading, trust
from gateway.post.compose import Outgoing
from gateway.store import accounts, broadcasts, database, entries, imports, mailboxes, messages
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.messages import Message

_CHUNK = 200
_READ, _ACKED = 1, 2


class _Row(NamedTuple):
    id: str
    sender: str
    recipient: str
    subject: str
    body: str
    refs: str
    reply_to: str
    created: str
    read_at: str
    acked_at: str


def run(db: Database) -> None:
    version, found, states = imports.read()
    # What is there at first is history. What comes later is new mail, and may wake its reader.
    importer, taken = _Importer(db, announce=imports.last_version(db) is not None), imports.taken(db)
    changed = [row for row in found if taken.get((str(row[0]), "")) != _state(row[-2], row[-1])]
    rows = [_Row(*(str(value or "") for value in row)) for row in changed]
    # Identities first, so that each broadcast finds all of its readers there.
    identities = {name for row in rows if (row.id, "") not in taken for name in (row.sender, row.recipient)} - {"*"}
    identities |= {str(row[1]) for row in states if (row[0], row[1]) not in taken}
    steps: list[tuple[Any, ...]] = [(importer.account, name) for name in sorted(identities)]
    steps += [(importer.message, row) for row in sorted(rows, key=lambda row: _time(row.created))]
    marks = [[str(value or "") for value in row] for row in states]
    steps += [(importer.mark, *row) for row in marks if taken.get((row[0], row[1])) != _state(*row[2:])]
    for start in range(0, len(steps), _CHUNK):
        with db.transaction():
            for step, *values in steps[start : start + _CHUNK]:
                step(*values)
        time.sleep(2 * database.RETRY_SECONDS)
    with db.transaction():
        imports.set_version(db, version)


class _Importer:
    def __init__(self, db: Database, announce: bool) -> None:
        self._db = db
        self._announce = announce
        self._accounts: dict[str, Account] = {}

    def message(self, row: _Row) -> None:
        db = self._db
        if imports.state_of(db, row.id, "") is None and not messages.by_uuid(db, _uuid(row.id)):
            self._add(row)
        self._mark(row.id, "", row.recipient, row.read_at, row.acked_at)

    def mark(self, given: str, agent: str, read_at: str, acked_at: str) -> None:
        self._mark(given, agent, agent, read_at, acked_at)

    def _add(self, row: _Row) -> None:
        db, sender, everyone = self._db, self.account(row.sender), row.recipient == "*"
        if everyone:
            readers = [account for account in accounts.every(db) if broadcast.reaches(db, sender, account)]
        else:
            readers = [self.account(row.recipient)]
        parent, created = _uuid(row.reply_to) if row.reply_to else None, _time(row.created)
        meta = {"refs": _refs(row.refs), "broadcast": everyone or None, "reply_to": parent}
        out = Outgoing(
            to=[] if everyone else [readers[0].address],
            subject=row.subject,
            text=row.body,
            meta={key: value for key, value in meta.items() if value is not None},
            references=[letters.header_id_for(parent)] if parent else [],
        )
        raw = f"Date: {clock.header_date(created)}\r\n".encode() + compose.written(
            db.home, sender, out, broadcast.GROUP
        )
        letter = letters.for_sending(db.home, raw, uuid=_uuid(row.id))
        message = deliver.record(db, letter, trust.LOCAL, deliver.COMMAND, sender, meta=out.meta, created=created)
        for reader in readers:
            if self._announce and not row.read_at:
                deliver.deliver(db, message, reader)
            else:
                self._file(message, reader, mailboxes.INBOX, entries.TO, 0)
        self._file(message, sender, mailboxes.SENT, entries.SENDER, entries.SEEN)
        if everyone:
            broadcasts.add(db, message)

    def _file(self, message: Message, account: Account, folder: str, role: str, flags: int) -> None:
        mailbox = mailboxes.standard(self._db, account.id, folder)
        entries.add(self._db, mailbox, message.id, message.size, role, flags=flags, received=message.created)

    def _mark(self, given: str, key: str, agent: str, read_at: str, acked_at: str) -> None:
        db, state = self._db, _state(read_at, acked_at)
        gained = state & ~(imports.state_of(db, given, key) or 0)
        imports.note(db, given, key, state)
        if not gained or agent == "*" or not (message := messages.by_uuid(db, _uuid(given))):
            return
        for entry in entries.of_message(db, message.id, self.account(agent).id):
            read, acked = gained & _READ and not entry.read_at, gained & _ACKED and not entry.acked_at
            if entry.role != entries.SENDER and (read or acked):
                flags, words = entries.SEEN if read else 0, [entries.ACKED] if acked else []
                entries.change(db, entry.mailbox_id, [entry.uid], entries.ADD, flags, words)
                imports.backdate(db, *entry[:2], _time(read_at) if read else None, _time(acked_at) if acked else None)

    def account(self, identity: str) -> Account:
        if identity not in self._accounts:
            name = identity.strip()
            known = accounts.by_name(self._db, names.local_name(name) or "")
            # That tool's names have no limit on length, and nothing there may speak as a person here.
            if not (acting.is_identity(name) and len(name) <= 64) or (known and known.kind != accounts.AGENT):
                readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]
                name = f"imported:{readable}{'-' * bool(readable)}{hashlib.sha256(name.encode()).hexdigest()[:8]}"
            self._accounts[identity] = acting.ensure(self._db, name)
        return self._accounts[identity]


def _state(read_at: str | None, acked_at: str | None) -> int:
    return _READ * bool(read_at) | _ACKED * bool(acked_at)


def _uuid(given: str) -> str:
    return given.lower() if reading.is_uuid(given) else str(uuid.uuid5(uuid.NAMESPACE_OID, given))


def _time(text: str) -> int:
    """A time with no offset is local. One that cannot be read is no reason to lose its message."""
    try:
        return max(1, round(datetime.fromisoformat(text).timestamp() * 1e6))
    except (ValueError, OverflowError, OSError):
        return clock.now()


def _refs(text: str) -> list[str] | None:
    if not text:
        return None
    try:
        paths = json.loads(text)
    except ValueError:
        return [text]
    return [str(path) for path in paths] if isinstance(paths, list) else [text]
