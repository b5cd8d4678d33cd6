"""Add, list and remove projects, and issue their credentials.

A project's credential is a Bearer key for /mcp. It can register agents in that project, and act as those only.

examples:
  agent-mail project add /src/backend
  agent-mail project credential /src/backend
"""

import os
from argparse import ArgumentParser, Namespace

from gateway.cli import runner
from gateway.coordination import patterns, projects
from gateway.store import profiles
from gateway.store import projects as stored
from gateway.store.database import Database
from gateway.store.projects import Project


def configure(parser: ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)
    verbs.add_parser("list", help="list the projects, with their registered agents").set_defaults(run=_list)
    for name, run, text in (
        ("add", _add, "add a project, and let its agents attach the files in its folder"),
        ("credential", _credential, "add it if need be, and replace its credential"),
        ("revoke", _revoke, "revoke its credential"),
        ("remove", _remove, "remove it with its profiles and reservations; accounts and mail stay"),
    ):
        verb = verbs.add_parser(name, help=text)
        verb.add_argument("project", metavar="PROJECT", help="its folder, or its slug")
        verb.set_defaults(run=run)


def _list(_: Namespace) -> list[dict[str, object]]:
    with runner.store() as db:
        return [
            {**project.public(), "agents": [profile.name for profile in profiles.of_project(db, project.id)]}
            for project in stored.every(db)
        ]


def _add(args: Namespace) -> dict[str, object]:
    with runner.store() as db, db.transaction():
        return _ensured(db, args.project).public()


def _credential(args: Namespace) -> dict[str, object]:
    with runner.store() as db, db.transaction():
        project = _ensured(db, args.project)
        return {**project.public(), "credential_file": projects.issue_credential(db, project)}


def _revoke(args: Namespace) -> dict[str, object]:
    with runner.store() as db, db.transaction():
        project = projects.get(db, _key(args.project))
        return {**project.public(), "revoked": projects.revoke_credential(db, project)}


def _remove(args: Namespace) -> dict[str, object]:
    with runner.store() as db, db.transaction():
        project = projects.get(db, _key(args.project))
        projects.remove(db, project)
        return {**project.public(), "removed": True}


def _ensured(db: Database, given: str) -> Project:
    """Only naming the folder opens it. An agent may have chosen the folder behind a slug."""
    key = _key(given)
    return projects.ensure(db, key, confirmed=True) if patterns.is_absolute(key) else projects.get(db, key)


def _key(given: str) -> str:
    return (os.path.abspath(given) if os.path.isdir(given) else given).replace(os.sep, "/")
