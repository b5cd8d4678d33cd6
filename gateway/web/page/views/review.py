"""Mail that waits for the owner's word: held on its way out, or in Quarantine on its way in."""

from gateway.post import holds, lists, progress, quarantine
from gateway.store import contact_book, outbox
from gateway.store import lists as stored_lists
from gateway.store import quarantine as stored_quarantine
from gateway.store.database import Database
from gateway.web.page.views import thread
from gateway.web.page.visit import Done, Fields, Shown, Visit

UNDECIDED = (outbox.HELD, outbox.UNKNOWN)

# Both lists are oldest first, so that new mail never moves a button from under the pointer.
_HELD_SHOWN = 20
_QUARANTINED_SHOWN = 50
_DECIDED_SHOWN = 15


def held(db: Database, visit: Visit) -> Shown:
    def addresses(item: outbox.Item) -> list[str]:
        return [recipient.address for recipient in outbox.recipients(db, item.id)]

    cards = [
        {
            "item": item,
            "letter": thread.letter(db, progress.message_of(db, item), "text"),
            "to": (to := addresses(item)),
            "unknown": [address for address in to if not contact_book.has(db, address)],
        }
        for item in outbox.listed(db, UNDECIDED)[:_HELD_SHOWN]
    ]
    decided = outbox.listed(db, (outbox.QUEUED, outbox.SENT, outbox.FAILED), _DECIDED_SHOWN)
    return Shown("held.html", {"cards": cards, "decided": [(item, addresses(item)) for item in reversed(decided)]})


def approve(db: Database, form: Fields) -> Done:
    add = bool(form.text("contacts"))
    holds.approve(db, form.text("id"), add)
    return Done("Approved, and added to your contacts." if add else "Approved. It is on its way.")


def reject(db: Database, form: Fields) -> Done:
    holds.reject(db, form.text("id"), form.text("note"))
    return Done("Rejected. Its sender has been told.")


def quarantined(db: Database, visit: Visit) -> Shown:
    sender = visit.query.text("from").strip().lower() or None
    found = stored_quarantine.listed(db, sender=sender, limit=_QUARANTINED_SHOWN + 1)
    blocks = stored_lists.of_list(db, None, stored_lists.RECEIVE, stored_lists.BLOCK)
    values = {"found": found[:_QUARANTINED_SHOWN], "more": len(found) > _QUARANTINED_SHOWN}
    return Shown("quarantine.html", {**values, "blocked": {block.entry for block in blocks}})


def release(db: Database, form: Fields) -> Done:
    quarantine.release(db, form.text("id"), form.number("account") or None)
    return Done("Released to its inbox.")


def block(db: Database, form: Fields) -> Done:
    entry, _ = lists.block_sender(db, form.text("sender"))
    return Done(f"{entry.entry} is blocked. You can undo that under Contacts.")
