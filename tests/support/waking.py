"""For tests of the dispatcher: a wake command that records its runs, a webhook's receiver, and NATS with workers."""

import asyncio
import json
import os
import queue
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import nats

from gateway.post import accounts, wakes
from tests.support import programs
from tests.support.peers import accepts, free_ports
from tests.support.served import COMMAND, TIMEOUT, eventually

_RECORDER = """
import json, os, sys, time
folder = sys.argv[1]
with open("/dev/stdin") as stdin:
    run = {"stdin": json.load(stdin), "argv": sys.argv[2:], "env": dict(os.environ), "cwd": os.getcwd()}
with open(folder + "/runs", "a") as runs:
    runs.write(json.dumps(run | {"pid": os.getpid(), "parent": os.getppid()}) + "\\n")
while os.path.exists(folder + "/held"):
    time.sleep(0.02)
print("worked")
"""


class Recorder:
    """A wake command that notes each run, and does not end while it is held."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir()
        self.command = [sys.executable, "-IS", "-c", _RECORDER, str(folder)]

    def hold(self):
        (self.folder / "held").touch()

    def release(self):
        (self.folder / "held").unlink(missing_ok=True)

    def runs(self, count=0):
        """All so far, once there are that many."""
        path = self.folder / "runs"
        path.touch()
        eventually(lambda: path.read_text().count("\n") >= count)
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]]

    def subjects(self, count):
        return [[event["subject"] for event in run["stdin"]["events"]] for run in self.runs(count)]


def add_wake(site, name, command, **options):
    """As `wake add`, without the time that a process takes."""
    with site.db() as db, db.transaction():
        wakes.add(db, accounts.get(db, name), command, **{"directory": str(site.home.parent), **options})


def wake_log(site, name, count=0):
    """Oldest first, once that many lines have an end."""

    def lines():
        with site.db() as db, db.snapshot():
            return wakes.log(db, accounts.get(db, name), 1000)[::-1]

    eventually(lambda: sum(line["outcome"] != "running" for line in lines()) >= count)
    return lines()


def outcomes(site, name, count):
    return [line["outcome"] for line in wake_log(site, name, count)]


def is_alive(pid):
    """A zombie is dead, though nobody in a container may ever collect it."""
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Answers with `status`; with None it leaves each request unanswered until it is closed."""

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Receiving)
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        self.status, self.extra_headers = 200, {}
        self.requests, self.closed = queue.SimpleQueue(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def next(self):
        return self.requests.get(timeout=TIMEOUT)

    def handle_error(self, *_):
        """A gateway that is killed resets its connections."""

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Receiving(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        status, body = self.server.status, self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.put(
            Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        )
        if status is None:
            self.server.closed.wait()
            return
        self.send_response(status)
        for name, value in {"Content-Length": "0", **self.server.extra_headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


class Nats:
    """A real nats-server, which keeps its streams across restarts."""

    def __init__(self, folder):
        (self.port,) = free_ports(1)
        self.url = f"nats://127.0.0.1:{self.port}"
        self.env = {"AGENT_MAIL_NATS_URL": self.url}
        self._command = [programs.require("nats-server"), "-js", "-sd", str(folder), "-a", "127.0.0.1"]
        self.process = None

    def start(self, *flags):
        self.process = subprocess.Popen([*self._command, "-p", str(self.port), *flags], stderr=subprocess.DEVNULL)
        eventually(lambda: accepts(self.port))
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process:
            self.process.send_signal(how)
            self.process.wait(TIMEOUT)
            self.process = None

    def ask(self, work):
        """The result of `work(jetstream)`."""

        async def connected():
            async with await nats.connect(self.url) as client:
                return await work(client.jetstream(timeout=TIMEOUT))

        return asyncio.run(connected())

    def count(self, stream="AGENT_MAIL_EVENTS"):
        async def count(jetstream):
            return sum(info.state.messages for info in await jetstream.streams_info() if info.config.name == stream)

        return self.ask(count)

    def messages(self, count, stream="AGENT_MAIL_EVENTS"):
        """All in the stream, once there are that many."""

        async def read(jetstream):
            state = (await jetstream.stream_info(stream)).state
            return [await jetstream.get_msg(stream, seq) for seq in range(state.first_seq, state.last_seq + 1)]

        eventually(lambda: self.count(stream) >= count)
        return self.ask(read)


@contextmanager
def worker(site, bus, name, *flags, pool="builders", url=None):
    """`agent-mail worker`, with a folder and home of its own as if on another machine."""
    folder = site.home.with_name(name)
    folder.mkdir(exist_ok=True)
    command = [*COMMAND, "worker", "--gateway", url or site.url, "--name", name, *flags]
    command += ["--key-file", site.home / "pools" / f"{pool}.key"]
    env = site.env | bus.env | {"AGENT_MAIL_HOME": str(folder / "unused"), "PYTHONPATH": os.getcwd()}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, env=env, cwd=folder, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            assert json.loads(process.stdout.readline() or "{}") == {"ready": True, "pool": pool, "name": name}
            yield process
        finally:
            process.terminate()
            process.wait(TIMEOUT)
    assert "Traceback" not in (folder / "log").read_text()
    assert not (folder / "unused").exists()
