"""One server to a home: its lock, and what it tells the command about itself."""

from __future__ import annotations

import json
import os
import sqlite3
from contextlib import closing, contextmanager

from gateway.errors import Conflict
from gateway.home import Home, remove_file, write_file
from gateway.lean import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Iterator


class Ports(NamedTuple):
    smtp: int
    smtps: int
    imap: int
    imaps: int
    http: int


class Serving(NamedTuple):
    pid: int
    host: str  # where a program on this machine reaches it
    ports: Ports
    trust_loopback: bool

    @property
    def url(self) -> str:
        return f"http://{f'[{self.host}]' if ':' in self.host else self.host}:{self.ports.http}"


@contextmanager
def claim(home: Home) -> Iterator[None]:
    """Be this home's server."""
    from gateway.store import locks

    other = running(home)
    refusal = (
        f"A server{f' (process {other.pid})' if other else ''} is already running on {home.root}. "
        "Use that one, stop it, or set AGENT_MAIL_HOME to another folder."
    )
    # The short wait outlasts a command that is only looking.
    with locks.held(home, "server.lock", 0.25, Conflict(refusal)):
        remove_file(home.path("server.json"))
        try:
            yield
        finally:
            remove_file(home.path("server.json"))


def announce(home: Home, server: Serving) -> None:
    write_file(home.path("server.json"), json.dumps({**server._asdict(), "ports": server.ports._asdict()}).encode())


def running(home: Home) -> Serving | None:
    """The server that is listening on this home now, if any."""
    try:
        with open(home.path("server.json"), "rb") as file:
            state = json.load(file)
    except FileNotFoundError:
        return None
    if not os.path.exists(home.path("server.lock")):
        return None
    with closing(sqlite3.connect(home.path("server.lock"), timeout=0)) as probe:
        try:
            probe.execute("PRAGMA schema_version")
        except sqlite3.OperationalError:
            return Serving(state["pid"], state["host"], Ports(**state["ports"]), state["trust_loopback"])
    return None
