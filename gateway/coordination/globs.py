"""Path patterns: which files one covers, and whether two could cover the same file.

A pattern means what Git's `:(glob)` pathspec means (gitglossary). It covers the path that it spells and all below that
path, so `app/[id]` needs no escape; and whatever it matches as a glob, where `*`, `?` and `[…]` stay inside one name
and `**` as a whole name spans folders. Unlike Git, `?` matches a character rather than a byte.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from functools import lru_cache

from gateway.lean import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import TypeVar

    T = TypeVar("T")
    # The characters that one position may hold, as ranges with both ends included.
    Characters = tuple[tuple[int, int], ...]
    # None is a star: any run of characters in a Name, any run of names in a Glob.
    Name = tuple[Characters | None, ...]
    Glob = tuple[Name | None, ...]

_WILDCARD = re.compile(r"[*?[\\]")
_TOKEN = r"(?s)\*+|\\.|\[[!^]?+(?:\[:\w+:\]|\\.|.)(?:\[:\w+:\]|\\.|[^]])*+\]|."
_CLASS_ITEM = r"(?s)\[:(\w+):\]|\\?(.)(?:-\\?(.))?"
_LAST = 0x10FFFF
_ANY = ((1, ord("/") - 1), (ord("/") + 1, _LAST))
# Each pair of characters is a range.
_NAMED_CLASSES = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "blank": "\t\t  ",
    "cntrl": "\x01\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\n\r\r  ",
    "upper": "AZ",
    "xdigit": "09AFaf",
}


def stem(pattern: str) -> str:
    """What every path that the pattern covers begins with."""
    found = _WILDCARD.search(pattern)
    return pattern[: found.start()] if found else pattern


def is_plain(pattern: str) -> bool:
    """Whether it is likely a real path. Those hold brackets, but hardly ever a star or a question mark."""
    return "*" not in pattern and "?" not in pattern


def overlap(one: str, other: str, one_is_folder: bool = False, other_is_folder: bool = False) -> bool:
    """Whether some file could be covered by both.

    Any path could be a folder, but `**/*.ts` must not meet `notes.md` on the strength of `notes.md/a.ts`. So what lies
    below a path counts only if it is said to be a folder, or the other pattern spells it out as one.
    """
    if one == other or any(is_plain(path) and _spells(path, below) for path, below in ((one, other), (other, one))):
        return True
    if not (one_is_folder or other_is_folder):
        one_end, other_end = _ending(one), _ending(other)
        if not (one_end.endswith(other_end) or other_end.endswith(one_end)):
            return False
    return any(
        _meet(first, second, _names_meet)
        for first in _readings(one, one_is_folder)
        for second in _readings(other, other_is_folder)
    )


class Paths:
    """Files, ready to be matched against many patterns."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._sorted = sorted(paths)
        self._joined = "\0".join(paths)

    def covered_by(self, pattern: str) -> list[str]:
        start = stem(pattern)
        near = self._sorted[bisect_left(self._sorted, start) : bisect_left(self._sorted, start + chr(_LAST))]
        # Compiling a pattern costs far more than ruling it out by a word that no path has.
        simple = "[" not in pattern and "\\" not in pattern
        if not near or (
            simple and any(word not in self._joined for word in re.split(r"[*?/]+", pattern[len(start) :]))
        ):
            return []
        if start == pattern:
            return [path for path in near if _spells(pattern, path)]
        matches = re.compile(_regex(_parsed(pattern))).fullmatch
        return [path for path in near if matches(path + "/") or _spells(pattern, path)]


def _spells(path: str, other: str) -> bool:
    return other.startswith(path) and other[len(path) : len(path) + 1] in ("", "/")


def _ending(pattern: str) -> str:
    """What the last name of every path that the pattern matches ends with."""
    return pattern[max(map(pattern.rfind, "*?]\\/")) + 1 :]


@lru_cache(4096)
def _readings(pattern: str, is_folder: bool) -> tuple[Glob, ...]:
    globs = [_parsed(pattern)]
    if "[" in pattern:  # Web frameworks name files so, and then globs are written below such folders.
        globs.append(_parsed(pattern.replace("[", "\\[")))
    return (*globs, *((*glob, None, (None,)) for glob in globs if is_folder))


def _parsed(pattern: str) -> Glob:
    spelled: list[list[str]] = [[]]
    for token in re.findall(_TOKEN, pattern):
        if token in ("/", "\\/"):
            spelled.append([])
        else:
            spelled[-1].append(token)
    glob = [None if len(name) == 1 and name[0].startswith("**") else tuple(map(_position, name)) for name in spelled]
    # A last `**` means everything inside, so at least one name.
    return (*glob, (None,)) if glob[-1] is None else tuple(glob)


def _position(token: str) -> Characters | None:
    if token[0] == "*":
        return None
    if token == "?":
        return _ANY
    if token[0] != "[" or token == "[":
        return ((ord(token[-1]), ord(token[-1])),)
    negated = token[1] in "!^"
    ranges = []
    for named, first, last in re.findall(_CLASS_ITEM, token[1 + negated : -1]):
        ends = _NAMED_CLASSES.get(named, "") if named else first + max(first, last)
        ranges += list(zip(map(ord, ends[::2]), map(ord, ends[1::2]), strict=True))
    if negated:
        gaps, start = [], 1
        for low, high in sorted(ranges):
            gaps.append((start, low - 1))
            start = max(start, high + 1)
        ranges = [*gaps, (start, _LAST)]
    return _common(tuple(ranges), _ANY)


def _common(one: Characters, other: Characters) -> Characters:
    return tuple((max(a, c), min(b, d)) for a, b in one for c, d in other if max(a, c) <= min(b, d))


def _names_meet(one: Name, other: Name) -> bool:
    return () not in one and () not in other and _meet(one, other, lambda a, b: a == b or bool(_common(a, b)))


def _meet(one: Sequence[T | None], other: Sequence[T | None], alike: Callable[[T, T], bool]) -> bool:
    """Whether some sequence fits both patterns, in which None stands for any run of items."""

    def fits(run: Sequence[T], items: Sequence[T]) -> bool:
        return all(map(alike, run, items))

    fewer, more = sorted((_runs(one), _runs(other)), key=len)
    if not (fits(fewer[0], more[0]) and fits(fewer[-1][::-1], more[-1][::-1])):
        return False
    if len(fewer) > 1:  # Each one's star can take the other's middle.
        return True
    items = fewer[0]
    if len(more) == 1:
        return len(items) == len(more[0])
    position, end = len(more[0]), len(items) - len(more[-1])
    for run in more[1:-1]:
        while position + len(run) <= end and not fits(run, items[position : position + len(run)]):
            position += 1
        position += len(run)
    return position <= end


def _runs(pattern: Sequence[T | None]) -> list[list[T]]:
    """The stretches between stars."""
    runs: list[list[T]] = [[]]
    for item in pattern:
        if item is None:
            runs.append([])
        else:
            runs[-1].append(item)
    return runs


def _regex(glob: Glob) -> str:
    """Matches a path with a slash added."""

    def position(characters: Characters) -> str:
        if characters == _ANY:  # The same as its ranges, which take milliseconds to compile.
            return "[^/]"
        spelled = "".join(f"{re.escape(chr(low))}-{re.escape(chr(high))}" for low, high in characters)
        return f"[{spelled}]" if spelled else "(?!)"

    def starred(pattern: Sequence[T | None], item: Callable[[T], str], anything: str) -> str:
        # The earliest fit of a middle run is always good enough, and never going back on it keeps the time low.
        first, *rest = ["".join(map(item, run)) for run in _runs(pattern)]
        middle = "".join(f"(?>{anything}*?{run})" for run in rest[:-1])
        return first + middle + (f"{anything}*{rest[-1]}" if rest else "")

    return starred(glob, lambda name: f"(?>{starred(name, position, '[^/]')}/)", "(?:[^/]*+/)")
