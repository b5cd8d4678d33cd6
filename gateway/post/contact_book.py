"""The rules of the contact book. Only the owner changes it: each door sees to that before it calls here."""

from __future__ import annotations

import re

from gateway import clock
from gateway.errors import Conflict, Invalid, NotFound
from gateway.lean import TYPE_CHECKING
from gateway.mail import names, plus
from gateway.post import addresses
from gateway.store import contact_book
from gateway.store.contact_book import Contact
from gateway.store.database import Database

if TYPE_CHECKING:
    from typing import Any

_MAX_FIELD = 2000


def add(db: Database, name: str, email: str, **fields: Any) -> Contact:
    """Other fields are Contact's: kind, role, notes, aliases, verified_from."""
    known = contact_book.every(db)
    stem = "-".join(re.findall(r"\w+", name.casefold()))[:40] or "contact"
    taken = {contact.id for contact in known}
    free = next(one for one in (stem, *(f"{stem}-{n}" for n in range(2, len(known) + 2))) if one not in taken)
    return _saved(db, Contact(free, name, email, added_at=clock.now(), **fields), known)


def update(db: Database, query: str, **fields: Any) -> Contact:
    old = find(db, query)
    new = old._replace(**fields)
    # How the old address was confirmed says nothing of the new one.
    if "verified_from" not in fields and plus.canonical(new.email) != plus.canonical(old.email):
        new = new._replace(verified_from="")
    return _saved(db, new, [other for other in contact_book.every(db) if other.id != old.id])


def remove(db: Database, query: str) -> Contact:
    contact = find(db, query)
    contact_book.delete(db, contact.id)
    return contact


def find(db: Database, query: str) -> Contact:
    """By id, name, address or alias, in any letter case. A whole one beats a part of one."""
    wanted = query.strip().casefold()
    book = [
        (contact, [text.casefold() for text in (contact.id, contact.name, contact.email, *contact.aliases)])
        for contact in contact_book.every(db)
    ]
    found = (
        [contact for contact, _ in book if plus.canonical(contact.email) == plus.canonical(wanted)]
        or [contact for contact, texts in book if wanted in texts]
        # One whole address may be part of another, as al@example.org is of val@example.org.
        or [contact for contact, texts in book if _is_partial(wanted) and any(wanted in text for text in texts)]
    )
    if not found:
        raise NotFound(f"No contact matches {query!r}. See them all with: agent-mail contacts list")
    if len(found) > 1:
        some = ", ".join(contact.email for contact in found[:10])
        raise Conflict(f"{query!r} matches {len(found)} contacts: {some}. Give one of these addresses.")
    return found[0]


def _is_partial(query: str) -> bool:
    return bool(query) and not re.fullmatch(r"[^@]+@[^@]+\.[^@]+", query)


def _saved(db: Database, contact: Contact, others: list[Contact]) -> Contact:
    local = names.local_name(contact.email) if "@" in contact.email else None
    contact = contact._replace(
        name=" ".join(contact.name.split()),
        email=addresses.checked(contact.email) if local is None else names.address(names.checked_name(local)),
        kind=contact.kind.lower(),
        aliases=tuple(dict.fromkeys(filter(None, (" ".join(alias.split()) for alias in contact.aliases)))),
    )
    if not contact.name:
        raise Invalid("A contact needs a name. Give one.")
    if contact.kind not in contact_book.KINDS:
        raise Invalid(f"{contact.kind!r} is no kind of contact. Use one of: {', '.join(contact_book.KINDS)}.")
    for text in (contact.name, contact.role, contact.notes, contact.verified_from, " ".join(contact.aliases)):
        if len(text) > _MAX_FIELD or re.search("[\ud800-\udfff]", text):
            raise Invalid(f"Each field of a contact is UTF-8 text of at most {_MAX_FIELD} characters. Shorten it.")
    for other in others:
        if plus.canonical(other.email) == plus.canonical(contact.email):
            raise Conflict(
                f"{contact.email} is a contact already. Change it with: agent-mail contacts update {other.id}"
            )
    contact_book.save(db, contact)
    return contact
