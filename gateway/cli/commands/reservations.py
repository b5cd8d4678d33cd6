"""List the live file reservations: of the project that this folder is in, or else of every project.

examples:
  agent-mail reservations
  agent-mail reservations --project backend
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import runner, workplace
from gateway.coordination import callers
from gateway.coordination.callers import Caller
from gateway.post import acting
from gateway.store import reservations


def configure(parser: ArgumentParser) -> None:
    workplace.add_option(parser)
    parser.add_argument("--all", action="store_true", help="of every project")
    parser.set_defaults(run=_run, owner_only=False)


def _run(args: Namespace) -> list[dict[str, object]]:
    with runner.store() as db:
        one = None if args.all else workplace.find(db, None, args.project)
        return [
            {**reservation.public(), "project": project.human_key}
            for project in ([one] if one else callers.visible_projects(db, Caller(acting.bound_account(db))))
            for reservation in reservations.live(db, project.id)
        ]
