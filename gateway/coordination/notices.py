"""Mail that the gateway writes for an agent: a contact request, its answer, a forced release."""

from __future__ import annotations

from gateway.post import compose, deliver, letters, quarantine, trust
from gateway.store import entries
from gateway.store.accounts import Account
from gateway.store.database import Database


def send(db: Database, sender: Account, recipient: Account, subject: str, text: str) -> None:
    """It passes every contact policy, so the words must be ours, with little of the sender's in them."""
    out = compose.Outgoing(to=[recipient.address], subject=subject, text=text)
    letter = letters.for_sending(db.home, compose.written(db.home, sender, out))
    message = deliver.record(db, letter, trust.of_account(sender), deliver.GATEWAY, sender)
    if not quarantine.if_blocked(db, message, recipient, entries.TO):
        deliver.deliver(db, message, recipient)
