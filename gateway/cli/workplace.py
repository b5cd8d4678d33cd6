"""Which project a command means, when it is not told."""

import os
from argparse import ArgumentParser

from gateway.coordination import callers, projects
from gateway.coordination.callers import Caller
from gateway.errors import Invalid
from gateway.post import acting
from gateway.store import profiles
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.projects import Project


def add_option(parser: ArgumentParser) -> None:
    parser.add_argument("--project", default="", help="a folder or slug (default: the agent's, or this folder's)")


def find(db: Database, account: Account | None, given: str) -> Project | None:
    """A registered agent's own; else the one that this folder is in; else the one that the identity names."""
    caller = Caller(acting.bound_account(db))
    if caller.account and not given:
        return callers.own_project(db, caller)
    if given:
        return callers.project(db, caller, given if projects.find(db, given) else os.path.abspath(given))
    named = projects.of_account(db, account.name) if account else None
    if account and profiles.of_account(db, account.id):
        return named
    return projects.covering(db, os.getcwd()) or projects.covering(db, _repository()) or named


def ensure(db: Database, account: Account | None, given: str) -> Project:
    """As `find`, but the folder becomes a project if it is none, so that nobody has to register. In a transaction."""
    caller = Caller(acting.bound_account(db))
    if given and not projects.find(db, given) and os.path.isdir(given):
        return callers.ensure_project(db, caller, os.path.abspath(given))
    return find(db, account, given) or callers.ensure_project(db, caller, _repository())


def _repository() -> str:
    """The main working tree, which all of a repository's worktrees have in common."""
    from gateway.coordination import guard

    try:
        return guard.main_worktree(os.getcwd())
    except Invalid:
        return os.getcwd()
