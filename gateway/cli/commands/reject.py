"""Send no more of a message that is held, queued or unknown. Its sender is told.

examples:
  agent-mail reject 0b6f2f0e-7c1d-4c56-9d53-1f0a5a3c2e11 --note "Ask me first"
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import runner
from gateway.post import holds


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `agent-mail outbox`")
    parser.add_argument("--note", default="", metavar="TEXT", help="for the sender")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> dict[str, object]:
    with runner.store() as db, db.transaction():
        return holds.public(db, holds.reject(db, args.id, args.note))
