"""Mail for every agent but its sender, including identities that the command creates later."""

from __future__ import annotations

from gateway.errors import Invalid, Refused
from gateway.post import compose, deliver, filing, letters, policies, trust
from gateway.post.compose import Outgoing
from gateway.post.send import Sent
from gateway.store import accounts, broadcasts, entries, events, mailboxes
from gateway.store.accounts import Account
from gateway.store.database import Database

GROUP = "all-agents"


def send(db: Database, sender: Account, out: Outgoing, door: str) -> Sent:
    """An agent whose contact policy bars the sender is passed over."""
    if door != deliver.COMMAND and sender.kind != accounts.OWNER:
        raise Refused("Only the command line and the owner broadcast. Name the recipients.")
    if out.to or out.cc or out.bcc:
        raise Invalid("A broadcast goes to every agent and to nobody else. Send the others a message of their own.")
    meta = {**(out.meta or {}), "broadcast": True}
    letter = letters.for_sending(db.home, compose.written(db.home, sender, out, GROUP))
    level = trust.lowest(trust.of_account(sender), out.ceiling)
    message = deliver.record(db, letter, level, door, sender, thread_id=out.thread_id, meta=meta)
    reached = [account for account in accounts.every(db) if reaches(db, sender, account)]
    for account in reached:
        deliver.deliver(db, message, account)
    filing.file_sent(db, sender, message, letter, (), compose.keywords(out.labels))
    events.add(db, events.SENT, sender.name, message, mailboxes.SENT, entries.SENDER)
    broadcasts.add(db, message)
    return Sent(message, reached, [], "")


def catch_up(db: Database, account: Account) -> None:
    """Give an identity that the command has just created the broadcasts that it missed."""
    for message in broadcasts.kept(db):
        sender = accounts.by_name(db, message.sender or "")
        if sender and reaches(db, sender, account):
            deliver.deliver(db, message, account)


def reaches(db: Database, sender: Account, account: Account) -> bool:
    return account.kind == accounts.AGENT and account.id != sender.id and policies.allows(db, sender, account)
