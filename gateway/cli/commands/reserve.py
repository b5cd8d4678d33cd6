"""Reserve files before editing them, or renew your reservations.

Paths and globs are relative to the project's folder. A reservation is always granted: heed its `conflicts`.

examples:
  agent-mail reserve backend:greencastle 'src/auth/**' --reason bd-123
  agent-mail reserve backend:greencastle docs/api.md --shared --ttl 600
  agent-mail reserve backend:greencastle --renew
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import runner, workplace
from gateway.coordination import reservations
from gateway.post import acting
from gateway.store import profiles


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help="your identity, as project:name")
    parser.add_argument("paths", metavar="PATH", nargs="*", help="a file, a folder, or a glob in quotes")
    parser.add_argument("--ttl", type=int, metavar="SECONDS", help="how long (default: 3600, or 1800 more)")
    parser.add_argument("--shared", action="store_true", help="conflict only with exclusive reservations")
    parser.add_argument("--reason", default="", help="shown to others, such as a task's id")
    parser.add_argument("--renew", action="store_true", help="extend the named reservations, or all of yours")
    workplace.add_option(parser)
    parser.set_defaults(run=_run, owner_only=False)


def _run(args: Namespace) -> dict[str, object]:
    with runner.store() as db:
        account = acting.agent(db, args.agent)
        with db.transaction():
            project = workplace.ensure(db, account, args.project)
            profiles.touch(db, account.id)
            if args.renew:
                seconds = reservations.DEFAULT_EXTENSION if args.ttl is None else args.ttl
                renewed = reservations.renew(db, project, account, seconds, args.paths or None)
                return {"project": project.human_key, "renewed": reservations.shown(renewed)}
            seconds = reservations.DEFAULT_SECONDS if args.ttl is None else args.ttl
            grant = reservations.reserve(db, project, account, args.paths, seconds, not args.shared, args.reason)
            return {"project": project.human_key, **grant.public()}
