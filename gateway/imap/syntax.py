"""The pieces of IMAP's grammar that commands share (RFC 3501 §9). No I/O. Anything malformed raises Bad."""

import calendar
import re
import time
from collections.abc import Callable, Iterable
from datetime import date
from typing import TypeVar

from gateway.imap.errors import Bad

T = TypeVar("T")

STAR = 2**32  # Stands for `*` in a set: above every UID.
TAG = re.compile(rb'([^\x00-\x20\x7f-\xff(){%*"\\+]{1,255})(?: |\Z)')

# Clients send raw UTF-8 where they should quote it, and taking it does no harm.
_ATOM = re.compile(rb'[^\x00-\x20\x7f(){%*"\\\]]+')
_ASTRING = re.compile(rb'[^\x00-\x20\x7f(){%*"\\]+')
_PATTERN = re.compile(rb'[^\x00-\x20\x7f(){"\\]+')
_QUOTED = re.compile(rb'"((?:[^"\\\r\n\0]++|\\["\\])*+)"')
_LITERAL = re.compile(rb"~?\{\d+\+?\}\n")
_WORD = re.compile(rb"[A-Za-z][A-Za-z0-9.=-]*")
_NUMBER = re.compile(rb"\d{1,19}(?!\d)")
_FLAG = re.compile(rb'\\?[^\x00-\x20\x7f-\xff(){%*"\\\]]+')
_SET = re.compile(rb"[\d*][\d*:,]*")
_RANGE = re.compile(rb"(\*|[1-9]\d{0,9})(?::(\*|[1-9]\d{0,9}))?")
_DAY = rb" ?(\d\d?)-([A-Za-z]{3})-(\d{4})"
_DATE = re.compile(_DAY)
_DATE_TIME = re.compile(_DAY + rb" ([01]\d|2[0-3]):([0-5]\d):([0-5]\d|60) ([+-])(\d\d)([0-5]\d)")
_MONTHS = [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"]

# Pairs of ends as the client wrote them, in either order. None is `$`, the saved search result (RFC 5182).
SequenceSet = list[tuple[int, int]] | None


class Parser:
    """A cursor over one command."""

    __slots__ = ("_literals", "_position", "_text")

    def __init__(self, text: bytes, literals: Iterable[bytes] = ()) -> None:
        self._text = text
        self._position = 0
        self._literals = iter(literals)

    def sees(self, token: bytes) -> bool:
        """Whether the upper-case `token` comes next, in any letter case."""
        return self._text[self._position : self._position + len(token)].upper() == token

    def sees_set(self) -> bool:
        return self.sees(b"$") or _SET.match(self._text, self._position) is not None

    def take(self, token: bytes) -> bool:
        if found := self.sees(token):
            self._position += len(token)
        return found

    def expect(self, token: bytes) -> None:
        if not self.take(token):
            raise self.expected("a space" if token == b" " else token.decode())

    def space(self) -> "Parser":
        self.expect(b" ")
        return self

    def more(self) -> bool:
        """Steps over a space if anything follows it. Some clients end a command with one."""
        return self._position + 1 < len(self._text) and self.take(b" ")

    def end(self) -> None:
        if self._text[self._position :].strip(b" "):
            raise self.expected("the end of the command")

    def expected(self, what: str) -> Bad:
        # It does not quote the input, which may be a password.
        return Bad(f"Expected {what} at byte {self._position + 1}")

    def match(self, pattern: re.Pattern[bytes], what: str) -> re.Match[bytes]:
        found = pattern.match(self._text, self._position)
        if not found:
            raise self.expected(what)
        self._position = found.end()
        return found

    def word(self, what: str = "a keyword") -> str:
        """A name of the protocol's own, in upper case."""
        return self.match(_WORD, what)[0].decode().upper()

    def choice(self, choices: Iterable[str]) -> str:
        start = self._position
        if not _WORD.match(self._text, start) or (word := self.word()) not in choices:
            self._position = start
            raise self.expected("one of " + ", ".join(choices))
        return word

    def atom(self) -> bytes:
        return self.match(_ATOM, "an atom")[0]

    def number(self, least: int = 0) -> int:
        value = int(self.match(_NUMBER, "a number")[0])
        if not least <= value < 2**63:
            raise Bad(f"The number {value} is out of range")
        return value

    def literal(self) -> bytes:
        self.match(_LITERAL, "a literal")
        return next(self._literals, b"")

    def string(self) -> bytes:
        if self.sees(b"{"):
            return self.literal()
        text = self.match(_QUOTED, "a string")[1]
        return re.sub(rb"\\(.)", rb"\1", text) if b"\\" in text else text

    def nstring(self) -> bytes | None:
        return None if self.take(b"NIL") else self.string()

    def astring(self) -> bytes:
        return self.string() if self.sees(b'"') or self.sees(b"{") else self.match(_ASTRING, "a string")[0]

    def pattern(self) -> bytes:
        return self.string() if self.sees(b'"') or self.sees(b"{") else self.match(_PATTERN, "a pattern")[0]

    def flag(self) -> str:
        return self.match(_FLAG, "a flag")[0].decode()

    def several(self, item: Callable[[], T]) -> list[T]:
        """One or more, with spaces between."""
        items = [item()]
        while self.more():
            items.append(item())
        return items

    def group(self, item: Callable[[], T], *, may_be_empty: bool = False) -> list[T]:
        """The same, in parentheses."""
        self.expect(b"(")
        items = [] if may_be_empty and self.sees(b")") else self.several(item)
        self.expect(b")")
        return items

    def sequence_set(self) -> SequenceSet:
        if self.take(b"$"):
            return None
        ranges = []
        for piece in self.match(_SET, "a set of numbers")[0].split(b","):
            found = _RANGE.fullmatch(piece)
            ends = (found[1], found[2] or found[1]) if found else ()
            if not ends or any(end != b"*" and int(end) >= STAR for end in ends):
                raise Bad("A set holds numbers from 1 to 4294967295, such as 1,3:5,9:*")
            first, last = (STAR if end == b"*" else int(end) for end in ends)
            ranges.append((first, last))
        return ranges

    def day(self) -> int:
        """A date, in days since 1970."""
        found = _DATE.fullmatch(self.astring())
        if not found:
            raise Bad("Write a date as 1-Feb-2026")
        return _day(found)

    def date_time(self) -> int:
        """A moment, in seconds since 1970."""
        found = _DATE_TIME.fullmatch(self.string())
        if found:
            zone = (int(found[8]) * 3600 + int(found[9]) * 60) * (-1 if found[7] == b"-" else 1)
            moment = _day(found) * 86400 + int(found[4]) * 3600 + int(found[5]) * 60 + int(found[6]) - zone
            if calendar.timegm((1, 1, 1, 0, 0, 0)) <= moment <= calendar.timegm((9999, 12, 31, 23, 59, 59)):
                return moment
        raise Bad('Write a time as "01-Feb-2026 13:00:00 +0100"')


def _day(found: re.Match[bytes]) -> int:
    try:
        return (date(int(found[3]), _MONTHS.index(found[2].title()) + 1, int(found[1])) - date(1970, 1, 1)).days
    except ValueError:
        raise Bad("There is no such date") from None


def format_date_time(moment: int) -> bytes:
    year, month, day, hour, minute, second = time.gmtime(moment)[:6]
    return b'"%02d-%b-%04d %02d:%02d:%02d +0000"' % (day, _MONTHS[month - 1], year, hour, minute, second)


def runs(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive numbers, in the order given."""
    found = []
    first = last = -2
    for number in numbers:
        if number != last + 1:
            found.append((first, last))
            first = number
        last = number
    return [*found, (first, last)][1:]


def format_ranges(ranges: Iterable[tuple[int, int]]) -> bytes:
    return b",".join([b"%d" % first if first == last else b"%d:%d" % (first, last) for first, last in ranges])


def format_set(numbers: Iterable[int]) -> bytes:
    return format_ranges(runs(numbers))
