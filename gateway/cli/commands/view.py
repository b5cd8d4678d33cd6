"""A live dashboard for people: who is listening, who is stuck, and who writes to whom. It changes no mail.

Tab, r and f switch between recent mail and its flow; q quits. From 118 columns both show.

examples:
  agent-mail view
  agent-mail view --once --window 240 --panel flow
"""

import os
import sys
from argparse import ArgumentParser, Namespace

from gateway.cli.arguments import Problems


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--window", type=float, default=60, metavar="MINUTES", help="how far back to look (default 60)")
    parser.add_argument("--interval", type=float, default=1, metavar="SECONDS", help="between frames (default 1)")
    parser.add_argument("--once", action="store_true", help="print one frame and exit, as it does into a pipe")
    parser.add_argument("--panel", choices=("recent", "flow"), default="recent", help="the lower panel")
    parser.add_argument("--ascii", action="store_true", help="draw with ASCII only")
    parser.add_argument("--no-color", action="store_true", help="also by the NO_COLOR variable")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> None:
    from gateway.cli.agent import session
    from gateway.cli.dashboard import drawing, terminal

    problems = Problems()
    if not 0.1 <= args.window <= 5_000_000:
        problems.append(f"--window is in minutes, from 0.1 to 5000000, not {args.window:g}.")
    if not 0.05 <= args.interval <= 3600:
        problems.append(f"--interval is in seconds, from 0.05 to 3600, not {args.interval:g}.")
    problems.report("view")
    on_terminal = sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    color = on_terminal and not (args.no_color or os.environ.get("NO_COLOR"))
    options = drawing.Options(args.window * 60, args.panel, args.ascii, color, live=on_terminal and not args.once)
    with session.Store() as db:
        terminal.show(db, options, args.interval)
