"""Search by words, phrases and prefixes, over every message in the store. The caller narrows it to what may be seen."""

from __future__ import annotations

import heapq
import sqlite3
from contextlib import closing

from gateway.errors import Invalid
from gateway.lean import TYPE_CHECKING, NamedTuple
from gateway.mail import searchable
from gateway.store import index, indexer, words
from gateway.store.database import Database

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from gateway.store.index import Index

_COLUMNS = {
    None: "subject body filename",
    "subject": "subject",
    "body": "body",
    "filename": "filename",
    "from": "sender",
    "to": "recipient copied",
}
_EVERYTHING = f'"{words.EVERY}"'
_NOTHING = '"§nothing"'
_SCORE = "bm25(words, 5, 1, 2, 1, 1, 1, 0, 0, 0)"
_TOO_DEEP = "The search is nested too deeply. Use fewer parentheses and NOTs."


class Words(NamedTuple):
    """Any text. Several words are a phrase. Letter case and accents do not matter."""

    text: str
    field: str | None = None  # A key of _COLUMNS.
    prefix: bool = False
    within: bool = False  # It may begin and end inside words. For "subject", "from" and "to".


class All(NamedTuple):
    terms: tuple[Query, ...]


class AnyOf(NamedTuple):
    terms: tuple[Query, ...]


class Not(NamedTuple):
    term: Query


Query = Words | All | AnyOf | Not


def has_words(text: str) -> bool:
    return bool(_words(text))


def matches(db: Database, query: Query, ranked: bool = False, span: tuple[int, int] | None = None) -> Iterator[int]:
    """Ids of messages, newest or best first, and only from `span` if given. Some may be of deleted messages."""
    first, last = span or (0, 2**63 - 1)

    def rows(source: Index) -> Iterator[tuple[float, int]]:
        """Scores and negated ids, in rising order."""
        expression = _expression(source, query, db.home.settings.limits.search_depth)
        score, order = (_SCORE, "1, 2") if ranked else ("0", "rowid DESC")
        sql = f"SELECT {score}, -rowid FROM words(?) WHERE rowid BETWEEN ? AND ? ORDER BY {order}"
        try:
            return source.execute(sql, (expression, first, last))
        except sqlite3.OperationalError as error:
            if "stack overflow" in str(error) or "too large" in str(error):
                raise Invalid(_TOO_DEEP) from None
            raise

    # With no server nothing else builds the index, and reading new mail for one search costs as much as indexing it.
    indexer.catch_up_on_words(db)
    with index.reading(db) as built:
        indexed = rows(built)
        may_match = _rough_test(query)
        tail: list[tuple[float, int]] = []
        for batch in indexer.batches(db, max(index.cursor(built, index.WORDS), first - 1), last):
            # Most mail lacks the words altogether, which is seen in a tenth of the time that indexing it takes.
            if likely := [(message, raw) for message, _, raw in batch if may_match(words.all_of(raw))]:
                with closing(index.empty()) as scratch:
                    words.add(scratch, likely)
                    tail += rows(scratch)
        for _, negated in heapq.merge(sorted(tail), indexed):
            yield -negated


def _words(text: str) -> list[str]:
    return searchable.words(searchable.fold(text)).decode().split()


def _rough_test(query: Query) -> Callable[[bytes], bool]:
    """A test on all of a message's words, which every match passes."""
    if isinstance(query, Words):
        needed = [word.encode() for word in _words(query.text)]
        return lambda text: all(word in text for word in needed)
    if isinstance(query, Not):
        return lambda text: True
    tests, combine = list(map(_rough_test, query.terms)), all if isinstance(query, All) else any
    return lambda text: combine(test(text) for test in tests)


def _expression(source: Index, query: Query, depth_left: int) -> str:
    """In FTS5's syntax, where NOT needs something on its left."""

    def joined(operator: str, terms: Iterable[Query]) -> str:
        return f" {operator} ".join([_expression(source, term, depth_left - 1) for term in terms])

    if depth_left < 0:
        raise Invalid(_TOO_DEEP)
    if isinstance(query, Words):
        return _phrase(source, query)
    if isinstance(query, AnyOf):
        return f"({joined('OR', query.terms) or _NOTHING})"
    terms = query.terms if isinstance(query, All) else (query,)
    wanted = joined("AND", (term for term in terms if not isinstance(term, Not))) or _EVERYTHING
    unwanted = joined("OR", (term.term for term in terms if isinstance(term, Not)))
    return f"(({wanted}) NOT ({unwanted}))" if unwanted else f"({wanted})"


def _phrase(source: Index, query: Words) -> str:
    tokens = _words(query.text)
    starts, rest = tokens[:1], tokens[1:]
    if query.within and tokens:
        starts = [word for word in words.holding(source, tokens[0]) if not rest or word.endswith(tokens[0])]
    star = " *" if query.prefix or (query.within and rest) else ""
    phrases = " OR ".join(f'"{" ".join([start, *rest])}"{star}' for start in starts)
    return f"{{{_COLUMNS[query.field]}}} : ({phrases})" if phrases else _NOTHING
