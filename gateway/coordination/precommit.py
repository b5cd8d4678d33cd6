"""The program that the commit guard runs. It reads the store itself, so it needs no server."""

from __future__ import annotations

import os
import sys
import unicodedata
from contextlib import closing

from gateway import clock
from gateway.coordination import git, globs
from gateway.errors import GatewayError
from gateway.home import Home
from gateway.mail import names
from gateway.store import database, projects, reservations
from gateway.store.database import Database
from gateway.store.projects import Project
from gateway.store.reservations import Reservation

_SHOWN_RESERVATIONS, _SHOWN_FILES = 20, 5
_BYPASS = "To commit anyway: AGENT_MAIL_BYPASS=1 git commit"

Clashes = dict[Reservation, list[str]]


def main() -> int:
    committer = os.environ.get("AGENT_NAME", "").strip()
    try:
        clashes = _check(committer)
    except GatewayError as error:
        print(f"agent-mail: cannot check file reservations. {error}\n{_BYPASS}", file=sys.stderr)
        return 1
    if clashes:
        print(_refusal(clashes, committer), file=sys.stderr)
    return int(bool(clashes))


def _check(committer: str) -> Clashes:
    items = git.run(None, "config", "--local", "-z", "--get-regexp", r"^agent-mail\.").split("\0")
    config = [item.removeprefix("agent-mail.").partition("\n")[::2] for item in items]
    home, root = Home(dict(config)["home"]), dict(config)["root"]
    if not os.path.exists(home.database):
        return {}
    staged = _staged()
    clashes: Clashes = {}
    with closing(database.connect(home)) as db:
        for key, slug in config:
            if key == "project" and (project := projects.by_slug(db, slug)):
                clashes |= _clashes(db, project, _in_project(staged, root, project.human_key), committer)
    if clashes and git.run(None, "rev-parse", "--quiet", "--verify", "MERGE_HEAD", check=False):
        # What a merge brings in unchanged is not the committer's work.
        own = set(_staged("MERGE_HEAD"))
        clashes = {held: kept for held, files in clashes.items() if (kept := [file for file in files if file in own])}
    return clashes


def _staged(*against: str) -> list[str]:
    """A rename counts as both of its paths."""
    options = ("--cached", "--name-only", "-z", "--no-renames", "--no-relative", "--ignore-submodules=none")
    return git.run(None, "diff", *options, *against, "--").split("\0")[:-1]


def _in_project(staged: list[str], root: str, folder: str) -> dict[str, str]:
    """Each path by which a reservation may name a file, with the file.

    Repositories that share a project's key may lie anywhere, so a path from the repository's top always counts, unless
    the project is only a part of the repository. For a repository inside the project, so does one from the project's.
    """
    root, folder = (path.replace(os.sep, "/").rstrip("/") + "/" for path in (root, folder))
    paths = {} if folder.startswith(root) else {file: file for file in staged}
    paths |= {(root + file)[len(folder) :]: file for file in staged if (root + file).startswith(folder)}
    return {unicodedata.normalize("NFC", path): file for path, file in paths.items()}


def _clashes(db: Database, project: Project, files: dict[str, str], committer: str) -> Clashes:
    name = names.local_name(committer)
    own = (name, f"{project.slug}.{name}")
    paths = globs.Paths(list(files))
    return {
        held: list(dict.fromkeys(files[path] for path in covered))
        for held in reservations.live(db, project.id)
        if held.exclusive and held.account not in own and (covered := paths.covered_by(held.path))
    }


def _refusal(clashes: Clashes, committer: str) -> str:
    lines = ["agent-mail: this commit touches files that another agent has reserved.", ""]
    for held, files in list(clashes.items())[:_SHOWN_RESERVATIONS]:
        minutes = (held.expires - clock.now()) // 60_000_000 + 1
        lines += [
            f"  {held.agent} holds {_plain(held.path)} (reservation {held.id})",
            f"    reason:  {held.reason or 'none given'}",
            f"    expires: {clock.iso(held.expires)[:19]}Z, within {minutes} min",
            *(f"    file:    {_plain(file)}" for file in files[:_SHOWN_FILES]),
        ]
        if len(files) > _SHOWN_FILES:
            lines.append(f"    and {len(files) - _SHOWN_FILES} more files")
    if len(clashes) > _SHOWN_RESERVATIONS:
        lines.append(f"  and {len(clashes) - _SHOWN_RESERVATIONS} more reservations")
    who = f"You are {_plain(committer)} (AGENT_NAME)." if committer else "If the holder is you, set AGENT_NAME to that."
    return "\n".join([*lines, "", f"Ask the holder to release them, wait, or unstage those files. {who}", _BYPASS])


def _plain(text: str) -> str:
    """A file's name may hold anything, and this goes to a terminal."""
    return text if text.isprintable() else repr(text)


if __name__ == "__main__":
    sys.exit(main())
