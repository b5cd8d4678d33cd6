"""The contact book: whom agents may write to unheld, and whose verified mail wakes them.

Anyone may list and get. Only the owner adds, updates and removes.
A contact is named by its id, name, address or alias, in any letter case, or by a part of one.
Exit codes: 3 not found, 4 duplicate or ambiguous.

examples:
  agent-mail contacts add --name Alice --email alice@example.org --kind human --verified-from "her signature"
  agent-mail contacts list
  agent-mail contacts get alice
  agent-mail contacts update alice --role reviewer --alias ali
  agent-mail contacts remove alice --yes
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from gateway.cli import output, runner
from gateway.errors import Conflict, Invalid, NotFound
from gateway.home import NoHome
from gateway.post import contact_book
from gateway.store import contact_book as stored
from gateway.store.database import Database

_EXIT_CODES = {NotFound: 3, Conflict: 4, NoHome: 64}
_FIELDS = ("name", "email", "kind", "role", "notes", "aliases", "verified_from")


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    made = {}
    for name, work, text in (
        ("list", _list, "list the contacts"),
        ("get", _get, "show one contact"),
        ("add", _add, "add a contact"),
        ("update", _update, "change a contact"),
        ("remove", _remove, "remove a contact"),
    ):
        made[name] = verbs.add_parser(name, help=text)
        made[name].set_defaults(run=partial(_run, work), owner_only=name not in ("list", "get"))
    for name in ("get", "update", "remove"):
        made[name].add_argument("contact", metavar="CONTACT")
    for name in ("add", "update"):
        verb = made[name]
        verb.add_argument("--name", required=name == "add")
        verb.add_argument("--email", required=name == "add")
        verb.add_argument("--kind", choices=stored.KINDS, type=str.lower, help="unknown, unless you say")
        verb.add_argument("--role")
        verb.add_argument("--notes")
        verb.add_argument("--alias", action="append", dest="aliases", help="another name; repeatable; replaces the old")
        verb.add_argument("--verified-from", metavar="TEXT", help="how the address was confirmed")
    made["remove"].add_argument("--yes", action="store_true", help="really remove it")


def _run(work: Callable[[Database, Namespace], object], args: Namespace) -> object:
    try:
        with runner.store() as db, db.transaction() if args.owner_only else db.snapshot():
            return work(db, args)
    except (NotFound, Conflict, NoHome) as error:
        sys.exit(output.fail(str(error), _EXIT_CODES[type(error)]))


def _list(db: Database, _: Namespace) -> object:
    return [contact.public() for contact in stored.every(db)]


def _get(db: Database, args: Namespace) -> object:
    return contact_book.find(db, args.contact).public()


def _add(db: Database, args: Namespace) -> object:
    return contact_book.add(db, **_given(args)).public()


def _update(db: Database, args: Namespace) -> object:
    return contact_book.update(db, args.contact, **_given(args)).public()


def _remove(db: Database, args: Namespace) -> object:
    if not args.yes:
        raise Invalid(f"This would remove {contact_book.find(db, args.contact).email}. To do so, add --yes.")
    return contact_book.remove(db, args.contact).public() | {"removed": True}


def _given(args: Namespace) -> dict[str, Any]:
    return {field: getattr(args, field) for field in _FIELDS if getattr(args, field) is not None}
