"""Delivery reports (RFC 3464): whether a message is one, and who did not get the mail that it is about."""

import re

from gateway.lean import NamedTuple
from gateway.mail import addresslist, mime
from gateway.mail.headers import Headers


class Undelivered(NamedTuple):
    address: str  # "" where the report does not say.
    status: str
    diagnostic: str


def is_structured(headers: Headers) -> bool:
    kind = (headers.get(b"content-type") or b"").lower()
    return kind.startswith(b"multipart/report") and b"delivery-status" in kind


def is_report(headers: Headers) -> bool:
    """An out-of-office answer has a null return path too, but it comes from a person."""
    if is_structured(headers):
        return True
    return headers.get(b"return-path") in (b"<>", b"<MAILER-DAEMON>") and any(
        address.partition("@")[0] in ("mailer-daemon", "postmaster")
        for _, address in addresslist.addresses(headers, b"from")
    )


def undelivered(raw: bytes) -> list[Undelivered]:
    """Empty for a report of a delay or a success."""
    root = mime.scan(raw)
    for part in root.children:
        if part.content_type in ("message/delivery-status", "message/global-delivery-status"):
            blocks = map(Headers, part.decoded().split(b"\r\n\r\n"))
            return [_undelivered(block) for block in blocks if block.text(b"action").lower().startswith("failed")]
    if named := addresslist.addresses(root.headers, b"x-failed-recipients"):
        return [Undelivered(address, "", "") for _, address in named]
    return [] if re.search(r"(?i)delay|warning", root.headers.text(b"subject")) else [Undelivered("", "", "")]


def _undelivered(block: Headers) -> Undelivered:
    def value(name: bytes) -> str:
        kind, separator, rest = block.text(name).partition(";")
        return " ".join((rest if separator else kind).split())

    address = value(b"original-recipient") or value(b"final-recipient")
    return Undelivered(address.strip("<>").lower(), value(b"status"), value(b"diagnostic-code"))


def about(enclosed: Headers) -> list[bytes]:
    """The fields in which an enclosed or sent header gives its own Message-ID, the provider's first."""
    return enclosed.all(b"message-id") + enclosed.all(b"x-microsoft-original-message-id")
