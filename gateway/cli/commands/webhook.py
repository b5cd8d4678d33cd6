"""Post each new event to a URL, signed as Svix and AgentMail sign theirs.

The secret that checks the signatures is written to a file, and shown only on a terminal.

examples:
  agent-mail webhook add http://127.0.0.1:9000/mail
  agent-mail webhook add https://example.com/mail --type message.received --account research:lead
"""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any
from urllib.parse import urlsplit

from gateway import clock
from gateway.cli import runner
from gateway.errors import Conflict
from gateway.home import write_file
from gateway.mail import names
from gateway.post import accounts, webhooks
from gateway.store import webhooks as stored
from gateway.store.database import Database
from gateway.store.webhooks import Webhook


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    add = verbs.add_parser("add", help="add a webhook, for the events from now on")
    add.add_argument("url", metavar="URL")
    add.add_argument("--type", action="append", help="only this type of event; repeatable")
    add.add_argument("--account", action="append", metavar="NAME", help="only this account's events; repeatable")
    add.add_argument("--secret-stdin", action="store_true", help="read a whsec_ secret instead of generating one")
    add.set_defaults(run=_add)
    verbs.add_parser("list", help="list the webhooks, and how each is doing").set_defaults(run=_list)
    remove = verbs.add_parser("remove", help="remove a webhook, with its retries")
    remove.add_argument("id", metavar="ID", help="its id, or its URL")
    remove.set_defaults(run=_remove)


def _add(args: Namespace) -> dict[str, Any]:
    secret = runner.read_secret("Secret: ").strip() if args.secret_stdin else None
    with runner.store() as db, db.transaction():
        covered = args.account and [accounts.get(db, name) for name in args.account]
        webhook = webhooks.add(db, args.url, event_types=args.type or (), accounts=covered, secret=secret)
        write_file(path := webhooks.secret_file(db.home, webhook), webhook.secret.encode() + b"\n")
        return _shown(db, webhook) | {"secret_file": path} | ({"secret": webhook.secret} if sys.stdout.isatty() else {})


def _list(_: Namespace) -> list[dict[str, Any]]:
    with runner.store() as db, db.snapshot():
        return [_shown(db, webhook) for webhook in stored.every(db)]


def _remove(args: Namespace) -> dict[str, Any]:
    with runner.store() as db, db.transaction():
        at_url = [webhook.uuid for webhook in stored.every(db) if webhook.url == args.id]
        if len(at_url) > 1:
            raise Conflict(f"Several webhooks have that URL. Give one's id: {', '.join(at_url)}")
        return {"id": webhooks.remove(db, at_url[0] if at_url else args.id).uuid, "removed": True}


def _shown(db: Database, webhook: Webhook) -> dict[str, Any]:
    health, url = stored.health(db, webhook.id), urlsplit(webhook.url)
    sign_in, _, host = url.netloc.rpartition("@")
    return {
        "id": webhook.uuid,
        "url": url._replace(netloc=f"***@{host}").geturl() if sign_in else webhook.url,
        "enabled": webhook.enabled,
        "event_types": webhook.event_types or None,
        "accounts": webhook.accounts and [names.address(name) for name in webhook.accounts],
        "created": clock.iso(webhook.created),
        "last_success": health.last_success and clock.iso(health.last_success),
        "last_error": health.last_error or None,
        "retrying": health.retrying,
        "given_up": health.given_up,
    }
