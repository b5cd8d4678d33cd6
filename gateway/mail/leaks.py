"""Finds secrets in a message, in every form in which its reader could get at them. What is found is never repeated.

This guards against an agent's mistake, or its being talked into one. An agent that sets out to disguise a secret can.
"""

import binascii
import io
import re
from collections.abc import Iterable, Iterator
from typing import IO

from gateway.mail import headers, mime, secretforms, text

_MAX_UNPACKED = 100 << 20
_MAX_NESTING = 5
_MAX_MEMBERS = 5000
_MAX_FINDINGS = 5
_IS_TEXT = bytes(ord("t" if 32 <= byte < 127 or byte in b"\t\r\n" else " ") for byte in range(256))
_SHORTEST_SECRET = b"t" * 12


class _Unreadable(Exception):
    pass


def find(raw: bytes) -> list[str]:
    """Phrases such as "an AWS access key in the subject". What cannot be looked into counts as a finding."""
    found: dict[str, None] = {}
    unpacker = _Unpacker()
    for place, part in _places(raw):
        try:
            for data in [part] if isinstance(part, bytes) else unpacker.readings(part, 0):
                for kind in secretforms.kinds_in(_strings(data)):
                    found.setdefault(f"{kind} in {place}")
        except _Unreadable:
            found.setdefault(f"something that cannot be checked in {place}")
    return list(found)[:_MAX_FINDINGS]


def in_subject(findings: Iterable[str]) -> bool:
    return any(finding.endswith("in the subject") for finding in findings)


def _places(raw: bytes) -> Iterator[tuple[str, bytes | mime.Part]]:
    root = mime.scan(raw)
    yield "the subject", "\n".join(map(headers.decode, root.headers.all(b"subject"))).encode()
    yield "the header", _header_text(headers.without(root.header, b"subject"))
    attached = {id(attachment.part): attachment.number for attachment in text.attachments(root)}
    pending = [root]
    while pending:
        part = pending.pop()
        # By number, as a file's name may be the secret.
        place = f"attachment {attached[id(part)]}" if id(part) in attached else "the body"
        if part is not root:
            yield place, _header_text(part.header)
        if part.is_multipart and part.children:
            yield place, _around_children(part)
            pending.extend(reversed(part.children))
        else:
            yield place, part


def _header_text(block: bytes) -> bytes:
    return headers.decode(re.sub(rb"\r\n(?=[ \t])", b"", block)).encode()


def _around_children(part: mime.Part) -> bytes:
    return part.raw[part.body_start : part.children[0].start] + part.raw[part.children[-1].end : part.end]


class _Unpacker:
    """Holds the allowance of one message, so that a small archive cannot cost much."""

    def __init__(self) -> None:
        self._bytes_left, self._members_left = _MAX_UNPACKED, _MAX_MEMBERS

    def readings(self, part: mime.Part, depth: int) -> Iterator[bytes]:
        declared = (part.headers.get(b"content-type") or b"").lower()
        too_complex = part.content_type == mime.OPAQUE and declared.startswith((b"multipart/", b"message/"))
        if too_complex or depth > _MAX_NESTING:
            raise _Unreadable
        data = _uudecoded(part.body) if "uue" in part.encoding else part.decoded()
        yield part.filename.encode()
        if part.content_type in mime.MESSAGE_TYPES or part.filename.lower().endswith(".eml"):
            for _, inner in _places(re.sub(rb"\r?\n", b"\r\n", data)):
                yield from [inner] if isinstance(inner, bytes) else self.readings(inner, depth + 1)
            return
        yield from self._contents(data, depth)
        # In its own charset, with wrapped lines joined, and without tags that may stand inside a key.
        if part.content_type.startswith("text/") and (shown := text.part_text(part).encode()) != data.replace(
            b"\r", b""
        ):
            yield shown

    def _contents(self, data: bytes, depth: int) -> Iterator[bytes]:
        yield data
        if b"\0" in data[:200] and data[:200].count(b"\0") * 3 > len(data[:200]):  # UTF-16 or UTF-32
            yield data.replace(b"\0", b"")
        if data.startswith(b"<?xml"):  # An office document, whose words may be split between elements.
            yield re.sub(rb"<[^<>]*+>", b"", re.sub(rb"</(?:w:p|a:p|si|text:p)>", b"\n", data))
        for member in self._members(data):
            if depth >= _MAX_NESTING:
                raise _Unreadable
            yield from self._contents(member, depth + 1)

    def _members(self, data: bytes) -> Iterator[bytes]:
        try:
            if data.startswith(b"PK\3\4"):
                import zipfile

                with zipfile.ZipFile(io.BytesIO(data)) as archive:
                    for entry in archive.infolist():
                        yield self._read(archive.open(entry))
            elif data.startswith(b"\x1f\x8b\x08"):
                import gzip

                yield self._read(gzip.GzipFile(fileobj=io.BytesIO(data)))
            elif data.startswith(b"\xfd7zXZ\0"):
                import lzma

                yield self._read(lzma.LZMAFile(io.BytesIO(data)))  # noqa: SIM115  _read closes it.
            elif data.startswith(b"BZh") and data[4:10] == b"1AY&SY":
                import bz2

                yield self._read(bz2.BZ2File(io.BytesIO(data)))
        except Exception as error:  # Damaged or encrypted. Each library has errors of its own for that.
            raise _Unreadable from error

    def _read(self, stream: io.BufferedIOBase | IO[bytes]) -> bytes:
        with stream:
            data = stream.read(self._bytes_left + 1)
        self._bytes_left -= len(data)
        self._members_left -= 1
        if self._bytes_left < 0 or self._members_left < 0:
            self._bytes_left = 0
            raise _Unreadable
        return data


def _uudecoded(body: bytes) -> bytes:
    try:
        lines = (line for line in body.splitlines() if line and not line.startswith((b"begin ", b"end")))
        return b"".join(map(binascii.a2b_uu, lines))
    except binascii.Error as error:
        raise _Unreadable from error


def _strings(data: bytes) -> bytes:
    """Only the runs of text, which in a picture or an archive are a ten-thousandth of it."""
    if data.isascii():
        return data
    marks, runs, end = data.translate(_IS_TEXT) + b" ", [], 0
    while (start := marks.find(_SHORTEST_SECRET, end)) >= 0:
        end = marks.find(b" ", start)
        runs.append(data[start:end])
    return b"\n".join(runs)
