"""Drafts. Each is a message in Drafts, so a mail client sees ours and we can send a mail client's."""

from __future__ import annotations

from gateway import clock
from gateway.errors import Conflict, Invalid, NotFound
from gateway.home import Home
from gateway.lean import NamedTuple
from gateway.mail import addresslist, headers, text
from gateway.mail.headers import Headers
from gateway.post import compose, deliver, letters, reading, routing, trust
from gateway.post import send as sending
from gateway.post.compose import Outgoing
from gateway.post.letters import Letter
from gateway.post.send import Sent, Submission
from gateway.store import accounts, drafts, entries, labels, listing, mailboxes, messages
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.drafts import Draft
from gateway.store.listing import Filter, Page

# The message gets its own when it is sent. The others are mail clients' notes to themselves.
_DRAFT_FIELDS = (b"date", b"message-id", b"fcc", b"x-identity-key", b"x-account-key", b"x-mozilla-draft-info")


class Prepared(NamedTuple):
    account: Account
    letter: Letter
    out: Outgoing


def prepare(home: Home, account: Account, out: Outgoing) -> Prepared:
    """The slow part of saving, which precedes the transaction. Bcc stays in the bytes: only this account has them."""
    date = b"Date: %s\r\n" % clock.header_date(clock.now()).encode()
    return Prepared(account, letters.as_written(home, date + compose.written(home, account, out)), out)


def save(
    db: Database, prepared: Prepared, door: str, send_at: int | None = None, replaces: Draft | None = None
) -> Draft:
    account, letter, out = prepared
    if send_at is not None:
        _check_recipients(db, account, out)
    if replaces:
        delete(db, replaces)
    level = trust.lowest(trust.of_account(account), out.ceiling)
    message = deliver.record(db, letter, level, door, account, thread_id=out.thread_id, meta=out.meta)
    folder = mailboxes.standard(db, account.id, mailboxes.DRAFTS)
    flags, words = entries.SEEN | entries.DRAFT, compose.keywords(out.labels)
    entries.add(db, folder, message.id, message.size, entries.FILED, flags=flags, keywords=words)
    (item,) = listing.copies(db, message.id, account.id)
    draft_id, created = (replaces.id, replaces.created) if replaces else (message.uuid, message.created)
    draft = Draft(
        draft_id,
        item,
        send_at,
        None,
        created,
        {"thread_id": out.thread_id, "meta": out.meta, "headers": dict(out.headers or {})},
    )
    drafts.put(db, draft)
    return draft


def get(db: Database, account: Account | None, draft_id: str) -> Draft:
    if draft_id.isprintable() and (draft := drafts.find(db, account.id if account else None, draft_id)):
        return draft
    raise NotFound(f"Draft not found: {draft_id[:200]}. It may have been sent or deleted.")


def page(db: Database, wanted: Filter, limit: int = 50, cursor: str | None = None, ascending: bool = False) -> Page:
    found = listing.page(db, wanted._replace(folders=[mailboxes.DRAFTS]), limit, cursor, ascending)
    return Page([drafts.of_item(db, item) for item in found.items], found.next)


def outgoing(db: Database, draft: Draft) -> Outgoing:
    """What the draft says: to show it, or to change it and save it again."""
    message = draft.item.message
    raw = messages.raw(db, message)
    fields, content = Headers(raw[: message.header_size]), text.content(raw)
    to, cc, bcc, reply_to = (
        [compose.spelled(person) for person in addresslist.addresses(fields, name)]
        for name in (b"to", b"cc", b"bcc", b"reply-to")
    )
    return Outgoing(
        *(to, cc, bcc, fields.text(b"subject")),
        text=reading.without_refs(content.text, draft.sending.get("meta")),
        html=content.html,
        files=compose.files_of(content.attachments),
        reply_to=reply_to,
        labels=labels.own(draft.item.entry),
        references=headers.message_ids(fields.get(b"references") or fields.get(b"in-reply-to")),
        ceiling=message.trust,
        **draft.sending,
    )


def delete(db: Database, draft: Draft) -> None:
    current = drafts.find(db, draft.item.account_id, draft.id)
    if current is None or current.item.message.id != draft.item.message.id:
        raise Conflict("The draft has just been changed, sent or deleted. Look at it again.")
    entries.expunge(db, [current.item.entry])
    drafts.forget(db, draft.id)


def submission(db: Database, draft: Draft, door: str) -> Submission:
    """The slow part of sending, which precedes the transaction."""
    message = draft.item.message
    raw = messages.raw(db, message)
    block = headers.without(raw[: message.header_size], *_DRAFT_FIELDS)
    fields = Headers(block)
    recipients = [person.address for name in (b"to", b"cc", b"bcc") for person in addresslist.addresses(fields, name)]
    letter = letters.for_sending(db.home, block + raw[message.header_size :])
    sender, words = accounts.by_id(db, draft.item.account_id), compose.keywords(labels.own(draft.item.entry))
    assert sender is not None
    thread_id, meta = draft.sending.get("thread_id"), draft.sending.get("meta")
    return sending.screened(Submission(letter, sender, recipients, door, message.trust, thread_id, meta, words))


def send(db: Database, draft: Draft, ready: Submission) -> Sent:
    """Sending and deleting commit together, so a draft goes out once or stays."""
    delete(db, draft)
    return sending.send(db, ready)


def _check_recipients(db: Database, account: Account, out: Outgoing) -> None:
    """Nobody is there to hear of a fault when a scheduled draft goes out, so find what can be found now."""
    people = compose.people([*out.to, *out.cc, *out.bcc])
    if not people:
        raise Invalid("A scheduled draft needs a recipient. Name at least one.")
    sending.check_recipient_count(db.home, len(people))
    for person in people:
        routing.resolve(db, account, person.address)
