"""Outbox items as the relay sees them, and its outcomes put into post's terms."""

from collections.abc import Mapping

from gateway.mail import headers, names, outward, plus, reports
from gateway.mail.headers import Headers
from gateway.post import inbound, progress
from gateway.store import accounts, header_ids, messages, outbox
from gateway.store.database import Database
from gateway.store.relays import Relay
from relay.office import Outcome, Parcel, Sighting


def build(db: Database, relay: Relay, item_id: int) -> Parcel | None:
    """None if the item has left the queue meanwhile."""
    item = outbox.by_id(db, item_id)
    if not item or item.state != outbox.QUEUED:
        return None
    message, sender = progress.message_of(db, item), accounts.by_id(db, item.sender_id or 0)
    shown_as = (sender.display_name if sender else "") or names.identity(item.sender)
    data = outward.rewrite(
        messages.raw(db, message), relay.address, item.sender, shown_as, item.header_id, lambda id: _known_as(db, id)
    )
    recipients = outbox.recipients(db, item.id)
    waiting, doubtful = ([one.address for one in recipients if one.state == s] for s in (outbox.QUEUED, outbox.SENDING))
    shown = {plus.canonical(address) for address in (*message.to, *message.cc)}
    hidden = frozenset(address for address in waiting if plus.canonical(address) not in shown)
    doubt_since = None if item.doubt_since is None else item.doubt_since / 1e6
    return Parcel(item.id, data, waiting, hidden, item.queued / 1e6, item.failures, doubt_since, doubtful)


def settle(db: Database, item_id: int, outcome: Outcome) -> None:
    item = outbox.by_id(db, item_id)
    if not item or item.message is None:  # The owner withdrew it meanwhile.
        return
    if item.state == outbox.QUEUED:
        failed = bool(outcome.reason) and not (outcome.waiting or outcome.in_doubt)
        # With no time given it keeps its place, so that the parts of a split message go together.
        due = int(outcome.retry_at * 1e6) or item.due
        item = item._replace(reason=outcome.reason, due=due, failures=item.failures + failed)
    progress.settle(
        db,
        item,
        accepted=outcome.accepted,
        refused=outcome.refused,
        unknown=outcome.unknown,
        provider_id=outcome.message_id,
        in_doubt=outcome.in_doubt,
    )


def sight(db: Database, parcel: Parcel, sent: Mapping[int, bytes]) -> Sighting:
    item = outbox.by_id(db, parcel.id)
    assert item is not None
    known = outbox.header_ids(db, item.id)
    subject = _subject(Headers(parcel.data[: headers.body_start(parcel.data)]))
    copies, lookalike = [], False
    for fields in (Headers(block) for _, block in sorted(sent.items())):
        ids = [header_id for value in reports.about(fields) for header_id in headers.message_ids(value)]
        if set(ids) & set(known):
            copies.append(ids[0])
        # Under a new Message-ID, with no word of the old one, it would look like the owner's own mail.
        elif _subject(fields) == subject and not inbound.own_item(db, fields):
            lookalike = True
    if len(copies) > item.submissions:
        return Sighting(found=copies[-1])
    # Gmail files one copy however often a message is sent, so after an earlier part of it the count proves nothing.
    return Sighting(absent=not (lookalike or item.submissions))


def _subject(fields: Headers) -> list[str]:
    return fields.text(b"subject").split()


def _known_as(db: Database, header_id: str) -> str:
    """The id that the recipients of one of our messages saw on it."""
    known = header_ids.look_up(db, header_id)
    item = outbox.by_uuid(db, known.uuid) if known and known.uuid else None
    if not item:
        return header_id
    ids = outbox.header_ids(db, item.id)
    return header_id if header_id in ids[1:] else ids[:2][-1]
