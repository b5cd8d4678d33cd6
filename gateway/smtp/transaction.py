"""One mail transaction, from MAIL to the end of the data, put into post's terms."""

import re

from gateway import clock, ids
from gateway.errors import SignInNeeded
from gateway.mail import names
from gateway.post import deliver, routing, send, trusting
from gateway.post.access import Peer
from gateway.post.office import Office
from gateway.store import accounts
from gateway.store.accounts import Account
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
        if not self._credential and not self._peer.trusted:
            raise SignInNeeded("Sign in first. Mail without sign-in is taken only from server.trusted_networks.")
        if self._trusting and not self._credential:
            trusting.claimed_name(self._reverse_path)
        elif self._reverse_path:
            routing.check_claim(self._office.store.db, self._sender, self._reverse_path)

    async def add_recipient(self, address: str) -> None:
        db = self._office.store.db
        send.check_recipient_count(self._office.home, len(self.recipients) + 1)
        if self._trusting and (name := routing.name_for(db, address)):
            await self._test_account(name)
        routing.resolve(db, self._sender, address)
        self.recipients.append(address)

    async def finish(self, raw: bytes, helo: str, protocol: str) -> send.Sent:
        """Returns once the message is on disk."""
        uuid = ids.new_uuid()
        letter = await self._office.letter(raw, self._trace(helo, protocol, uuid), uuid)
        sender, vouched = self._sender, self._trusting and not self._credential
        if vouched and (
            name := trusting.claimed_name(letter.authors[0].address if letter.authors else self._reverse_path)
        ):
            sender = await self._test_account(name)
        return await self._office.send(send.Submission(letter, sender, self.recipients, deliver.SMTP, vouched=vouched))

    async def _test_account(self, name: str) -> Account:
        store = self._office.store
        return accounts.by_name(store.db, name) or await store.write(trusting.ensure_account, name)

    def _trace(self, helo: str, protocol: str, uuid: str) -> bytes:
        """With no `for` clause: all recipients share these bytes, and it could name a hidden one."""
        literal = f"IPv6:{self._peer.host}" if ":" in self._peer.host else self._peer.host
        return (
            f"Return-Path: <{_NOT_IN_HEADER.sub('_', self._reverse_path)}>\r\n"
            f"Received: from {_NOT_IN_HEADER.sub('_', helo[:255])} ([{literal}])\r\n"
            f"\tby {names.DOMAIN} (agent-mail) with {protocol} id {uuid};\r\n"
            f"\t{clock.header_date(clock.now())}\r\n"
        ).encode()
