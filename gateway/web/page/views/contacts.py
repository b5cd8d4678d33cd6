"""The contact book, and the allow and block lists."""

from gateway.post import contact_book, lists
from gateway.store import accounts
from gateway.store import contact_book as stored_contacts
from gateway.store import lists as stored_lists
from gateway.store.database import Database
from gateway.web.page.visit import Done, Fields, Shown, Visit

_SHOWN = 200


def every(db: Database, visit: Visit) -> Shown:
    part = visit.query.text("find").strip().casefold()
    book = [one for one in stored_contacts.every(db) if part in f"{one.name} {one.email}".casefold()]
    entries = [one for one in stored_lists.every(db) if part in one.entry]
    values = {
        "book": book[:_SHOWN],
        "entries": entries[:_SHOWN],
        "more": max(len(book), len(entries)) > _SHOWN,
        "kinds": stored_contacts.KINDS,
        "names": {account.id: account.name for account in accounts.every(db)},
    }
    return Shown("contacts.html", values)


def add(db: Database, form: Fields) -> Done:
    kind = form.text("kind") or stored_contacts.UNKNOWN
    contact = contact_book.add(
        db, form.text("name"), form.text("email").strip(), kind=kind, verified_from=form.text("verified_from")
    )
    return Done(f"{contact.email} is a contact.")


def remove(db: Database, form: Fields) -> Done:
    return Done(f"{contact_book.remove(db, form.text('email')).email} is no longer a contact.")


def unlist(db: Database, form: Fields) -> Done:
    entry = lists.remove(
        db, form.number("account") or None, form.text("direction"), form.text("kind"), form.text("entry")
    )
    return Done(f"{entry.entry} is off the {entry.direction} {entry.kind} list.")
