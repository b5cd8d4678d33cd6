"""Write the whole home into one file. The server may keep running.

The file holds all mail and every secret, unencrypted. Only you can read it: keep it so.

examples:
  agent-mail backup ~/backups
  agent-mail backup /mnt/usb/mail.zip --compress
"""

import os
import time
from argparse import ArgumentParser, Namespace

from gateway.cli import chores
from gateway.home import make_folder


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a new file, or a folder in which to make a dated one")
    parser.add_argument("--compress", action="store_true", help="smaller and slower")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> dict[str, object]:
    from gateway.post import backup

    home, target = chores.used_home(), chores.path(args.path)
    if target.is_dir() or args.path.endswith(("/", os.sep)):
        target /= time.strftime("agent-mail-%Y%m%dT%H%M%SZ.zip", time.gmtime())
    with chores.working() as report:
        make_folder(str(target.parent))
        return backup.make(home, target, args.compress, report)
