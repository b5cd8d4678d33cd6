"""Mail that an account puts in its own folders: the copy of what it sends, and what its mail client appends.

Most clients append their own copy of each message that they send, before or after sending it. Whichever of the two
comes second takes the other's place, so Sent holds it once.
"""

from __future__ import annotations

from gateway.errors import NotFound
from gateway.lean import TYPE_CHECKING
from gateway.post import deliver, letters, trust
from gateway.post.letters import Letter
from gateway.store import entries, header_ids, mailboxes, messages
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.entries import Entry
from gateway.store.messages import Message

if TYPE_CHECKING:
    from collections.abc import Sequence


def file_sent(
    db: Database, sender: Account, message: Message, letter: Letter, hidden: Sequence[str], keywords: Sequence[str]
) -> None:
    sent = mailboxes.standard(db, sender.id, mailboxes.SENT)
    if message.door == deliver.SMTP and (twin := _twin(db, sent, letter, entries.FILED)):
        entries.expunge(db, [twin])
    entries.add(
        db, sent, message.id, message.size, entries.SENDER, flags=entries.SEEN, keywords=keywords, bcc="\n".join(hidden)
    )


def append(
    db: Database,
    account: Account,
    mailbox_id: int,
    letter: Letter,
    door: str,
    *,
    flags: int = 0,
    keywords: Sequence[str] = (),
    received: int | None = None,
) -> int:
    """File a letter in one of the account's folders; returns its UID. It is not new mail, so there is no event."""
    mailbox = mailboxes.by_id(db, mailbox_id)
    if mailbox is None or mailbox.account_id != account.id:
        raise NotFound("No such folder. Create it first.")
    if mailbox.role == mailboxes.SENT and (twin := _twin(db, mailbox_id, letter, entries.SENDER)):
        # Under a new UID, since the client was promised one (RFC 4315 §3).
        entries.change(db, mailbox_id, [twin.uid], entries.ADD, flags, keywords)
        (uid,) = entries.move(db, entries.by_uids(db, mailbox_id, [twin.uid]), mailbox_id)
        return uid
    # A sync tool moves mail by appending it again, which must not turn a stranger's mail into local mail.
    original = messages.find(db, letter.header_id) if letter.header_id else None
    # A draft that another door edits loses the headers that say what it forwards.
    forwarded = letters.enclosed(letter.raw, letter.headers) if mailbox.role == mailboxes.DRAFTS else ()
    level = trust.lowest(trust.LOCAL, deliver.trust_behind(db, [letter.header_id, *forwarded]))
    message = deliver.record(db, letter, level, door, thread_id=original.thread_id if original else None)
    return entries.add(
        db, mailbox_id, message.id, message.size, entries.FILED, flags=flags, keywords=keywords, received=received
    )


def _twin(db: Database, mailbox_id: int, letter: Letter, role: str) -> Entry | None:
    """The entry here of the same mail. A Message-ID alone proves nothing, so the content must match too."""
    known = header_ids.look_up(db, letter.header_id)
    if known is None or known.uuid == letter.uuid:
        return None
    for entry in entries.recent_with_header_id(db, mailbox_id, letter.header_id, role):
        other = messages.by_id(db, entry.message)
        assert other is not None
        raw = messages.raw(db, other)
        if (other.subject, other.to, other.cc) == (letter.headers.text(b"subject"), letter.to, letter.cc) and (
            raw[other.header_size :].rstrip(b"\r\n") == letter.raw[letter.header_size :].rstrip(b"\r\n")
        ):
            return entry
    return None
