"""List the mail for outside recipients, or show one message of it.

A state is held (it waits for `approve` or `reject`), queued, sent, failed, or unknown (it may have gone: you decide).

examples:
  agent-mail outbox
  agent-mail outbox --state held
  agent-mail outbox 0b6f2f0e-7c1d-4c56-9d53-1f0a5a3c2e11
"""

import sys
from argparse import ArgumentParser, Namespace

from gateway.cli import runner
from gateway.mail import leaks, text
from gateway.post import holds
from gateway.store import messages, outbox
from gateway.store.database import Database


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", nargs="?", help="show this message, with its text")
    parser.add_argument("--state", choices=outbox.STATES, action="append", help="only these; repeatable")
    parser.add_argument("--limit", type=int, default=-1, help="only the newest so many")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> object:
    with runner.store() as db, db.snapshot():
        if args.id:
            return _whole(db, holds.get(db, args.id))
        return [holds.public(db, item) for item in outbox.listed(db, args.state or outbox.STATES, args.limit)]


def _whole(db: Database, item: outbox.Item) -> dict[str, object]:
    shown = holds.public(db, item) | {"delivery": [one._asdict() for one in outbox.recipients(db, item.id)]}
    if message := messages.by_uuid(db, item.uuid):
        raw = messages.raw(db, message)
        if not sys.stdout.isatty() and leaks.find(raw):
            return shown | {"body": "(shown only on a terminal: it seems to hold a secret)"}
        content = text.content(raw)
        shown |= {"body": content.text, "attachments": [attachment.filename for attachment in content.attachments]}
    return shown
