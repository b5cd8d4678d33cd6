"""Bring the Git archive of the projects' mail, profiles and reservations up to date, and print where it is.

A running server or `agent-mail mcp` does this by itself, every few seconds.

examples:
  agent-mail archive
  git -C ~/.agent-mail/archive log --stat
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import runner


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_run)


def _run(_: Namespace) -> dict[str, object]:
    from gateway.coordination import archive

    with runner.store() as db:
        return {"path": str(archive.folder_of(db.home)), "new_commits": archive.catch_up(db)}
