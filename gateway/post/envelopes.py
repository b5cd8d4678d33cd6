"""An event as AgentMail's envelope, for webhooks and the WebSocket alike."""

from gateway import clock
from gateway.mail import names
from gateway.post import letters, reading, shapes
from gateway.post.shapes import Json
from gateway.store import accounts, events, listing, mailboxes, messages, threads
from gateway.store.database import Database
from gateway.store.events import Event
from gateway.store.listing import Filter, Item

SPAM, UNAUTHENTICATED = "message.received.spam", "message.received.unauthenticated"
# What a subscriber gets unless it names the types.
USUAL = (events.RECEIVED, events.SENT, events.BOUNCED)
# The types that AgentMail's SDK knows, with the key of each one's payload. It misreads any other.
PAYLOADS = {
    events.RECEIVED: "message",
    SPAM: "message",
    UNAUTHENTICATED: "message",
    events.SENT: "send",
    events.BOUNCED: "bounce",
}


def event_type(event: Event) -> str:
    if event.type != events.RECEIVED:
        return event.type
    if event.folder == mailboxes.JUNK:
        return SPAM
    return UNAUTHENTICATED if shapes.UNAUTHENTICATED in event.detail.get("labels", ()) else event.type


def envelope(db: Database, event: Event) -> Json:
    """It shows the mail as it is now. For received mail that has since been deleted it has no payload."""
    shown: Json = {"type": "event", "event_type": event_type(event), "event_id": f"{event.uuid}-{event.id}"}
    if event.type == events.RECEIVED:
        return shown | _received(db, event)
    if event.type == events.SENT:
        item = _copy(db, event)
        everyone = [*item.message.to, *item.message.cc, *item.entry.bcc.splitlines()] if item else []
        shown["send"] = _ids(db, event, event.uuid) | {"recipients": event.detail.get("recipients", everyone)}
    elif event.type == events.BOUNCED:
        failed = {"type": "Permanent", "sub_type": "General", "recipients": event.detail.get("recipients", [])}
        shown["bounce"] = _ids(db, event, event.detail.get("original", event.uuid)) | failed
    else:
        shown[event.type.rpartition(".")[2]] = _ids(db, event, event.uuid) | event.detail
    return shown


def _received(db: Database, event: Event) -> Json:
    if not (item := _copy(db, event)):
        return {}
    wanted = shapes.showing(Filter([item.account_id], thread_id=event.thread_id), shapes.labels_of(item))
    if not (thread := threads.one(db, wanted)):  # A mail client has made a draft of it.
        return {}
    return {"message": shapes.message(db, item), "thread": shapes.thread_item(db, thread, wanted)}


def _copy(db: Database, event: Event) -> Item | None:
    """Of mail to oneself there are two: take the one that the event tells of."""
    account, message = accounts.by_name(db, event.account), messages.by_uuid(db, event.uuid)
    found = listing.copies(db, message.id, account.id) if account and message else []
    return min(found, key=lambda item: item.entry.role != event.role, default=None)


def _ids(db: Database, event: Event, uuid: str) -> Json:
    message = messages.by_uuid(db, uuid)
    return {
        "inbox_id": names.address(event.account),
        "thread_id": message.thread_id if message else event.thread_id,
        "message_id": reading.public_id(db, message) if message else letters.header_id_for(uuid),
        "timestamp": clock.iso(event.time),
    }
