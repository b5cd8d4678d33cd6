"""APPEND (RFC 3501 §6.3.11), of several messages (RFC 3502), binary ones (RFC 3516 §4.4) or UTF-8 (RFC 6855 §4)."""

import asyncio
import base64
from typing import NamedTuple

from gateway.home import Home
from gateway.imap import changing, flags
from gateway.imap.errors import No
from gateway.imap.session import Session
from gateway.imap.syntax import Parser, format_set
from gateway.mail.mime import scan
from gateway.post import deliver, filing, letters, shelving
from gateway.post.letters import Letter
from gateway.store.accounts import Account
from gateway.store.database import Database

_QUICK_BYTES = 64 * 1024


class _Given(NamedTuple):
    raw: bytes
    is_binary: bool
    flags: int
    keywords: list[str]
    received: int | None


async def append(session: Session, parser: Parser) -> str:
    name = session.mailbox_name(parser.space())
    given = parser.space().several(lambda: _message(parser))
    parser.end()
    target = changing.destination(session, name)
    if not all(message.raw for message in given):
        raise No("An empty message cancels the APPEND")  # RFC 3502 §6.3.11
    home, store = session.office.home, session.store
    if len(given) == 1 and len(given[0].raw) < _QUICK_BYTES:
        ready, write = _letters(home, given), store.write_quick
    else:
        ready, write = await asyncio.to_thread(_letters, home, given), store.write
    uids = await write(_file, session.account, target.id, given, ready)
    return f"[APPENDUID {target.uidvalidity} {format_set(uids).decode()}] Appended"


def _message(parser: Parser) -> _Given:
    bits, keywords, received = 0, list[str](), None
    if parser.sees(b"("):
        bits, keywords = flags.split(parser.group(parser.flag, may_be_empty=True))
        shelving.check_keywords(" ".join(keywords))
        parser.space()
    if parser.sees(b'"'):
        received = parser.date_time() * 1_000_000
        parser.space()
    wrapped = parser.take(b"UTF8 (")
    is_binary = parser.sees(b"~")
    raw = parser.literal()
    if wrapped:
        parser.expect(b")")
    return _Given(raw, is_binary, bits, keywords, received)


def _letters(home: Home, given: list[_Given]) -> list[Letter]:
    return [letters.as_written(home, _armoured(message.raw) if message.is_binary else message.raw) for message in given]


def _armoured(raw: bytes) -> bytes:
    """The message with its binary parts in base64, since the store would mend what look like their line ends."""
    pieces, position = [], 0
    for part in scan(raw).walk():
        if part.encoding == "binary" and not part.children and not part.is_multipart:
            body = base64.encodebytes(part.body).replace(b"\n", b"\r\n")
            pieces += [raw[position : part.start], part.header_with_encoding(b"base64"), body]
            position = part.end
    return b"".join([*pieces, raw[position:]])


def _file(db: Database, account: Account, mailbox_id: int, given: list[_Given], ready: list[Letter]) -> list[int]:
    return [
        filing.append(db, account, mailbox_id, letter, deliver.IMAP, flags=bits, keywords=keywords, received=received)
        for (_, _, bits, keywords, received), letter in zip(given, ready, strict=True)
    ]
