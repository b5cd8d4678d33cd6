"""Link a Gmail, Outlook or other IMAP and SMTP account, so that every agent has an address at it.

Mail to me+NAME@… reaches the account NAME. All other mail stays the owner's, and the mailbox is never changed.

examples:
  agent-mail relay add me@gmail.com
  agent-mail relay add me@gmail.com --client-file client_secret.json
  agent-mail relay add me@outlook.com --client-id 00000000-0000-0000-0000-000000000000
  agent-mail relay add me@example.org --imap imaps://mail.example.org --smtp smtps://mail.example.org
  agent-mail relay status
  agent-mail relay check
"""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from gateway.cli import output, runner
from gateway.post import relays
from gateway.store.database import Database
from gateway.store.relays import Relay
from relay.providers import FAMILIES


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    add = verbs.add_parser("add", help="link an account, or sign in to it again")
    add.add_argument("address", metavar="ADDRESS")
    add.add_argument("--provider", choices=FAMILIES, type=str.lower, help="by default, found from the domain and DNS")
    add.add_argument("--imap", metavar="URL", help="imaps://HOST[:PORT], or imap:// for STARTTLS")
    add.add_argument("--smtp", metavar="URL", help="smtps://HOST[:PORT], or smtp:// for STARTTLS")
    add.add_argument("--ca-file", metavar="FILE", help="trust these certificates in place of the system's")
    add.add_argument("--user", help="the name to sign in with, if it is not the address")
    add.add_argument("--receive-only", action="store_true", help="link it even if its SMTP sign-in does not work")
    way = add.add_mutually_exclusive_group()
    way.add_argument("--password-stdin", action="store_true", help="read the password, or Gmail's app password")
    way.add_argument("--client-file", metavar="FILE", help="Gmail with OAuth: the client's JSON file from Google")
    way.add_argument("--client-id", metavar="ID", help="Outlook with OAuth: the application's id")
    add.add_argument("--tenant", default="", help="Outlook: common (the default), consumers, or a tenant's id")
    add.add_argument("--authority", default="", metavar="URL", help="Outlook: the sign-in server of another cloud")
    add.add_argument("--browser", action="store_true", help="Outlook: sign in through a browser, not with a code")
    add.add_argument("--redirect-port", type=int, default=0, metavar="PORT", help="where the browser comes back to")
    add.set_defaults(run=_add)
    verbs.add_parser("status", help="each account's state, last mail, queue and last error").set_defaults(run=_status)
    named = {}
    for name, run, text in (
        ("check", _check, "send one real message to the account itself, and see it come back"),
        ("set", _set, "change a linked account's options"),
        ("resume", _resume, "try again now, after curing what stopped or paused it"),
        ("remove", _remove, "unlink an account and forget its secret"),
    ):
        verb = named[name] = verbs.add_parser(name, help=text)
        verb.add_argument("address", metavar="ADDRESS", nargs="?", help="needed if several are linked")
        verb.set_defaults(run=run)
    named["check"].add_argument("--timeout", type=float, default=90, metavar="SECONDS", help="default: 90")
    for verb in (add, named["set"]):
        verb.add_argument("--default", action="store_true", help="send new threads through this account")
        verb.add_argument("--authserv-id", metavar="NAME", help="the name in the server's own Authentication-Results")


def _add(args: Namespace) -> dict[str, Any]:
    import asyncio

    from gateway.cli import relay_sign_in

    with runner.store() as db:
        return _shown(db, asyncio.run(relay_sign_in.link(db, args)))


def _status(_: Namespace) -> list[dict[str, Any]]:
    with runner.store() as db:
        return relays.status(db)


def _set(args: Namespace) -> dict[str, Any]:
    with runner.store() as db, db.transaction():
        relay = relays.get(db, args.address)
        authserv_id = relays.checked_authserv_id(relay.provider, args.authserv_id, relay)
        relay = relay._replace(is_default=relay.is_default or args.default, authserv_id=authserv_id)
        return _shown(db, relays.resume(db, relay))


def _resume(args: Namespace) -> dict[str, Any]:
    with runner.store() as db, db.transaction():
        return _shown(db, relays.resume(db, relays.get(db, args.address)))


def _remove(args: Namespace) -> dict[str, Any]:
    with runner.store() as db, db.transaction():
        return {"address": relays.unlink(db, args.address).address, "removed": True}


def _check(args: Namespace) -> dict[str, Any]:
    import asyncio

    from gateway.relaying import linking

    with runner.store() as db:
        result = asyncio.run(linking.check(db, relays.get(db, args.address), args.timeout))
    if not result["ok"]:
        output.show(result)
        sys.exit(output.fail(result["error"]))
    return result


def _shown(db: Database, relay: Relay) -> dict[str, Any]:
    return next(row for row in relays.status(db) if row["address"] == relay.address)
