"""What a FETCH asks for (RFC 3501 §6.4.5, RFC 3516 §4.2, RFC 7162 §3.1.4 and §3.2.6). No I/O."""

from dataclasses import dataclass
from typing import TypeVar

from gateway.imap.errors import Bad
from gateway.imap.sections import Section
from gateway.imap.syntax import Parser

Data = TypeVar("Data", bytes, memoryview)

MAX_ITEMS = 200

_FAST = ("FLAGS", "INTERNALDATE", "RFC822.SIZE")
_MACROS = {"FAST": _FAST, "ALL": (*_FAST, "ENVELOPE"), "FULL": (*_FAST, "ENVELOPE", "BODY")}
_PLAIN = ("UID", "MODSEQ", *_FAST, "ENVELOPE", "BODYSTRUCTURE", "BODY")
_WITH_SECTION = ("BODY", "BODY.PEEK", "BINARY", "BINARY.PEEK", "BINARY.SIZE")
_OLD_NAMES = {"RFC822": Section(), "RFC822.HEADER": Section(text="HEADER"), "RFC822.TEXT": Section(text="TEXT")}
_NAMES = dict.fromkeys((*_PLAIN, *_WITH_SECTION, *_OLD_NAMES, *_MACROS))


@dataclass(frozen=True)
class Item:
    name: str  # As the reply gives it, so without .PEEK.
    section: Section | None = None
    partial: tuple[int, int] | None = None  # Offset and length.

    @property
    def is_whole_message(self) -> bool:
        return self.section == Section() and not self.name.startswith("BINARY")

    def cut(self, value: Data) -> Data:
        return value[self.partial[0] : self.partial[0] + self.partial[1]] if self.partial else value

    def label(self) -> bytes:
        if self.section is None or self.name in _OLD_NAMES:
            return self.name.encode()
        return self.name.encode() + self.section.label() + (b"<%d>" % self.partial[0] if self.partial else b"")


@dataclass
class Request:
    items: list[Item]
    marks_seen: bool = False
    changed_since: int | None = None
    vanished: bool = False

    @classmethod
    def parse(cls, parser: Parser) -> "Request":
        request = cls([])
        if parser.sees(b"("):
            parser.group(lambda: request._item(parser))
        else:
            request._item(parser)
        if parser.more():
            parser.group(lambda: request._modifier(parser))
        return request

    def add(self, item: Item) -> None:
        if item not in self.items:
            self.items.append(item)
        if len(self.items) > MAX_ITEMS:
            raise Bad(f"One FETCH may ask for at most {MAX_ITEMS} items")

    def _item(self, parser: Parser) -> None:
        name = parser.choice(_NAMES)
        if name in _OLD_NAMES:
            self.add(Item(name, _OLD_NAMES[name]))
            self.marks_seen |= name != "RFC822.HEADER"
        elif name in _WITH_SECTION and (name != "BODY" or parser.sees(b"[")):
            section, partial = Section.parse(parser), None
            if name.startswith("BINARY") and section.text:
                raise Bad("BINARY takes part numbers only")
            if name != "BINARY.SIZE" and parser.take(b"<"):
                offset = parser.number()
                parser.expect(b".")
                partial = (offset, parser.number(least=1))
                parser.expect(b">")
            self.add(Item(name.removesuffix(".PEEK"), section, partial))
            self.marks_seen |= "." not in name
        else:
            for plain in _MACROS.get(name, (name,)):
                self.add(Item(plain))

    def _modifier(self, parser: Parser) -> None:
        if parser.choice(("CHANGEDSINCE", "VANISHED")) == "VANISHED":
            self.vanished = True
        else:
            self.changed_since = parser.space().number()  # The grammar forbids 0, but iOS 16 Mail sends it.
