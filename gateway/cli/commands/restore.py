"""Put a backup in the home's place. Stop the server first.

Mail clients then fetch their folders afresh. If a relay is linked, the old home may have sent mail after the backup. So
queued mail becomes `unknown` until you approve it, scheduled drafts lose their time, and wakes are stopped.

examples:
  agent-mail restore mail.zip --replace
  AGENT_MAIL_HOME=/srv/mail agent-mail restore mail.zip --moved
"""

from argparse import ArgumentParser, Namespace

from gateway.cli import chores
from gateway.home import Home


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="from `agent-mail backup`")
    parser.add_argument("--replace", action="store_true", help="move what the home holds into replaced-DATE/ there")
    parser.add_argument(
        "--moved", action="store_true", help="the old home was stopped before the backup, for good: let all go on"
    )
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> dict[str, object]:
    from gateway.post import restore

    with chores.working() as report:
        return restore.run(Home(), chores.path(args.file), args.replace, args.moved, report)
