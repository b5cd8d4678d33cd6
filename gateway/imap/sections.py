"""The sections of a message that FETCH can name (RFC 3501 §6.4.5, RFC 3516). No I/O."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import itemgetter

from gateway.imap.errors import Bad, No
from gateway.imap.syntax import Parser
from gateway.mail.mime import IDENTITY_ENCODINGS, Part
from gateway.mail.structure import split_fields, string

_PATH = re.compile(rb"(?:[1-9]\d{0,8}(?:\.[1-9]\d{0,8})*)?")
_FIELD_NAME = re.compile(rb"[!-9;-~]+")
_ENCODINGS = (*IDENTITY_ENCODINGS, "base64", "quoted-printable")
_TEXTS = ("HEADER", "HEADER.FIELDS", "HEADER.FIELDS.NOT", "TEXT")


@dataclass(frozen=True)
class Section:
    path: tuple[int, ...] = ()
    text: str = ""  # MIME, one of _TEXTS, or "" for the whole.
    fields: tuple[bytes, ...] = ()

    @classmethod
    def parse(cls, parser: Parser) -> "Section":
        parser.expect(b"[")
        path = tuple(int(number) for number in parser.match(_PATH, "a section")[0].split(b".") if number)
        text = ""
        if parser.take(b".") if path else not parser.sees(b"]"):
            text = parser.choice((*_TEXTS, "MIME") if path else _TEXTS)
        fields = parser.space().group(parser.astring) if text.startswith("HEADER.") else []
        if not all(map(_FIELD_NAME.fullmatch, fields)):
            raise Bad("A header field's name is printable ASCII, without spaces or colons")
        parser.expect(b"]")
        return cls(path, text, tuple(fields))

    def label(self) -> bytes:
        label = ".".join([*map(str, self.path), *filter(None, [self.text])]).encode()
        names = [name if re.fullmatch(rb"[\w.-]+", name) else string(name) for name in self.fields]
        return b"[%b (%b)]" % (label, b" ".join(names)) if names else b"[%b]" % label

    def of(self, root: Part, rev2: bool) -> bytes:
        """A section that the message lacks is empty: in a range, the others may have it."""
        part = self._part(root, rev2)
        if part is None:
            return b""
        if not self.text:
            return part.body if self.path else part.raw
        if self.text == "MIME":
            return part.header
        if self.path:
            if not _encloses(part, rev2):
                return b""
            part = part.children[0]
        if self.text == "TEXT":
            return part.body
        return FieldChooser(self).choose([split_fields(part.header)])[0] if self.fields else part.header

    def decoded(self, root: Part, rev2: bool) -> bytes:
        """The section as BINARY gives it: with the transfer encoding taken off each part in it."""
        self.check_decodable(root, rev2)
        part = self._part(root, rev2)
        if part is None:
            return b""
        return _decoded_body(part) if self.path else _decoded_header(part) + _decoded_body(part)

    def check_decodable(self, root: Part, rev2: bool) -> None:
        part = self._part(root, rev2)
        if part and any(not leaf.children and leaf.encoding not in _ENCODINGS for leaf in part.walk()):
            raise No("[UNKNOWN-CTE] A part has a transfer encoding that is not known: fetch it with BODY")

    def _part(self, root: Part, rev2: bool) -> Part | None:
        part, is_whole_message = root, True
        for number in self.path:
            if not is_whole_message and _encloses(part, rev2):
                part, is_whole_message = part.children[0], True
            if part.is_multipart and number <= len(part.children):
                part = part.children[number - 1]
            elif part.is_multipart or not is_whole_message or number != 1:
                return None
            is_whole_message = False
        return part


class FieldChooser(dict[bytes, Callable[[list[bytes]], Iterable[bytes]]]):
    """Picks a section's fields from headers cut up by split_fields().

    Mail from one source has its fields in one order, so the choice is worked out once for each list of names.
    """

    def __init__(self, section: Section) -> None:
        self._names = {name.lower() for name in section.fields}
        self._wanted = section.text == "HEADER.FIELDS"  # Else all but those named, so HEADER is all but none.

    def choose(self, headers: Iterable[bytes]) -> list[bytes]:
        join = b"".join
        return [join(self[(pieces := header.split(b"\0"))[0]](pieces)) for header in headers]

    def __missing__(self, names: bytes) -> Callable[[list[bytes]], Iterable[bytes]]:
        places = [at for at, name in enumerate(names.split(b":")[:-1], 1) if (name in self._names) == self._wanted]
        picker = self[names] = itemgetter(*places, -1) if places else itemgetter(slice(-1, None))
        return picker


def _encloses(part: Part, rev2: bool) -> bool:
    return part.is_message and (rev2 or part.content_type == "message/rfc822")


def _decoded_header(part: Part) -> bytes:
    return part.header if part.children or part.encoding in IDENTITY_ENCODINGS else part.header_with_encoding(b"binary")


def _decoded_body(part: Part) -> bytes:
    if not part.children:
        return part.decoded()
    pieces, position = [], part.body_start
    for child in part.children:
        pieces += [part.raw[position : child.start], _decoded_header(child), _decoded_body(child)]
        position = child.end
    return b"".join([*pieces, part.raw[position : part.end]])
