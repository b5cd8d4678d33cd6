"""Making and finding projects, and their credentials."""

from __future__ import annotations

import os
import posixpath
import re
import unicodedata

from gateway.coordination import patterns
from gateway.errors import Invalid, NotFound
from gateway.home import remove_file, write_file
from gateway.lean import TYPE_CHECKING
from gateway.post import credentials
from gateway.store import projects
from gateway.store.database import Database
from gateway.store.projects import Project

if TYPE_CHECKING:
    from collections.abc import Sequence

# With a suffix, a dot and an agent's name, it must fit an address's 64 characters.
_MAX_SLUG = 26
_MAX_KEY = 1024


def key_for(path: str) -> str:
    """The one spelling of a project's folder. The folder need not exist here."""
    if os.name == "nt" or path[1:3] == ":\\":
        path = path.replace("\\", "/")
    if not patterns.is_absolute(path) or len(path) > _MAX_KEY or not path.isprintable():
        raise Invalid(f"{path[:200]!r} is not a project's key. Give its folder's absolute path, such as /src/backend.")
    return os.path.realpath(path).replace(os.sep, "/") if os.path.isabs(path) else posixpath.normpath(path)


def slug_for(db: Database, key: str) -> str:
    """The slug that a new project with this key would get."""
    letters = unicodedata.normalize("NFKD", key.rpartition("/")[2].casefold())
    name = re.sub(r"[^a-z0-9]+", "-", re.sub("[\u0300-\u036f]", "", letters)).strip("-")
    slug = name = name[:_MAX_SLUG].rstrip("-") or "project"
    number = 1
    while projects.by_slug(db, slug):
        number += 1
        slug = f"{name}-{number}"
    return slug


def ensure(db: Database, path: str, confirmed: bool) -> Project:
    """`confirmed` says that the caller has the owner's rights, so the gateway may open files in that folder."""
    key = key_for(path)
    project = projects.by_key(db, key) or projects.create(db, slug_for(db, key), key, confirmed)
    return projects.confirm(db, project) if confirmed and not project.confirmed else project


def find(db: Database, key: str) -> Project | None:
    """By its folder or its slug."""
    if found := projects.by_key(db, key) or projects.by_slug(db, key.strip().lower()):
        return found
    return projects.by_key(db, key_for(key)) if patterns.is_absolute(key.replace("\\", "/")) else None


def get(db: Database, key: str) -> Project:
    if project := find(db, key):
        return project
    raise unknown(key, projects.every(db))


def unknown(key: str, known: Sequence[Project]) -> NotFound:
    from difflib import get_close_matches

    keys = {spelling: project.human_key for project in known for spelling in (project.human_key, project.slug)}
    above = [project.human_key for project in known if key.startswith(project.human_key + "/")]
    close = list(dict.fromkeys([*above, *(keys[one] for one in get_close_matches(key[:200], keys))]))
    guess = f" Did you mean {' or '.join(close)}?" if close else ""
    return NotFound(f"No such project: {key[:200]}.{guess} For a new one, call ensure_project with its absolute path.")


def covering(db: Database, folder: str) -> Project | None:
    """The innermost project that this folder lies in."""
    key = key_for(folder) + "/"
    above = [project for project in projects.every(db) if key.startswith(project.human_key.rstrip("/") + "/")]
    return max(above, key=lambda project: len(project.human_key), default=None)


def of_account(db: Database, account_name: str) -> Project | None:
    slug, dot, _ = account_name.partition(".")
    return projects.by_slug(db, slug) if dot else None


def issue_credential(db: Database, project: Project) -> str:
    """Replace the project's credential. Returns the file that holds the new one."""
    revoke_credential(db, project)
    _, key = credentials.issue(db, None, projects.CREDENTIAL, {"project": project.id})
    write_file(_credential_file(db, project), key.encode() + b"\n")
    return _credential_file(db, project)


def revoke_credential(db: Database, project: Project) -> bool:
    remove_file(_credential_file(db, project))
    return projects.revoke_credential(db, project.id)


def remove(db: Database, project: Project) -> None:
    revoke_credential(db, project)
    projects.delete(db, project.id)


def _credential_file(db: Database, project: Project) -> str:
    return db.home.credential_file(f"project@{project.slug}")  # No account's name has an @.
