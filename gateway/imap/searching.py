"""SEARCH with its result options (RFC 4731, RFC 5182), SORT and THREAD (RFC 5256)."""

import asyncio
from collections.abc import Sequence
from typing import Any

from gateway.imap import criteria, threads, updates
from gateway.imap.criteria import Criteria
from gateway.imap.errors import Bad, No
from gateway.imap.fetching import SOME_EXPUNGED
from gateway.imap.matching import Search
from gateway.imap.session import Session
from gateway.imap.syntax import Parser, format_set
from gateway.imap.view import Batch
from gateway.store import rows as stored_rows
from gateway.store.database import Database
from gateway.store.rows import Rows

_BATCH = 10_000
_TEXT_BATCH = 2000  # Each of these may have to be read.
_RESULT_OPTIONS = ("MIN", "MAX", "ALL", "COUNT", "SAVE")
_ENTRY_COLUMNS = ("received", "size", "modseq")
_SORT_COLUMNS = {
    "ARRIVAL": "received",
    "CC": "copied",
    "DATE": "sent",
    "FROM": "author",
    "SIZE": "size",
    "SUBJECT": "subject",
    "TO": "recipient",
}
_ALGORITHMS = {"REFERENCES": threads.by_references, "ORDEREDSUBJECT": threads.by_subject}

# The messages found, by column. There are always "uid" and "number", and "id", the one that the client is told.
Found = dict[str, list[Any]]


async def search(session: Session, parser: Parser) -> str | None:
    parser.space()
    options = {"ALL"} if session.rev2 else None
    if parser.take(b"RETURN "):
        options = set(parser.group(lambda: parser.choice(_RESULT_OPTIONS), may_be_empty=True)) or {"ALL"}
        parser.space()
    try:
        charset = b"UTF-8"
        if parser.take(b"CHARSET "):
            charset = parser.astring()
            parser.space()
        found = await _find(session, _criteria(session, parser, charset), [])
    except No:
        if options and "SAVE" in options:  # RFC 5182 §2.1
            session.view.saved = []
        raise
    if options is None:
        _say_list(session, b"SEARCH", found["id"], found)
    else:
        _say_extended(session, options, found)
    return await _outcome(session)


async def sort(session: Session, parser: Parser) -> str | None:
    keys: dict[str, bool] = {}
    for column, is_reversed in parser.space().group(lambda: _sort_key(parser)):
        keys.setdefault(column, is_reversed)
    charset = parser.space().astring()
    found = await _find(session, _criteria(session, parser.space(), charset), list(keys))

    def ordered() -> list[int]:
        order = list(range(len(found["id"])))
        for column, is_reversed in reversed(keys.items()):
            order.sort(key=found[column].__getitem__, reverse=is_reversed)
        return [found["id"][position] for position in order]

    _say_list(session, b"SORT", await asyncio.to_thread(ordered), found)
    return await _outcome(session)


async def thread(session: Session, parser: Parser) -> str | None:
    algorithm = _ALGORITHMS[parser.space().choice(_ALGORITHMS)]
    charset = parser.space().astring()
    columns = ["sent", "subject", "is_reply", "message_id", "parents"]
    found = await _find(session, _criteria(session, parser.space(), charset), columns)

    def formatted() -> bytes:
        rows = zip(found["id"], *(found[column] for column in columns), strict=True)
        messages = (
            threads.Message(sent, number, subject, bool(is_reply), message_id, parents.split("\n") if parents else [])
            for number, sent, subject, is_reply, message_id, parents in rows
        )
        return threads.format_threads(algorithm(messages))

    session.say((b"THREAD " + await asyncio.to_thread(formatted)).rstrip())
    return await _outcome(session)


async def _outcome(session: Session) -> str | None:
    """A message that is expunged, though the client cannot be told yet, has matched nothing."""
    await updates.report(session, expunges=False)
    return SOME_EXPUNGED if session.view.held and session.holds_expunges else None


def _sort_key(parser: Parser) -> tuple[str, bool]:
    is_reversed = parser.take(b"REVERSE ")
    return _SORT_COLUMNS[parser.choice(_SORT_COLUMNS)], is_reversed


def _criteria(session: Session, parser: Parser, charset: bytes) -> Criteria:
    if "UTF8=ACCEPT" in session.enabled and charset.upper() not in (b"UTF-8", b"US-ASCII"):
        raise Bad("After ENABLE UTF8=ACCEPT, every search is in UTF-8")  # RFC 6855 §3
    parsed = criteria.parse(parser, charset, session.limits.search_depth)
    parser.end()
    return parsed


async def _find(session: Session, parsed: Criteria, columns: list[str]) -> Found:
    session.holds_expunges |= parsed.names_sequence_numbers  # RFC 7162 §3.2.10
    if parsed.names_modseq:
        session.enable_condstore()
        columns = [*columns, "modseq"]
    # Scripts search again and again without a NOOP, and expect to find new mail.
    await updates.report(session, expunges=False)
    running = Search(session.view, parsed)
    found: Found = {name: [] for name in ("uid", "number", *columns)}
    for batch in running.scope().batches(_TEXT_BATCH if parsed.texts else _BATCH):
        session.wire.check_connected()
        async with session.commons.search_turns:
            await session.store.read(_find_in, running, batch, found)
    found["id"] = found["uid" if session.by_uid else "number"]
    return found


def _find_in(db: Database, running: Search, batch: Batch, found: Found) -> None:
    with stored_rows.of(db, running.view.mailbox_id, batch.uids, batch.dense) as rows:
        if positions := running.matches(batch, rows):
            values = {"uid": rows.uids, "number": batch.numbers_of(rows.uids)}
            values |= _columns(rows, [name for name in found if name not in values])
            for name, column in values.items():
                found[name] += column if len(positions) == len(column) else map(column.__getitem__, positions)


def _columns(rows: Rows, names: list[str]) -> dict[str, Sequence[Any]]:
    values: dict[str, Sequence[Any]] = {name: rows.numbers(name) for name in names if name in _ENTRY_COLUMNS}
    if keys := [name for name in names if name not in values]:
        values.update(zip(keys, rows.sort_keys(*keys), strict=True))
    if None in values.get("sent", ()):  # Without a readable Date, it counts as sent when it came (RFC 5256 §2.2).
        pairs = zip(values["sent"], rows.numbers("received"), strict=True)
        values["sent"] = [received if sent is None else sent for sent, received in pairs]
    return values


def _say_list(session: Session, name: bytes, ids: list[int], found: Found) -> None:
    modseq = b" (MODSEQ %d)" % max(found["modseq"]) if found.get("modseq") else b""
    session.say(name + b" %d" * len(ids) % tuple(ids) + modseq)


def _say_extended(session: Session, options: set[str], found: Found) -> None:
    ids = found["id"]
    # With only MIN or MAX, what is saved and the MODSEQ are of those alone (RFC 5182 §2.4, RFC 4731 §3.2).
    ends = [end for option, end in (("MIN", 0), ("MAX", len(ids) - 1)) if option in options and ids]
    positions = sorted(set(ends)) if ends and not options & {"ALL", "COUNT"} else range(len(ids))
    if "SAVE" in options:
        session.view.saved = [found["uid"][position] for position in positions]
    if options == {"SAVE"}:
        return
    parts = [b'ESEARCH (TAG "%b")' % session.tag, *[b"UID"] * session.by_uid]  # Outlook needs the tag quoted.
    if ids and "MIN" in options:
        parts.append(b"MIN %d" % ids[0])
    if ids and "MAX" in options:
        parts.append(b"MAX %d" % ids[-1])
    if ids and "ALL" in options:
        parts.append(b"ALL " + format_set(ids))
    if "COUNT" in options:
        parts.append(b"COUNT %d" % len(ids))
    if found.get("modseq"):
        parts.append(b"MODSEQ %d" % max(found["modseq"][position] for position in positions))
    session.say(b" ".join(parts))
