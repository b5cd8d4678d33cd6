"""Mail for every agent but its sender, including identities that the command creates later."""

from __future__ import annotations

from gateway.errors import Invalid, Refused
from gateway.post import compose, deliver, filing, letters, lists, pausing, policies, quarantine, trust
from gateway.post.compose import Outgoing
from gateway.post.send import Sent
from gateway.store import accounts, broadcasts, entries, events, mailboxes
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.messages import Message

GROUP = "all-agents"


def send(db: Database, sender: Account, out: Outgoing, door: str) -> Sent:
    """An agent whose contact policy bars the sender, or whom the sender's lists bar, is passed over."""
    if door != deliver.COMMAND and sender.kind != accounts.OWNER:
        raise Refused("Only the command line and the owner broadcast. Name the recipients.")
    if out.to or out.cc or out.bcc:
        raise Invalid("A broadcast goes to every agent and to nobody else. Send the others a message of their own.")
    pausing.check_sender(db, sender)
    meta = {**(out.meta or {}), "broadcast": True}
    letter = letters.for_sending(db.home, compose.written(db.home, sender, out, GROUP))
    level = trust.lowest(trust.of_account(sender), out.ceiling, deliver.trust_behind(db, letter.encloses))
    message = deliver.record(db, letter, level, door, sender, thread_id=out.thread_id, meta=meta)
    reached = [account for account in accounts.every(db) if reaches(db, sender, account)]
    for account in reached:
        _give(db, message, account)
    filing.file_sent(db, sender, message, letter, (), compose.keywords(out.labels))
    events.add(db, events.SENT, sender.name, message, mailboxes.SENT, entries.SENDER)
    broadcasts.add(db, message)
    return Sent(message, reached, [], "")


def catch_up(db: Database, account: Account) -> None:
    """Give an identity that the command has just created the broadcasts that it missed."""
    for message in broadcasts.kept(db):
        sender = accounts.by_name(db, message.sender or "")
        if sender and reaches(db, sender, account):
            _give(db, message, account)


def reaches(db: Database, sender: Account, account: Account) -> bool:
    if account.kind != accounts.AGENT or account.id == sender.id:
        return False
    return policies.allows(db, sender, account) and not lists.against_sending(db, sender, account.address)


def _give(db: Database, message: Message, account: Account) -> None:
    if not quarantine.if_blocked(db, message, account, entries.TO):
        deliver.deliver(db, message, account)
