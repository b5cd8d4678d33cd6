"""The gateway as a whole: what needs the owner, the traffic, and the relays."""

from typing import Any

from gateway.mail import names
from gateway.post import accounts, relays
from gateway.store import listing, mailboxes, outbox, quarantine
from gateway.store.database import Database
from gateway.store.listing import Filter
from gateway.store.overview import standing
from gateway.web.page import traffic as pictures
from gateway.web.page.views import inbox, review
from gateway.web.page.visit import Shown, Visit

_GLANCE = 5
_LATEST = 8
_WELL = ("ok", "starting")


def waiting(db: Database) -> dict[str, Any]:
    """What the sidebar counts, beside every view."""
    counts, linked = outbox.counts(db), relays.status(db)
    return {
        "held_count": sum(counts[state] for state in review.UNDECIDED),
        "quarantine_count": quarantine.count(db),
        "owner": standing(db, accounts.get(db, names.OWNER)),
        "relays": linked,
        "ailing_relays": [relay for relay in linked if relay["state"] not in _WELL],
    }


def overview(db: Database, visit: Visit) -> Shown:
    # The gateway's own notices repeat what this view shows anyway.
    unread = listing.page(db, Filter([accounts.get(db, names.OWNER).id], [mailboxes.INBOX], unread=True), 50).items
    values = {
        "held": outbox.listed(db, review.UNDECIDED, _GLANCE),
        "asking": [item.message for item in unread if not item.message.automatic][:_GLANCE],
        "rows": inbox.rows(db, listing.page(db, Filter(once=True), _LATEST).items),
    }
    return Shown("overview.html", values)


def traffic(db: Database, visit: Visit) -> Shown:
    return Shown(
        "traffic.html",
        {
            "periods": pictures.PERIODS,
            "period": visit.query.text("period") or pictures.DEFAULT_PERIOD,
            "flow": visit.traffic and pictures.flow(visit.traffic.routes),
        },
    )


def relay(db: Database, visit: Visit) -> Shown:
    return Shown("relay.html", {"policy": db.home.settings.relay.outbound})
