"""Lists mail across folders and accounts, in order of arrival. Pages are by key: the last is as quick as any."""

from __future__ import annotations

import json

from gateway.errors import Invalid
from gateway.lean import TYPE_CHECKING, NamedTuple
from gateway.mail import names
from gateway.store import entries, mailboxes, messages
from gateway.store.database import Database
from gateway.store.entries import Entry
from gateway.store.messages import Message

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from typing import Any

HIDDEN = (mailboxes.DRAFTS, mailboxes.JUNK, mailboxes.TRASH, mailboxes.QUARANTINE)

# Up to this many folders are each read through their own index, and merged. More are found in one pass over all mail.
_MERGED_FOLDERS = 16
_FEW_WAITING = 20_000
_LAST = 2**63 - 1
_ENTRY_START = len(Message._fields)
_ENTRY_END = _ENTRY_START + len(Entry._fields)
_SELECT = f"SELECT {messages.COLUMNS}, {entries.COLUMNS}, a.id, a.name, b.name, b.role"
_OWNERS = "CROSS JOIN mailboxes b ON b.id = e.mailbox_id"
_ACCOUNTS = "CROSS JOIN accounts a ON a.id = b.account_id"
_BY_ENTRY = f"{_OWNERS} CROSS JOIN messages m ON m.id = e.message {_ACCOUNTS}"
_BY_MESSAGE = f"messages m CROSS JOIN entries e INDEXED BY entries_by_message ON e.message = m.id {_OWNERS} {_ACCOUNTS}"


class Filter(NamedTuple):
    accounts: Sequence[int] | None = None  # None is every account
    folders: Sequence[str] | None = None  # standard folders; None is every folder but the HIDDEN
    also: Sequence[str] = ()  # HIDDEN folders to show all the same
    labels: Sequence[str] = ()
    unread: bool = False
    unacked: bool = False
    before: int | None = None
    after: int | None = None
    # Substrings, in any letter case.
    senders: Sequence[str] = ()
    recipients: Sequence[str] = ()
    subjects: Sequence[str] = ()
    from_address: str | None = None
    importance: Sequence[str] = ()
    trust: Sequence[str] = ()
    thread_id: str | None = None
    messages: Sequence[int] | None = None
    once: bool = False  # one item a message, rather than one for each account that has it
    without: Sequence[str] = ()  # keywords that an entry must not have


class Item(NamedTuple):
    """A message as one account has it."""

    message: Message
    entry: Entry
    account_id: int
    account: str
    folder: str
    role: str | None


class Page(NamedTuple):
    items: list[Any]
    next: str | None


def page(db: Database, wanted: Filter, limit: int = 50, cursor: str | None = None, ascending: bool = False) -> Page:
    """A page of Items. A negative limit gives all."""
    return paged(walk(db, wanted, cursor, ascending), limit, wanted.once)


def every(db: Database, wanted: Filter) -> list[Item]:
    """Oldest first."""
    return list(walk(db, wanted, ascending=True))


def copies(db: Database, message: int, account_id: int | None) -> list[Item]:
    """Every entry of a message, or an account's, in any folder. The one that a listing would show comes first."""
    rows = db.execute(
        f"{_SELECT} FROM {_BY_MESSAGE} WHERE m.id = ?1 AND (?2 IS NULL OR a.id = ?2)", (message, account_id)
    )
    return sorted(map(_item, rows), key=_preference)


def paged(items: Iterator[Item], limit: int, once: bool) -> Page:
    found: list[Item] = []
    for item in items:
        if len(found) == limit:
            return Page(found, f"{found[-1].message.id}.{_LAST if once else found[-1].account_id}" if found else None)
        found.append(item)
    return Page(found, None)


def walk(
    db: Database, wanted: Filter, cursor: str | None = None, ascending: bool = False, extra: str = "1"
) -> Iterator[Item]:
    """The items past the cursor, read as they are asked for. `extra` may use the parameters of `conditions`."""
    start = _position(cursor) if cursor else (0 if ascending else _LAST, 0)
    group: list[Item] = []
    for row in _rows(db, wanted, start[0], ascending, extra):
        if group and group[0].message.id != row[0]:
            yield from _shown(group, wanted.once, start)
            group = []
        group.append(_item(row))
    yield from _shown(group, wanted.once, start)


def conditions(wanted: Filter, m: str = "m", e: str = "e", b: str = "b") -> tuple[str, dict[str, object]]:
    """The filter as SQL over a message, its entry and its mailbox under these names, with its named parameters."""
    parts: list[str] = []
    values: dict[str, object] = {}

    def add(sql: str, value: object = None) -> None:
        values[name := f"f{len(values)}"] = json.dumps(list(value)) if isinstance(value, list | tuple) else value
        parts.append(sql.replace("?", ":" + name))

    among = "IN (SELECT value FROM json_each(?))"
    hidden = {*HIDDEN} - {*wanted.also}
    if wanted.labels:
        from gateway.store import labels

        for label in wanted.labels:
            hidden.discard(labels.FOLDERS.get(label.lower(), ""))
            if system := labels.SYSTEM.get(label.lower()):
                add(system.format(e=e, b=b))
            else:
                add(f"instr(' ' || lower({e}.keywords) || ' ', ?)", f" {labels.keyword(label).lower()} ")
    for word in wanted.without:
        add(f"NOT instr(' ' || lower({e}.keywords) || ' ', ?)", f" {word.lower()} ")
    if wanted.folders is None:
        add(f"ifnull({b}.role, '') NOT {among}", sorted(hidden))
    else:
        add(f"{b}.role {among}", list(wanted.folders))
    if wanted.accounts is not None:
        add(f"{b}.account_id {among}", list(wanted.accounts))
    if wanted.unread:
        add(f"{e}.flags & 1 = 0")
    if wanted.unacked:
        add(f"{e}.acked_at IS NULL AND {e}.role <> 'sender' AND {e}.role <> 'filed'")
    for column, needles in (
        (f"{m}.from_name || ' <' || {m}.from_address || '>'", wanted.senders),
        (f"{m}.to_addresses || char(10) || {m}.cc_addresses || char(10) || {e}.bcc", wanted.recipients),
        (f"{m}.subject", wanted.subjects),
    ):
        for needle in needles:
            # SQLite folds only ASCII, and Python's folding costs a call for each row.
            add(f"instr({'lower' if needle.isascii() else 'casefold'}({column}), ?)", needle.casefold())
    if wanted.from_address is not None:
        if name := names.local_name(wanted.from_address):  # Anyone can write a local address in From.
            add(
                f"ifnull({m}.sender || '@localhost', iif({m}.trust = 'local', {m}.from_address, '')) = ?",
                names.address(name),
            )
        else:
            add(f"{m}.from_address = ?", wanted.from_address)
    for sql, value in (
        (f"{m}.created < ?", wanted.before),
        (f"{m}.created > ?", wanted.after),
        (f"{m}.thread_id = ?", wanted.thread_id),
        (f"{m}.id {among}", None if wanted.messages is None else list(wanted.messages)),
        (f"ifnull({m}.meta ->> 'importance', 'normal') {among}", list(wanted.importance) or None),
        (f"{m}.trust {among}", list(wanted.trust) or None),
    ):
        if value is not None:
            add(sql, value)
    return " AND ".join(parts), values


def prepare(db: Database) -> None:
    """Call before running `conditions`."""
    if not hasattr(db, "casefold"):  # SQLite refuses to define a function again while a statement is open.
        db.create_function("casefold", 1, str.casefold, deterministic=True)
        vars(db)["casefold"] = True


def _rows(db: Database, wanted: Filter, start: int, ascending: bool, extra: str) -> Iterator[Any]:
    prepare(db)
    where, values = conditions(wanted)
    low, high = _span(db, wanted)
    values["low"], values["high"] = (max(low, start), high) if ascending else (low, min(high, start))

    def run(source: str, key: str, mailbox: int | None = None) -> Iterator[Any]:
        order = f"{key} BETWEEN :low AND :high ORDER BY {key} {'ASC' if ascending else 'DESC'}"
        only = "" if mailbox is None else "e.mailbox_id = :mailbox AND "
        sql = f"{_SELECT} FROM {source} WHERE {only}{where} AND {extra} AND {order}"
        return db.execute(sql, {**values, "mailbox": mailbox})

    if wanted.thread_id is not None or wanted.messages is not None:
        return run(_BY_MESSAGE, "m.id")
    folders = _folders(db, wanted)
    # One folder's unread have a quicker way, below.
    scattered = wanted.unacked or (wanted.unread and len(folders) > _MERGED_FOLDERS)
    if scattered and (waiting := _few_waiting(db, wanted)) is not None:
        where, values["waiting"] = f"m.id IN (SELECT value FROM json_each(:waiting)) AND {where}", json.dumps(waiting)
        return run(_BY_MESSAGE, "m.id")
    if len(folders) > _MERGED_FOLDERS:
        return run(f"entries e INDEXED BY entries_by_message {_BY_ENTRY}", "e.message")
    # A few unread among many are quicker to sort than to find.
    streams = [
        run(f"entries e INDEXED BY entries_{'unseen' if few else 'by_arrival'} {_BY_ENTRY}", "e.message", mailbox)
        for mailbox, few in folders
    ]
    if len(streams) < 2:
        return streams[0] if streams else iter(())
    from heapq import merge

    return merge(*streams, key=lambda row: row[0], reverse=not ascending)


def _few_waiting(db: Database, wanted: Filter) -> list[int] | None:
    """The messages that are unread or unacknowledged, unless they are many. A walk would pass all the others."""
    where, values = conditions(Filter(wanted.accounts, also=HIDDEN))
    indexes = {"unseen": "flags & 1 = 0"}
    if not wanted.unread:
        indexes["unacked"] = "flags & 1 = 1 AND acked_at IS NULL AND e.role <> 'sender' AND e.role <> 'filed'"
    sql = " UNION ALL ".join(
        f"SELECT e.message FROM mailboxes b CROSS JOIN entries e INDEXED BY entries_{name} ON e.mailbox_id = b.id"
        f" WHERE {where} AND {condition}"
        for name, condition in indexes.items()
    )
    found = [row[0] for row in db.execute(f"{sql} LIMIT {_FEW_WAITING + 1}", values)]
    return found if len(found) <= _FEW_WAITING else None


def _span(db: Database, wanted: Filter) -> tuple[int, int]:
    """The row ids between which all mail of the wanted time lies, so that the rest is not read."""
    if (wanted.after is None and wanted.before is None) or wanted.messages is not None:
        return 0, _LAST
    low, high = db.one(
        "SELECT min(id), max(id) FROM messages INDEXED BY messages_by_time WHERE created > ? AND created < ?",
        *(-_LAST if wanted.after is None else wanted.after, _LAST if wanted.before is None else wanted.before),
    )
    return low or 0, high or 0


def _folders(db: Database, wanted: Filter) -> list[tuple[int, bool]]:
    """The folders that may hold a match, up to one past _MERGED_FOLDERS; and whether only a few unread are wanted."""
    unread = wanted.unread or "unread" in wanted.labels
    named = [label for label in wanted.labels if label.lower() in ("trash", "spam")]
    where, values = conditions(Filter(wanted.accounts, wanted.folders, wanted.also, named))
    count = "unseen" if unread else "total"
    sql = f"SELECT id, unseen, total FROM mailboxes b WHERE {where} AND {count} LIMIT {_MERGED_FOLDERS + 1}"
    return [(mailbox, unread and unseen * 20 < total) for mailbox, unseen, total in db.execute(sql, values)]


def _item(row: Any) -> Item:
    return Item(Message._make(row[:_ENTRY_START]), Entry._make(row[_ENTRY_START:_ENTRY_END]), *row[_ENTRY_END:])


def _preference(item: Item) -> tuple[object, ...]:
    return item.role in HIDDEN, item.entry.role != entries.TO, item.entry.role == entries.SENDER, *item.entry[:2]


def _shown(group: list[Item], once: bool, start: tuple[int, int]) -> list[Item]:
    """Of one message's entries, one for each account that is past the cursor."""
    if len(group) > 1:
        group.sort(key=_preference)
        best = {item.account_id: item for item in reversed(group)}
        group = group[:1] if once else [best[account] for account in sorted(best)]
    if group and group[0].message.id == start[0]:
        return [item for item in group if item.account_id > start[1]]
    return group


def _position(cursor: str) -> tuple[int, int]:
    message, _, account = cursor.partition(".")
    if not all(
        part.isascii() and part.isdigit() and len(part) < 20 and int(part) <= _LAST for part in (message, account)
    ):
        raise Invalid("That is no page cursor. Pass the one that the previous page gave, or none for the first page.")
    return int(message), int(account)
