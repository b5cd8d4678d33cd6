"""Making, finding and removing accounts."""

from __future__ import annotations

from gateway.errors import Conflict, Invalid, NotFound, Refused
from gateway.home import remove_file
from gateway.mail import names
from gateway.store import accounts
from gateway.store.accounts import Account
from gateway.store.database import Database

_RESERVED = ("postmaster", names.DAEMON)


def checked_new_name(name: str) -> str:
    name = names.checked_name(name)
    if name in _RESERVED or names.is_overseer(name.rpartition(".")[2]):
        raise Invalid(f"The gateway uses the name {name} itself. Choose another.")
    return name


def add(db: Database, name: str, origin: str, kind: str = accounts.AGENT, display_name: str = "") -> Account:
    """A new account, with its folders and no credential."""
    name = checked_new_name(name)
    if accounts.by_name(db, name):
        raise Conflict(
            f"{names.address(name)} exists already. For a new credential: agent-mail account password {name}"
        )
    return accounts.create(db, name, kind, origin, display_name)


def add_for_sign_in(db: Database, name: str, kind: str) -> Account:
    """The owner's `account add`. An agent that the command has only named so far is taken as it is, with its mail."""
    from gateway.store import credentials

    named = accounts.by_name(db, names.checked_name(name))
    if named and named.kind == kind and not credentials.has_password(db, named.id):
        return named
    return add(db, name, accounts.ADDED, kind)


def find(db: Database, name: str) -> Account | None:
    """By identity or local address, in any letter case."""
    return accounts.by_name(db, names.local_name(name) or "")


def get(db: Database, name: str) -> Account:
    if account := find(db, name):
        return account
    close = nearest(db, name)
    cure = f"Did you mean {' or '.join(close)}?" if close else "See them all with: agent-mail account list"
    raise NotFound(f"No such account: {name}. {cure}")


def ensure(db: Database, name: str, origin: str) -> Account:
    return find(db, name) or add(db, name, origin)


def nearest(db: Database, name: str) -> list[str]:
    """Up to three identities that this may be a slip for."""
    from difflib import get_close_matches

    known = [account.name for account in accounts.every(db)]
    return [names.identity(close) for close in get_close_matches((names.local_name(name) or name)[:100], known)]


def remove(db: Database, name: str) -> Account:
    """With all of its folders and credentials. Other accounts keep their copies of its mail."""
    account = get(db, name)
    if account.kind == accounts.OWNER:
        raise Refused("The owner cannot be removed. To start afresh, delete the home folder.")
    accounts.delete(db, account.id)
    remove_file(db.home.credential_file(account.name))
    return account
