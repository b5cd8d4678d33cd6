"""Writes the Git archive, one commit a batch. The server runs this as a process of its own, at low priority.

Invariant: the store hears that a batch is done only after its commit is on disk, and writing a batch again gives the
same files. So a crash at any point loses nothing and repeats nothing.
"""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from gateway import clock
from gateway.coordination import git, records
from gateway.coordination.records import Record
from gateway.errors import GatewayError
from gateway.home import Home
from gateway.mail import names
from gateway.store import archive, database, messages, profiles, projects
from gateway.store.archive import Batch
from gateway.store.database import Database

_BATCH = 4000
_WAIT_SECONDS = 60
_RECENT_COMMITS = 5
_LOGGED_LINES = 100
_LOOSE_OBJECTS = 2000
# Nothing of the user's own Git setup applies: no hooks, signing, filters or ignored files.
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "agent-mail" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": names.address(names.DAEMON) for role in ("AUTHOR", "COMMITTER")},
}
_CONFIG = {"core.fsync": "added,reference", "core.fsyncMethod": "batch", "core.autocrlf": "false"}


def folder_of(home: Home) -> Path:
    return Path(home.path("archive"))


def catch_up(db: Database) -> int:
    """Record all that had happened when it was called. Returns how many commits that took."""
    folder, commits = folder_of(db.home), 0
    os.umask(0o077)  # For the files that Git makes too. Only a process that does nothing else calls this.
    with archive.sole_writer(db.home, _WAIT_SECONDS):
        if not projects.every(db):
            return 0
        _prepare(db, folder)
        while True:
            with db.snapshot():
                batch = archive.next_batch(db, _BATCH)
            written = _write(db, folder, batch)
            commit = _commit(folder, written)
            with db.transaction():
                archive.mark_done(db, batch)
                if commit:
                    _note_commit(db, commit, list(written.values()))
            commits += bool(commit)
            if not (batch.more and archive.is_behind(db)):
                break
        if commits and int(_git(folder, "count-objects").split()[0]) > _LOOSE_OBJECTS:
            _git(folder, "repack", "-d", "-q", "--geometric=2")
    return commits


def _prepare(db: Database, folder: Path) -> None:
    if not (folder / ".git").is_dir():
        # It is new or was deleted, so it gets all that the store still has.
        with db.transaction():
            archive.start_over(db)
        draft = folder.with_name("archive.new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(0o700)
        _git(draft, "init", "--quiet", "--initial-branch=main", "--template=")
        for key, value in _CONFIG.items():
            _git(draft, "config", key, value)
        folder.mkdir(0o700, exist_ok=True)
        (draft / ".git").rename(folder / ".git")
        draft.rmdir()
    # We are the only writer, so a lock is one that a crash left.
    for lock in ("index.lock", "HEAD.lock", "refs/heads/main.lock"):
        (folder / ".git" / lock).unlink(missing_ok=True)


def _write(db: Database, folder: Path, batch: Batch) -> dict[str, Record]:
    """Returns the records by path, without their text."""
    known = {project.id: project for project in projects.every(db)}
    written: dict[str, Record] = {}

    def put(project_id: int, record: Record) -> None:
        path = f"projects/{known[project_id].slug}/{record.path}"
        if path not in written:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(record.text.encode())
            written[path] = record._replace(text="")

    touched = set()
    for project_id, record in _records(db, batch):
        if project_id in known:
            put(project_id, record)
            touched.add(project_id)
    for project_id in touched:
        put(project_id, records.of_project(known[project_id]))
    return written


def _records(db: Database, batch: Batch) -> Iterator[tuple[int, Record]]:
    for profile, _ in batch.profiles:
        yield profile.project_id, records.of_profile(profile)
    for reservation, _ in batch.reservations:
        yield reservation.project_id, records.of_reservation(reservation)
    for project_id, uuid in batch.mail:
        with db.snapshot():
            record = (message := messages.by_uuid(db, uuid)) and records.of_message(db, message)
        if record:
            yield project_id, record


def _commit(folder: Path, written: dict[str, Record]) -> str | None:
    """By plumbing, since `git commit` would look at every file of the archive each time."""
    if not written:
        return None
    _git(folder, "update-index", "--add", "-z", "--stdin", stdin="\0".join(written))
    tree = _git(folder, "write-tree")
    parent, _, parent_tree = _git(folder, "log", "-1", "--format=%H %T", check=False).partition(" ")
    if tree == parent_tree:
        return None
    work = [record for record in written.values() if record.account]
    counts = Counter(record.path.partition("/")[0] for record in work)
    subject = ", ".join(f"{count} {kind if count > 1 else kind[:-1]}" for kind, count in sorted(counts.items()))
    lines = "".join(f"{names.identity(record.account)} {record.summary[:150]}\n" for record in work[:_LOGGED_LINES])
    commit = _git(
        folder, "commit-tree", tree, *(("-p", parent) if parent else ()), stdin=f"Record {subject}\n\n{lines}"
    )
    _git(folder, "update-ref", "HEAD", commit)
    return commit


def _note_commit(db: Database, commit: str, written: list[Record]) -> None:
    counts = Counter(record.account for record in written)
    for account, record in {record.account: record for record in written}.items():
        if profile := profiles.named(db, account):
            more = f", and {counts[account] - 1} more" if counts[account] > 1 else ""
            entry = {"commit": commit, "time": clock.iso(clock.now()), "summary": record.summary[:150] + more}
            recent = [entry, *profiles.recent_commits(db, profile.account_id)]
            profiles.set_recent_commits(db, profile.account_id, recent[:_RECENT_COMMITS])


def _git(folder: Path, *arguments: str, stdin: str = "", check: bool = True) -> str:
    return git.run(str(folder), *arguments, stdin=stdin.encode(), env=_ENVIRONMENT, check=check)


def main(root: str) -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    try:
        with closing(database.connect(Home(root))) as db:
            catch_up(db)
    except (GatewayError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(sys.argv[1])
