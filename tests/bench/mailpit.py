"""Mailpit on loopback, keeping every message in a database on disk."""

import json
import subprocess
import tempfile
import urllib.request
from contextlib import contextmanager
from typing import NamedTuple

from tests.support import programs
from tests.support.peers import accepts, free_ports
from tests.support.served import eventually


class Mailpit(NamedTuple):
    smtp: int
    http: int

    def total(self):
        with urllib.request.urlopen(f"http://127.0.0.1:{self.http}/api/v1/messages?limit=1") as reply:
            return json.load(reply)["total"]


@contextmanager
def mailpit():
    program, ports = programs.require("mailpit"), Mailpit(*free_ports(2))
    with tempfile.TemporaryDirectory(prefix="mailpit-") as folder:
        command = [program, "--quiet", "--max=0", "--disable-version-check", "--smtp-disable-rdns"]
        command += [
            f"--database={folder}/mail.db",
            f"--smtp=127.0.0.1:{ports.smtp}",
            f"--listen=127.0.0.1:{ports.http}",
        ]
        with subprocess.Popen(command) as process:
            try:
                eventually(lambda: accepts(ports.smtp) and accepts(ports.http))
                yield ports
            finally:
                process.terminate()
