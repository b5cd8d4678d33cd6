"""One mail transaction, from MAIL to the end of the data, put into post's terms."""

import re
from functools import lru_cache

from gateway import clock, ids
from gateway.errors import SignInNeeded
from gateway.mail import names
from gateway.post import access, deliver, routing, send, trusting
from gateway.post.access import Peer
from gateway.post.office import Office
from gateway.store.credentials import Credential

_NOT_IN_HEADER = re.compile(r"[\x00-\x20\x7f<>()\ud800-\udfff]")


class Transaction:
    def __init__(self, office: Office, peer: Peer, credential: Credential | None, reverse_path: str) -> None:
        self._office = office
        self._peer = peer
        self._credential = credential
        self._reverse_path = reverse_path
        self._sender = credential.account if credential else None
        self._trusting = office.server.trust_loopback and peer.loopback
        self.recipients: list[str] = []
        self._check_sender()

    def _check_sender(self) -> None:
        if self._credential and not self._office.access.is_live(self._credential):
            raise SignInNeeded("Your credential is no longer valid. Connect and sign in again.")
        if not self._credential:
            access.check_anonymous(self._peer)
        if self._trusting and not self._credential:
            trusting.claimed_name(self._reverse_path)
        elif self._reverse_path:
            routing.check_claim(self._office.store.db, self._sender, self._reverse_path)

    def add_recipient(self, address: str) -> None:
        db = self._office.store.db
        send.check_recipient_count(self._office.home, len(self.recipients) + 1)
        if not (self._trusting and trusting.would_create(db, address)):
            routing.resolve(db, self._sender, address)
        self.recipients.append(address)

    async def finish(self, raw: bytes, helo: str, protocol: str) -> send.Sent:
        """Returns once the message is on disk."""
        office, uuid = self._office, ids.new_uuid()
        letter = await office.letter(raw, self._trace(helo, protocol, uuid), uuid)
        submission = send.Submission(letter, self._sender, self.recipients, deliver.SMTP)
        if self._trusting:
            submission = await trusting.believed(office.store, submission, self._reverse_path)
        return await office.send(submission)

    def _trace(self, helo: str, protocol: str, uuid: str) -> bytes:
        """With no `for` clause: all recipients share these bytes, and it could name a hidden one."""
        origin = _origin(self._reverse_path, helo[:255], self._peer.host)
        date = clock.header_date(clock.now())
        return f"{origin}\tby {names.DOMAIN} (agent-mail) with {protocol} id {uuid};\r\n\t{date}\r\n".encode()


@lru_cache(256)
def _origin(reverse_path: str, helo: str, host: str) -> str:
    reverse_path, helo = _NOT_IN_HEADER.sub("_", reverse_path), _NOT_IN_HEADER.sub("_", helo)
    return f"Return-Path: <{reverse_path}>\r\nReceived: from {helo} ([{'IPv6:' * (':' in host)}{host}])\r\n"
