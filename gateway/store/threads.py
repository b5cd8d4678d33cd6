"""Threads as an account has them, each placed at its newest message."""

from __future__ import annotations

from gateway.lean import NamedTuple
from gateway.store import labels, listing
from gateway.store.database import Database
from gateway.store.entries import Entry
from gateway.store.listing import Filter, Item, Page


class Thread(NamedTuple):
    id: str
    last: Item
    subject: str  # of its first message
    count: int  # type: ignore[assignment]
    unread: int
    size: int
    senders: list[str]
    recipients: list[str]
    labels: list[str]
    trust: str  # the lowest in it
    created: int
    updated: int
    received_at: int | None
    sent_at: int | None


def page(db: Database, wanted: Filter, limit: int = 50, cursor: str | None = None, ascending: bool = False) -> Page:
    """A page of the Threads that have a matching message."""
    later, _ = listing.conditions(wanted, "m2", "e2", "b2")
    newest = (
        "NOT EXISTS (SELECT 1 FROM messages m2 INDEXED BY messages_by_thread"
        " CROSS JOIN entries e2 INDEXED BY entries_by_message ON e2.message = m2.id"
        " CROSS JOIN mailboxes b2 ON b2.id = e2.mailbox_id"
        f" WHERE m2.thread_id = m.thread_id AND m2.id > m.id AND {later}"
        f"{'' if wanted.once else ' AND b2.account_id = b.account_id'})"
    )
    found = listing.paged(listing.walk(db, wanted, cursor, ascending, newest), limit, wanted.once)
    return Page([_around(db, wanted, item) for item in found.items], found.next)


def one(db: Database, wanted: Filter) -> Thread | None:
    """The thread that the filter names."""
    newest = listing.page(db, wanted, 1).items
    return _around(db, wanted, newest[0]) if newest else None


def _around(db: Database, wanted: Filter, match: Item) -> Thread:
    """The whole thread of a match, whether or not its other messages match."""
    accounts = wanted.accounts if wanted.once else [match.account_id]
    also = [*wanted.also, match.role or ""]
    whole = Filter(accounts, also=also, thread_id=match.message.thread_id, once=wanted.once, without=wanted.without)
    where, values = listing.conditions(whole)
    # Messages that are alike in all that is summed up here come as one row, so a long thread makes few objects.
    rows = db.execute(
        "SELECT from_address, to_addresses, cc_addresses, trust, flags, keywords, acked, role, folder,"
        " count(*), sum(size), min(created), max(created), min(id), max(id) FROM ("
        "  SELECT m.id, m.from_address, m.to_addresses, m.cc_addresses, m.trust, m.size, m.created, e.flags,"
        "  e.keywords, e.acked_at IS NOT NULL AS acked, e.role, b.role AS folder, min(e.role = 'sender')"
        "  FROM messages m CROSS JOIN entries e INDEXED BY entries_by_message ON e.message = m.id"
        f" CROSS JOIN mailboxes b ON b.id = e.mailbox_id WHERE {where} GROUP BY m.id"
        ") GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9 ORDER BY min(id)",
        values,
    ).fetchall()
    senders, recipients, names, levels = [], [], [], set()
    latest: dict[str, int] = {}
    unread = 0
    for sender, to, cc, trust, flags, keywords, acked, role, folder, count, _, _, updated, _, _ in rows:
        entry = Entry(0, 0, 0, 0, flags, keywords, 0, 0, None, acked or None, role, "")
        names += (shown := labels.of(entry, folder))
        senders.append(sender)
        recipients += [*to.splitlines(), *cc.splitlines()]
        levels.add(trust)
        unread += count * ("unread" in shown)
        latest[shown[0]] = max(latest.get(shown[0], updated), updated)
    counts, sizes, starts, ends, firsts, lasts = zip(*(row[9:] for row in rows), strict=True)
    only = match.message.id
    return Thread(
        id=match.message.thread_id,
        last=match if max(lasts) == only else listing.page(db, whole, 1).items[0],
        subject=match.message.subject
        if firsts[0] == only
        else db.value("SELECT subject FROM messages WHERE id = ?", firsts[0]),
        count=sum(counts),
        unread=unread,
        size=sum(sizes),
        senders=list(dict.fromkeys(senders)),
        recipients=list(dict.fromkeys(recipients)),
        labels=list(dict.fromkeys(names)),
        trust=next(level for level in ("stranger", "anonymous", "contact", "local", "owner") if level in levels),
        created=min(starts),
        updated=max(ends),
        received_at=latest.get("received"),
        sent_at=latest.get("sent"),
    )
