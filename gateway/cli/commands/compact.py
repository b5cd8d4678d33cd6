"""Free the space of deleted mail now. A running server does this by itself, every ten minutes.

Beside a server, mail that was deleted in the last ten minutes waits, as a mail client may still ask for it.

examples:
  agent-mail compact
"""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from gateway.cli import chores
from gateway.post import housekeeping
from gateway.store import database, gauges


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_run)


def _run(_: Namespace) -> dict[str, object]:
    home = chores.used_home()
    before = sum(gauges.disk_bytes(home).values())
    with closing(database.connect(home)) as db:
        housekeeping.tidy_now(db, everything=True)
    return {"bytes_before": before, "bytes_after": sum(gauges.disk_bytes(home).values())}
