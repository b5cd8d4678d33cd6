"""Open the web page in your browser, with a sign-in link that works once.

The link is good for ten minutes. It is printed only on a terminal; elsewhere the result names the file that holds it.

examples:
  agent-mail open
  agent-mail open --no-browser
  agent-mail open --sign-out
"""

import html
import os
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from gateway import clock
from gateway.cli import runner
from gateway.errors import Unavailable
from gateway.home import Home, write_file
from gateway.post import sessions
from gateway.store import page, serving


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--no-browser", action="store_true", help="only make the link")
    parser.add_argument("--sign-out", action="store_true", help="make no link, and sign every browser out")
    parser.set_defaults(run=_run)


def _run(args: Namespace) -> dict[str, object]:
    with runner.store() as db:
        if args.sign_out:
            with db.transaction():
                page.end_sessions(db)
            return {"signed_out": True}
        if not (server := serving.running(db.home)):
            raise Unavailable(f"No server is running on {db.home.root}. Start one with: agent-mail serve")
        with db.transaction():
            link = f"{server.url}/mail/sign-in?code={sessions.new_link(db)}"
    link_file = db.home.path("page", "link")
    write_file(link_file, link.encode() + b"\n")
    on_terminal = sys.stdout.isatty()
    return {
        **({"link": link} if on_terminal else {}),
        "link_file": link_file,
        "page": f"{server.url}/mail",
        "expires": clock.iso(clock.after(sessions.LINK_SECONDS)),
        "browser": on_terminal and not args.no_browser and _launch(db.home, link),
    }


def _launch(home: Home, link: str) -> bool:
    """Any user can read a program's arguments, so the browser is given a private file that leads to the link."""
    # Without a display Python would pick a text browser, which takes over the terminal and uses up the link.
    if sys.platform == "linux" and not any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        return False
    path = home.path("page", "open.html")
    write_file(path, f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">\n'.encode())
    # In a process of its own, so that the browser's chatter stays out of our JSON and we need not wait for it.
    quiet = subprocess.DEVNULL
    command = [sys.executable, "-I", "-m", "webbrowser", "-t", Path(path).as_uri()]
    subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    return True
