"""Outside mail that waits for the owner, and the owner's two answers. Each door sees to it that the owner is asking."""

from __future__ import annotations

from gateway import clock
from gateway.errors import Conflict, NotFound
from gateway.mail import names
from gateway.post import contact_book, deliver, notices, progress
from gateway.store import accounts, entries, events, mailboxes, messages, outbox, relays
from gateway.store import contact_book as stored_contacts
from gateway.store.database import Database
from gateway.store.outbox import Item, Recipient

# The keyword on the sender's copy while it waits.
HELD = "held"


def hold(db: Database, item: Item, reason: str) -> None:
    item = outbox.save(db, item._replace(state=outbox.HELD, reason=reason))
    message, sender = progress.message_of(db, item), accounts.by_id(db, item.sender_id or 0)
    progress.ask_owner(db, item, "Held")
    if sender:
        _mark(db, item, entries.ADD)
        events.add(db, events.HELD, sender.name, message, mailboxes.SENT, entries.SENDER, {"reason": reason})
        if message.door == deliver.SMTP:  # The other doors say so in their answer, but mail programs show no 250.
            text = f"Your message waits for the owner's approval. {reason}\n\nDo not send it again.\n"
            notices.send(db, sender, f"Held: {item.subject}", text, answering=message)


def set_aside(db: Database, item_id: int, reason: str) -> None:
    """Take a queued item out of the queue, for the owner to decide on."""
    item = outbox.by_id(db, item_id)
    if not item or item.state != outbox.QUEUED:
        return
    sending = [one.address for one in outbox.recipients(db, item.id) if one.state == outbox.SENDING]
    reason += " while it was being sent." if sending else "."
    if (item := progress.settle(db, item._replace(reason=reason), unknown=sending)).state == outbox.QUEUED:
        hold(db, item, reason)


def get(db: Database, given: str) -> Item:
    """By its message's id, in any form that the doors take."""
    message = messages.find(db, given)
    if item := outbox.by_uuid(db, message.uuid if message else given.strip().lower()):
        return item
    raise NotFound(f"No message {given} is in the outbox. List it with: agent-mail outbox")


def approve(db: Database, given: str, add_contacts: bool = False) -> Item:
    """Let a held message go, or send again one of which it is unknown whether it went."""
    item = get(db, given)
    if item.state not in (outbox.HELD, outbox.UNKNOWN):
        raise Conflict(f"Message {item.uuid} is {item.state}, so there is nothing to approve.")
    relay = relays.by_id(db, item.relay) or next(iter(relays.every(db)), None)
    if relay is None:
        raise Conflict("No relay is linked to send it through. Link one: agent-mail relay add ADDRESS")
    waiting = _undecided(db, item)
    outbox.set_recipients(db, item.id, [Recipient(address, outbox.QUEUED, "") for address in waiting])
    for address in waiting if add_contacts else ():
        if not stored_contacts.has(db, address):
            contact_book.add(db, address, address, verified_from=f"The owner approved message {item.uuid}")
    _mark(db, item, entries.REMOVE)
    now = clock.now()
    return outbox.save(db, item._replace(state=outbox.QUEUED, reason="", relay=relay.id, queued=now, due=now))


def reject(db: Database, given: str, note: str = "") -> Item:
    """Send no more of a message that is held, queued or unknown. Its sender is told."""
    item = get(db, given)
    if item.state in (outbox.SENT, outbox.FAILED):
        raise Conflict(f"Message {item.uuid} is {item.state}, so there is nothing to reject.")
    if item.doubt_since is not None:
        raise Conflict(f"Message {item.uuid} is with the provider at this moment. Look at the outbox again shortly.")
    why = "It may have gone, and the owner will not send it again" if item.state == outbox.UNKNOWN else ""
    reason = " ".join(f"{why or 'Rejected by the owner'}. {note[:1000]}".split())
    _mark(db, item, entries.REMOVE)
    return progress.settle(db, item, refused=dict.fromkeys(_undecided(db, item), reason))


def public(db: Database, item: Item) -> dict[str, object]:
    return {
        "id": item.uuid,
        "state": item.state,
        "sender": names.address(item.sender),
        "recipients": [recipient.address for recipient in outbox.recipients(db, item.id)],
        "subject": item.subject,
        "reason": item.reason or None,
        "created": clock.iso(item.created),
    }


def _undecided(db: Database, item: Item) -> list[str]:
    return [one.address for one in outbox.recipients(db, item.id) if one.state in (outbox.QUEUED, outbox.UNKNOWN)]


def _mark(db: Database, item: Item, mode: str) -> None:
    for entry in entries.of_message(db, item.message or 0, item.sender_id or 0):
        if entry.role == entries.SENDER:
            entries.change(db, entry.mailbox_id, [entry.uid], mode, keywords=[HELD])
