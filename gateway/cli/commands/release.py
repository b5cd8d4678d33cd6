"""Release your file reservations: those that the paths cover, or all.

examples:
  agent-mail release backend:greencastle
  agent-mail release backend:greencastle 'src/auth/**'
  agent-mail release backend:bluelake --force 17
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import runner, workplace
from gateway.coordination import reservations
from gateway.errors import Invalid, NotFound
from gateway.post import acting


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help="your identity, as project:name")
    parser.add_argument("paths", metavar="PATH", nargs="*", help="a path or glob")
    parser.add_argument("--force", type=int, metavar="ID", help="end another agent's stale reservation, and mail it")
    workplace.add_option(parser)
    parser.set_defaults(run=_run, owner_only=False)


def _run(args: Namespace) -> dict[str, object]:
    if args.force is not None and args.paths:
        raise Invalid("Give paths of your own or --force ID, not both.")
    with runner.store() as db:
        account = acting.agent(db, args.agent)
        project = workplace.find(db, account, args.project)
        if project is None:
            raise NotFound("This folder is in no project. Run this where you reserved, or give --project.")
        with db.transaction():
            if args.force is None:
                released = reservations.release(db, project, account, args.paths or None)
            else:
                released = reservations.force_release(db, args.force, account, project)
        return {"project": project.human_key, "released": reservations.shown(released)}
