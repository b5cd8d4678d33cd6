"""Install or remove the commit guard, which refuses a commit that touches another agent's exclusive reservation.

AGENT_NAME names the committer, and AGENT_MAIL_BYPASS=1 skips the guard. Existing hooks keep running.

examples:
  agent-mail guard install
  agent-mail guard install ../frontend --project /src/product
  agent-mail guard remove
"""

import os
from argparse import ArgumentParser, Namespace

from gateway.cli import runner
from gateway.coordination import guard, projects


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    install = verbs.add_parser("install", help="guard a repository and all its worktrees")
    install.add_argument("--project", help="a folder or slug (default: the one that the repository is in)")
    install.set_defaults(run=_install)
    remove = verbs.add_parser("remove", help="take the guard out, and put the earlier hook back")
    remove.set_defaults(run=_remove)
    for verb in (install, remove):
        verb.add_argument("repository", metavar="REPOSITORY", nargs="?", default=".", help="default: this folder")


def _install(args: Namespace) -> dict[str, object]:
    repository = os.path.realpath(args.repository)
    top = guard.main_worktree(repository)
    with runner.store() as db:
        if args.project and not os.path.isdir(args.project):
            project = projects.get(db, args.project)
        else:
            known = None if args.project else projects.covering(db, repository) or projects.covering(db, top)
            with db.transaction():
                project = known or projects.ensure(db, os.path.abspath(args.project or top), confirmed=True)
        return {"project": project.human_key, "hook_path": guard.install(db.home, project, repository)}


def _remove(args: Namespace) -> dict[str, object]:
    return {"removed": guard.remove(os.path.realpath(args.repository))}
