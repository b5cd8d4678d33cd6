"""Search criteria (RFC 3501 §6.4.4, RFC 7162 §3.1.5), parsed into a tree. No I/O."""

from dataclasses import dataclass, field

from gateway.imap.errors import Bad, No
from gateway.imap.syntax import Parser, SequenceSet
from gateway.mail.headers import to_text
from gateway.mail.searchable import fold

MAX_KEYS = 2000

_FOREVER = 2**63
_FLAGS = {name.upper(): f"\\{name}" for name in ("Answered", "Deleted", "Draft", "Flagged", "Seen")}
_FIELDS = ("FROM", "TO", "CC", "BCC", "SUBJECT")
_DAYS = ("BEFORE", "ON", "SINCE", "SENTBEFORE", "SENTON", "SENTSINCE")


@dataclass
class Every:
    keys: list["Key"]


@dataclass
class Either:
    keys: list["Key"]


@dataclass
class Not:
    key: "Key"


@dataclass(eq=False)
class InSet:
    numbers: SequenceSet
    by_uid: bool


@dataclass
class Flagged:
    flag: str


@dataclass
class Recent:
    pass


@dataclass
class Between:
    """least <= quantity < limit, where the quantity is "size", "modseq", "received" or "sent_day"."""

    quantity: str
    least: int = -_FOREVER
    limit: int = _FOREVER


@dataclass(frozen=True)
class Contains:
    text: str  # Folded.
    place: str  # "body", "text" or "field".
    name: bytes = b""  # The field's, in lower case.


Key = Every | Either | Not | InSet | Flagged | Recent | Between | Contains


@dataclass
class Criteria:
    root: Every = field(default_factory=lambda: Every([]))
    keys: int = 0
    texts: int = 0
    names_modseq: bool = False
    names_sequence_numbers: bool = False


def parse(parser: Parser, charset: bytes, max_depth: int) -> Criteria:
    reader = _Reader(parser, _known(charset), max_depth)
    reader.criteria.root = Every(parser.several(lambda: reader.key(1)))
    return reader.criteria


def _known(charset: bytes) -> str:
    name = charset.decode(errors="replace").lower()
    try:
        b"a".decode(name, "replace")
    except (LookupError, ValueError):
        raise No("[BADCHARSET (UTF-8 US-ASCII)] That charset is not known") from None
    return name


class _Reader:
    def __init__(self, parser: Parser, charset: str, max_depth: int) -> None:
        self._parser = parser
        self._charset = charset
        self._max_depth = max_depth
        self.criteria = Criteria()

    def key(self, depth: int) -> Key:
        parser = self._parser
        if depth > self._max_depth:
            raise Bad(f"[LIMIT] A search may be nested at most {self._max_depth} levels deep")
        self.criteria.keys += 1
        if self.criteria.keys > MAX_KEYS:
            raise Bad(f"[LIMIT] A search may have at most {MAX_KEYS} keys")
        if parser.sees(b"("):
            return Every(parser.group(lambda: self.key(depth + 1)))
        if parser.sees_set():
            numbers = parser.sequence_set()
            self.criteria.names_sequence_numbers |= numbers is not None
            return InSet(numbers, by_uid=False)
        name = parser.word("a search key")
        if name == "NOT":
            parser.space()
            return Not(self.key(depth + 1))
        if name == "OR":
            return self._either(depth)
        return self._simple(name)

    def _either(self, depth: int) -> Either:
        # Clients write "any of these 500" as a chain of ORs. It is one level here, whichever way it leans.
        keys: list[Key] = []
        due = 2
        while len(keys) < due:
            if self._parser.space().take(b"OR"):
                due += 1
            else:
                keys.append(self.key(depth + 1))
        return Either(keys)

    def _simple(self, name: str) -> Key:
        parser = self._parser
        if name in _FLAGS:
            return Flagged(_FLAGS[name])
        if name.startswith("UN") and (name[2:] in _FLAGS or name == "UNKEYWORD"):
            return Not(self._simple(name[2:]))
        if name in _FIELDS:
            return Contains(self._text(), "field", name.lower().encode())
        if name in _DAYS:
            return self._days(name)
        match name:
            case "ALL":
                return Every([])
            case "RECENT":
                return Recent()
            case "OLD":
                return Not(Recent())
            case "NEW":
                return Every([Recent(), Not(Flagged("\\Seen"))])
            case "KEYWORD":
                return Flagged(parser.space().atom().decode(errors="replace"))
            case "UID":
                return InSet(parser.space().sequence_set(), by_uid=True)
            case "LARGER":
                return Between("size", least=parser.space().number() + 1)
            case "SMALLER":
                return Between("size", limit=parser.space().number())
            case "BODY" | "TEXT":
                return Contains(self._text(), name.lower())
            case "HEADER":
                header = parser.space().astring().lower()
                return Contains(self._text(), "field", header)
            case "MODSEQ":
                return self._modseq()
        raise Bad(f"{name[:40]} is not a search key")

    def _text(self) -> str:
        self.criteria.texts += 1
        return fold(to_text(self._parser.space().astring(), self._charset))

    def _days(self, name: str) -> Between:
        day = self._parser.space().day()
        quantity, unit = ("sent_day", 1) if name.startswith("SENT") else ("received", 86400)
        if name.endswith("BEFORE"):
            return Between(quantity, limit=day * unit)
        return Between(quantity, day * unit, (day + 1) * unit if name.endswith("ON") else _FOREVER)

    def _modseq(self) -> Between:
        parser = self._parser.space()
        if parser.sees(b'"'):  # A message has one MODSEQ for all its flags, so which is meant does not matter.
            parser.string()
            parser.space().choice(("PRIV", "SHARED", "ALL"))
            parser.space()
        self.criteria.names_modseq = True
        return Between("modseq", least=parser.number())
