"""A paused inbox neither sends nor hears, through any door. Its mail waits in Quarantine: none is dropped."""

from gateway.errors import Refused
from gateway.store import inboxes
from gateway.store.accounts import Account
from gateway.store.database import Database


class Paused(Refused):
    """The sending inbox is paused."""


def check_sender(db: Database, sender: Account) -> None:
    if inboxes.is_paused(db, sender.id):
        raise Paused(f"{sender.address} is paused. The owner can set its status to active through the HTTP API.")


def objection(db: Database, recipient: Account) -> str:
    """Why this account takes no mail now, or ""."""
    return "The inbox was paused" if inboxes.is_paused(db, recipient.id) else ""
