"""Shows frames, and reads keys."""

from __future__ import annotations

import os
import shutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from gateway.cli import output
from gateway.cli.agent import session
from gateway.cli.dashboard import drawing, scene
from gateway.cli.dashboard.drawing import Options
from gateway.store.database import Database

# The alternate screen, with no cursor and no wrapping; and back.
_ENTER, _LEAVE = b"\x1b[?1049h\x1b[?25l\x1b[?7l", b"\x1b[?7h\x1b[?25h\x1b[?1049l"
_KEY_POLL_SECONDS = 0.05


def show(db: Database, options: Options, interval: float) -> None:
    if not options.live:
        return output.write(("\n".join(_frame(db, options)) + "\n").encode())
    if sys.platform == "win32":
        os.system("")  # A side effect of cmd.exe: the console then takes escape sequences.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _screen(), _keyboard() as key_within:
        while True:
            session.take_in(db)
            output.write(("\x1b[H" + "\r\n".join("\x1b[2K" + line for line in _frame(db, options))).encode())
            for key in key_within(interval).lower():
                if key in "q\x03\x04":
                    return None
                other = "flow" if options.panel == "recent" else "recent"
                options = options._replace(panel={"\t": other, "f": "flow", "r": "recent"}.get(key, options.panel))
    return None


def _frame(db: Database, options: Options) -> list[str]:
    width, height = shutil.get_terminal_size((100, 30))
    height -= not options.live  # The prompt comes back on the last line.
    return drawing.frame(scene.gather(db, options.window, height), options, max(width, 40), max(height, 8))


@contextmanager
def _screen() -> Iterator[None]:
    output.write(_ENTER)
    try:
        yield
    finally:
        output.write(_LEAVE)


@contextmanager
def _keyboard() -> Iterator[Callable[[float], str]]:
    """Gives a function that waits some seconds at most for keys."""

    def none_within(seconds: float) -> str:
        time.sleep(seconds)
        return ""

    if not sys.stdin.isatty():
        yield none_within
    elif sys.platform == "win32":
        import msvcrt

        def key_within(seconds: float) -> str:
            deadline = time.monotonic() + seconds
            while not msvcrt.kbhit() and time.monotonic() < deadline:
                time.sleep(_KEY_POLL_SECONDS)
            return msvcrt.getwch() if msvcrt.kbhit() else ""

        yield key_within
    else:
        import select
        import termios
        import tty

        def keys_within(seconds: float) -> str:
            ready = select.select([sys.stdin], [], [], seconds)[0]
            return (os.read(sys.stdin.fileno(), 64).decode(errors="ignore") or "q") if ready else ""

        before = termios.tcgetattr(sys.stdin)
        try:
            tty.setcbreak(sys.stdin)
            yield keys_within
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
