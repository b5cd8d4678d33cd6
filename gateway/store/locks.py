"""Locks between processes. Each is SQLite's lock on an empty file: that works everywhere, and ends with the process."""

from __future__ import annotations

import os
import sqlite3
from contextlib import closing, contextmanager

from gateway.home import Home
from gateway.lean import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterator


@contextmanager
def held(home: Home, name: str, wait_seconds: float, refusal: Exception) -> Iterator[None]:
    """Raises `refusal` if another holds it for longer than the wait."""
    path = home.path(name)
    if not os.path.exists(path):  # Closing a file drops every lock that this process has on it.
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    with closing(sqlite3.connect(path, timeout=wait_seconds, isolation_level=None)) as lock:
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.OperationalError:
            raise refusal from None
        yield
