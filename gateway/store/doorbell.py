"""Tells other processes that a commit happened. A ring is only a hint: waiters read the store, and also poll slowly.

Each waiter holds a named pipe open in the home, named for its topic. Unlike a socket, a pipe has no limit on its path,
crosses a container's mount, and shows at once that its reader has died. Where there are no pipes, waiters poll quickly.
"""

from __future__ import annotations

import errno
import os
import time

from gateway.home import Home, make_folder, remove_file
from gateway.lean import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Collection

# A mailbox's id, or a word without a dot.
Topic = int | str
ANY = "any"  # hears every ring
EVENTS = "events"
ACCOUNTS = "accounts"  # and their credentials
_TURN = "turn"

_POLL_SECONDS = 5.0
_POLL_SECONDS_WITHOUT_PIPE = 0.05


class Waiter:
    """Make it before reading the store, so that no commit falls between the read and the wait."""

    def __init__(self, home: Home, topic: Topic = ANY) -> None:
        self.name = f"{topic}.{os.urandom(8).hex()}"
        self._path = home.path("waiters", self.name)
        self.descriptor: int | None = None
        self.poll_seconds = _POLL_SECONDS_WITHOUT_PIPE
        # Opened under another name, since a ringer removes a pipe that has no reader.
        draft = home.path("waiters", "." + self.name)
        try:
            make_folder(home.path("waiters"))
            os.mkfifo(draft, 0o600)
        except (AttributeError, OSError):
            return
        self.descriptor = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        os.rename(draft, self._path)
        self.poll_seconds = _POLL_SECONDS

    @classmethod
    def for_turns(cls, home: Home) -> Waiter:
        """The server's waiter, rung by whoever wants the write lock."""
        return cls(home, _TURN)

    def wait(self, seconds: float = _POLL_SECONDS) -> None:
        """Return at a ring, after `seconds`, or when it is time to poll."""
        seconds = max(0, min(seconds, self.poll_seconds))
        if self.descriptor is None:
            time.sleep(seconds)
            return
        import select

        poller = select.poll()  # select() fails on descriptors above 1023.
        poller.register(self.descriptor, select.POLLIN)
        if poller.poll(seconds * 1000):
            self.clear()

    def clear(self) -> None:
        """Forget the rings so far. Call it only when the descriptor is readable."""
        assert self.descriptor is not None
        os.read(self.descriptor, 65536)

    def close(self) -> None:
        if self.descriptor is not None:
            remove_file(self._path)
            os.close(self.descriptor)
            self.descriptor = None


def ring(home: Home, topics: Collection[Topic], but: str = "") -> None:
    """Ring every waiter on these topics, except the one named. Never raises: the commit has happened."""
    if topics:
        _ring(home, {ANY, *map(str, topics)}, but)


def ask_for_turn(home: Home) -> None:
    _ring(home, {_TURN})


def _ring(home: Home, topics: set[str], but: str = "") -> None:
    folder = home.path("waiters")
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for name in names:
        if name != but and name.partition(".")[0] in topics:
            try:
                _knock(os.path.join(folder, name))
            except OSError:  # The pipe is full of rings already, or its waiter has just left.
                continue


def _knock(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno == errno.ENXIO:
            os.remove(path)
        raise
    try:
        os.write(descriptor, b"!")
    finally:
        os.close(descriptor)
