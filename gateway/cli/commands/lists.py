"""Allow and block senders and recipients, by address or by domain.

Blocked mail goes to Quarantine. An allowed sender is spared the throttle, but is no contact.

examples:
  agent-mail lists block spam.example.org
  agent-mail lists allow builds@example.org --account ci:watcher
  agent-mail lists allow example.org --direction send --only
  agent-mail lists show
  agent-mail lists remove spam.example.org
"""

from argparse import ArgumentParser, Namespace

from gateway import clock
from gateway.cli import runner
from gateway.errors import NotFound
from gateway.post import accounts, lists
from gateway.store import accounts as stored_accounts
from gateway.store import lists as stored
from gateway.store.database import Database

Rows = list[dict[str, object]]


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    verbs.add_parser("show", help="show every list").set_defaults(run=_show)
    allow = verbs.add_parser("allow", help="allow an address or a domain")
    allow.add_argument("--only", action="store_true", help="and shut out whoever is not allowed")
    allow.set_defaults(run=_add, kind=stored.ALLOW, usual=[stored.RECEIVE])
    block = verbs.add_parser("block", help="block an address or a domain")
    block.set_defaults(run=_add, kind=stored.BLOCK, only=False, usual=[stored.RECEIVE, stored.REPLY])
    remove = verbs.add_parser("remove", help="take an address or a domain off the lists")
    remove.set_defaults(run=_remove)
    for verb in (allow, block, remove):
        verb.add_argument("entry", metavar="ENTRY", help="an address, or a domain with its subdomains")
        verb.add_argument("--account", metavar="NAME", help="for this account only")
        verb.add_argument("--direction", choices=stored.DIRECTIONS, action="append", help="default: incoming mail")
    for verb in (allow, block):
        verb.add_argument("--reason", default="", metavar="TEXT")


def _show(_: Namespace) -> Rows:
    with runner.store() as db, db.snapshot():
        return _shown(db, stored.every(db))


def _add(args: Namespace) -> Rows:
    with runner.store() as db, db.transaction():
        scope, ways = _scope(db, args), args.direction or args.usual
        return _shown(db, [lists.add(db, scope, way, args.kind, args.entry, args.reason, args.only) for way in ways])


def _remove(args: Namespace) -> Rows:
    with runner.store() as db, db.transaction():
        places = [(_scope(db, args), way, kind) for way in args.direction or stored.DIRECTIONS for kind in stored.KINDS]
        removed = [lists.remove(db, *place, args.entry) for place in places if lists.find(db, *place, args.entry)]
        if not removed:
            raise NotFound(f"{args.entry} is on none of those lists. See them with: agent-mail lists show")
        return _shown(db, removed)


def _scope(db: Database, args: Namespace) -> int | None:
    return accounts.get(db, args.account).id if args.account else None


def _shown(db: Database, entries: list[stored.ListEntry]) -> Rows:
    addresses: dict[int | None, str] = {account.id: account.address for account in stored_accounts.every(db)}
    return [
        {
            "entry": entry.entry,
            "type": entry.kind,
            "direction": entry.direction,
            "account": addresses.get(entry.account_id),
            "only": bool(entry.exclusive),
            "reason": entry.reason or None,
            "created": clock.iso(entry.created),
        }
        for entry in entries
    ]
