"""The one parser of search text. It forgives what people type: an open quote, a stray parenthesis, a last AND.

From loosest to tightest: OR, AND (which may be left out), NOT. Operators are in capitals; anything else is a word.
"""

from __future__ import annotations

import re

from gateway.errors import Invalid, TooLarge
from gateway.store.search import All, AnyOf, Not, Query, Words, has_words

_MAX_LENGTH = 2000
_MAX_DEPTH = 150  # Whatever the setting, this stays far inside Python's stack.
_TOKEN = r'(?i)[()]|(?:subject|body|from|to|filename):|["“”„][^"“”]*["“”]?\*?|[^\s()"“”„]+'
_QUOTES = '"“”„'
_SYNTAX = 'Try words, "a phrase", prefix*, AND, OR, NOT, parentheses, subject:word or body:"a phrase".'


def parse(text: str, depth: int) -> Query:
    if len(text) > _MAX_LENGTH:
        raise TooLarge(f"A search can have {_MAX_LENGTH} characters at most. Use fewer words.")
    query = _Parser(text).group(None, min(depth, _MAX_DEPTH), nested=False)
    if query is None:
        raise Invalid(f"There is no word to search for in {text[:100]!r}. {_SYNTAX}")
    return query


def wanted_words(query: Query, wanted: bool = True) -> list[Words]:
    """The terms that a match may hold: those under no NOT."""
    if isinstance(query, Words):
        return [query] if wanted else []
    if isinstance(query, Not):
        return wanted_words(query.term, not wanted)
    return [words for term in query.terms for words in wanted_words(term, wanted)]


class _Parser:
    def __init__(self, text: str) -> None:
        self._tokens: list[str] = re.findall(_TOKEN, text)[::-1]

    def group(self, field: str | None, depth: int, nested: bool) -> Query | None:
        """Up to the closing parenthesis, or the end. None if it holds no word."""
        if depth < 0:
            raise Invalid("The search is nested too deeply. Use fewer parentheses.")
        choices: list[list[Query]] = [[]]
        negated, label = False, None
        while self._tokens and not ((token := self._tokens.pop()) == ")" and nested):
            if token == "OR":
                choices.append([])
                negated = False
            elif token == "NOT":
                negated = not negated
            elif not label and re.fullmatch(r"(?ai)(?:subject|body|from|to|filename):", token):
                label = token[:-1].lower()
            elif token not in ("AND", ")"):
                term = self.group(label or field, depth - 1, True) if token == "(" else _term(token, label, field)
                if term is not None:
                    choices[-1].append(Not(term) if negated else term)
                negated, label = False, None
        if label:  # Nothing followed it.
            choices[-1].append(Not(Words(label, field)) if negated else Words(label, field))
        found = [terms[0] if len(terms) == 1 else All(tuple(terms)) for terms in choices if terms]
        return AnyOf(tuple(found)) if len(found) > 1 else next(iter(found), None)


def _term(token: str, label: str | None, field: str | None) -> Query | None:
    if not has_words(token):
        return None
    prefix = token.rstrip(_QUOTES).endswith("*")
    text = token.rstrip("*" + _QUOTES).lstrip("*" + _QUOTES)
    words = Words(text, label or field, prefix)
    if label in ("from", "to", "filename"):  # These also stand in ordinary text.
        return AnyOf((words, Words(f"{label}:{text}", field, prefix)))
    return words
