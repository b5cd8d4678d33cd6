"""Making, changing and finding accounts as the HTTP API's inboxes."""

import os
import re
from collections.abc import Mapping

from gateway import clock
from gateway.errors import Invalid, NotFound, Refused
from gateway.mail import names
from gateway.post import accounts
from gateway.store import accounts as stored_accounts
from gateway.store import inboxes
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.inboxes import Inbox

MAX_METADATA_KEYS = 256


def create(db: Database, name: str | None, client_id: str | None) -> Inbox:
    """An agent's account, with no credential of its own."""
    account = accounts.add(db, f"inbox-{os.urandom(5).hex()}" if name is None else name, stored_accounts.HTTP)
    inboxes.put(db, inbox := Inbox(account, client_id, False, {}, account.created))
    return inbox


def get(db: Database, account: Account) -> Inbox:
    if inbox := inboxes.of_account(db, account.id):
        return inbox
    raise NotFound(f"The account {account.address} has been removed.")


def change(
    db: Database,
    inbox: Inbox,
    display_name: str | None = None,
    paused: bool | None = None,
    metadata: Mapping[str, object] | None = None,
) -> Inbox:
    """None leaves a thing as it is. Metadata is merged, and a value of None removes its key."""
    is_owner = inbox.account.kind == stored_accounts.OWNER
    if display_name is not None:
        if any(character < " " for character in display_name):
            raise Invalid("A display name is one line. Leave out line breaks and control characters.")
        if names.is_overseer(display_name) and not is_owner:
            raise Refused("Only the owner writes as the Human Overseer. Choose another display name.")
        stored_accounts.set_display_name(db, inbox.account.id, display_name.strip())
    if paused and is_owner:
        raise Refused("The owner's inbox cannot be paused: it hears of held mail.")
    merged = {key: value for key, value in {**inbox.metadata, **(metadata or {})}.items() if value is not None}
    if len(merged) > MAX_METADATA_KEYS:
        raise Invalid(f"An inbox's metadata has {MAX_METADATA_KEYS} keys at most. Set some to null to remove them.")
    paused = inbox.paused if paused is None else paused
    inboxes.put(db, inbox._replace(paused=paused, metadata=merged, updated=clock.now()))
    return get(db, inbox.account)


def search(candidates: list[Inbox], query: str) -> list[Inbox]:
    """Those whose address or display name has a word that starts with each of the query's. An exact address leads."""
    wanted = set(_words(query))

    def matches(account: Account) -> bool:
        words = _words(f"{account.address} {account.display_name}")
        return all(any(word.startswith(start) for word in words) for start in wanted)

    exact = names.local_name(query)
    found = [inbox for inbox in candidates if wanted and matches(inbox.account)]
    return sorted(found, key=lambda inbox: inbox.account.name != exact)


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
