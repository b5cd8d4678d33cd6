"""Add, list and remove accounts, and set their credentials.

A credential is the account's SMTP and IMAP password and its HTTP Bearer key.

examples:
  agent-mail account add alice
  agent-mail account add research:lead
  agent-mail account add carol --human --password-stdin < password.txt
"""

from argparse import ArgumentParser, Namespace
from contextlib import suppress

from gateway import clock
from gateway.cli import runner
from gateway.errors import Unavailable
from gateway.mail import names
from gateway.post import accounts, credentials, housekeeping
from gateway.store import accounts as stored
from gateway.store import credentials as stored_credentials
from gateway.store.accounts import Account
from gateway.store.database import Database


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    add = verbs.add_parser("add", help="add an account, with a credential")
    add.add_argument("--human", action="store_true", help="a person's account: its outside mail is not held")
    add.set_defaults(run=_add)
    verbs.add_parser("list", help="list the accounts").set_defaults(run=_list)
    password = verbs.add_parser("password", help="replace an account's credential")
    password.set_defaults(run=_password)
    remove = verbs.add_parser("remove", help="remove an account with all of its folders")
    remove.set_defaults(run=_remove)
    for verb in (add, password, remove):
        verb.add_argument("name", metavar="NAME", help="such as alice or project:name")
    for verb in (add, password):
        verb.add_argument("--password-stdin", action="store_true", help="read a password instead of generating one")


def _add(args: Namespace) -> dict[str, object]:
    with runner.store() as db:
        chosen = _chosen(db, args)
        with db.transaction():
            kind = stored.HUMAN if args.human else stored.AGENT
            return _set_credential(db, accounts.add_for_sign_in(db, args.name, kind), chosen)


def _password(args: Namespace) -> dict[str, object]:
    with runner.store() as db:
        account, chosen = accounts.get(db, args.name), _chosen(db, args)
        with db.transaction():
            return _set_credential(db, account, chosen)


def _list(_: Namespace) -> list[dict[str, object]]:
    with runner.store() as db:
        return [
            {**_shown(account), "can_sign_in": stored_credentials.has_password(db, account.id)}
            for account in stored.every(db)
        ]


def _remove(args: Namespace) -> dict[str, object]:
    with runner.store() as db:
        with db.transaction():
            account = accounts.remove(db, args.name)
        with suppress(Unavailable):  # It is removed all the same, and a later tidying frees its space.
            housekeeping.tidy_now(db)
    return {**_shown(account), "removed": True}


def _chosen(db: Database, args: Namespace) -> bytes | None:
    return credentials.chosen_digest(db, runner.read_secret()) if args.password_stdin else None


def _set_credential(db: Database, account: Account, chosen: bytes | None) -> dict[str, object]:
    if chosen:
        credentials.set_password(db, account, chosen)
        return _shown(account)
    credentials.generate_password(db, account)
    return {**_shown(account), "credential_file": db.home.credential_file(account.name)}


def _shown(account: Account) -> dict[str, object]:
    return {
        "name": names.identity(account.name),
        "address": account.address,
        "kind": account.kind,
        "created": clock.iso(account.created),
    }
