"""Let a held message go, or send again one whose state is unknown.

examples:
  agent-mail approve 0b6f2f0e-7c1d-4c56-9d53-1f0a5a3c2e11
  agent-mail approve 0b6f2f0e-7c1d-4c56-9d53-1f0a5a3c2e11 --add-contacts
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import runner
from gateway.post import holds


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `agent-mail outbox`")
    parser.add_argument("--add-contacts", action="store_true", help="also put its recipients in the contact book")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> dict[str, object]:
    with runner.store() as db, db.transaction():
        return holds.public(db, holds.approve(db, args.id, args.add_contacts))
