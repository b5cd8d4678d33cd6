"""What IMAP's listing, sorting and threading need of a message, kept in the index so that they read no mail."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from gateway.mail import structure
from gateway.mail.mime import Part, scan
from gateway.mail.sortkeys import SortKeys, sort_keys

if TYPE_CHECKING:
    from gateway.store.index import Index

# Each column's table, and how to work it out.
COLUMNS: dict[str, tuple[str, Callable[[Part], bytes]]] = {
    "envelope": ("structures", lambda root: structure.envelope(root.headers)),
    "structure": ("structures", structure.body_structure),
    "fields": ("headers", lambda root: structure.split_fields(root.header)),
}
# Larger values are not kept, so that a batch of them has a known greatest size.
_MAX_BYTES = 16 * 1024
_SEPARATOR = 1
_EACH = "FROM json_each(?) AS wanted LEFT JOIN {} ON message = wanted.value"


def add(index: Index, messages: Iterable[tuple[int, bytes]]) -> None:
    structures, headers, keys = [], [], []
    for message, raw in messages:
        root = scan(raw)
        envelope, body, fields = (_kept(work_out(root)) for _, work_out in COLUMNS.values())
        structures.append((message, envelope, body))
        headers.append((message, fields))
        keys.append((message, *sort_keys(root.headers)))
    index.executemany("INSERT INTO structures VALUES (?, ?, ?)", structures)
    index.executemany("INSERT INTO headers VALUES (?, ?)", headers)
    index.executemany(f"INSERT INTO sort_keys VALUES (?{', ?' * len(SortKeys._fields)})", keys)


def read(index: Index, messages: str, columns: Sequence[str]) -> list[list[bytes]]:
    """Columns of one table for a JSON array of messages. What the index lacks is empty."""
    joined = ", ".join(f"CAST(group_concat(ifnull({column}, ''), char({_SEPARATOR})) AS BLOB)" for column in columns)
    (row,) = index.execute(f"SELECT {joined} {_EACH.format(COLUMNS[columns[0]][0])}", (messages,)).fetchall()
    return [(values or b"").split(bytes([_SEPARATOR])) for values in row]


def read_keys(index: Index, messages: str, names: Iterable[str]) -> tuple[list[int], list[list[Any]]]:
    """The positions of the messages that the index lacks, and the named fields of SortKeys as columns."""
    arrays = ", ".join(f"json_group_array({name})" for name in names)
    sql = f"SELECT json_group_array(wanted.key) FILTER (WHERE message IS NULL), {arrays} {_EACH.format('sort_keys')}"
    missing, *columns = map(json.loads, index.execute(sql, (messages,)).fetchall()[0])
    return missing, columns


def _kept(value: bytes) -> bytes | None:
    return value if len(value) <= _MAX_BYTES and _SEPARATOR not in value else None
