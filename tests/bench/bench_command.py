"""The agents' commands, whole process, beside agent-mail-cli. Both run from compiled bytecode, turn about."""

import compileall
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import gateway
from tests.bench import load
from tests.bench.harness import Row, fresh_site, memory_mb
from tests.support.original import original
from tests.support.served import eventually

PEER = "agent-mail-cli"
REPEAT = 15
SEND = ["send", "--from=p:agent-0", "--to=p:agent-1", "--subject=Status", "--body=The build is green."]
READ = ["read", "p:agent-1"]


def run():
    compileall.compile_dir(Path(gateway.__file__).parent, quiet=1)
    with pair(0) as sites:
        yield from everyday(sites, "empty store")
        yield from waiting(sites)
        yield from under_load(sites[0])
    with pair(10_000) as sites:
        yield compared("`view --once`, 10,000 messages", sites, ["view", "--once"], repeat=3, goal="10x")
    with pair(100_000) as sites:
        yield from everyday(sites, "100,000 messages")
        yield compared("`status`, 100,000 messages", sites, ["status"], repeat=3)
        for args in (["list", "p:agent-1"], ["threads", "p:agent-1"], ["view", "--once"]):
            yield Row(
                f"`{args[0]}`, 100,000 messages", "ms", statistics.median(timed(sites[0], args) for _ in range(5))
            )


@contextmanager
def pair(count):
    """Both tools on the same mail: an hour's traffic between 20 agents, read but for the last 40 messages."""
    with fresh_site() as ours:
        ours.command = [str(Path(sys.executable).with_name("agent-mail"))]
        theirs = original(ours.home.with_name("original"))
        for site in (ours, theirs):
            site.env["HOME"] = str(ours.home.parent)
        theirs.ok("status")
        now = datetime.now(UTC)
        with closing(sqlite3.connect(theirs.home)) as db, db:
            for n in range(count):
                when = (now - timedelta(seconds=3000 * (count - n) / count)).isoformat()
                done = when if n < count - 40 else None
                db.execute(
                    "INSERT INTO messages (id, sender, recipient, subject, body, created, read_at, acked_at)"
                    " VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (
                        str(uuid.uuid4()),
                        f"p:agent-{(n * 7 + 3) % 20}",
                        f"p:agent-{n % 20}",
                        f"Task {n}",
                        "Words. " * 60,
                        when,
                        done,
                        done,
                    ),
                )
        subprocess.run([*ours.command, "status"], env=ours.env | theirs.env, capture_output=True, check=True)
        yield ours, theirs


def timed(site, args, stdin=None):
    start = time.perf_counter()
    subprocess.run([*site.command, *args], env=site.env, input=stdin, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - start) * 1000


def compared(work, sites, args, before=None, repeat=REPEAT, goal=""):
    def once(site):
        if before:
            timed(site, before)
        return timed(site, args)

    ours, theirs = map(statistics.median, zip(*([once(site) for site in sites] for _ in range(repeat)), strict=True))
    return Row(work, "ms", ours, {PEER: theirs}, goal)


def everyday(sites, store):
    for site in sites:
        timed(site, READ)
    yield compared(f"`read` of one message, {store}", sites, READ, before=SEND, goal="2x")
    yield compared(f"`send`, {store}", sites, SEND, goal="2x")
    yield compared(f"`describe`, {store}", sites, ["describe"], goal="2x")
    ours = sites[0]
    ours.ok("hook", "--init", "--agent=p:agent-1")
    yield Row(
        f"`hook` in its cooldown, {store}", "ms", statistics.median(timed(ours, ["hook"], b"{}") for _ in range(REPEAT))
    )
    (ours.home / "hook.json").write_text(json.dumps({"agent": "p:agent-1", "check_every_minutes": 0}))
    yield Row(
        f"`hook` that checks, {store}", "ms", statistics.median(timed(ours, ["hook"], b"{}") for _ in range(REPEAT))
    )


@contextmanager
def armed(site):
    timed(site, [*READ, "--limit=-1"])
    with subprocess.Popen([*site.command, "watch", "p:agent-1"], env=site.env, stdout=subprocess.DEVNULL) as watch:
        try:
            eventually(lambda: site.ok("status", "--agent=p:agent-1")[0]["watch_state"] == "armed")
            yield watch
        finally:
            watch.kill()


def waiting(sites):
    def delay(site, phase):
        with armed(site) as watch:
            time.sleep(phase)  # Spread over the second between the peer's polls.
            start = time.perf_counter()
            with subprocess.Popen([*site.command, *SEND], env=site.env, stdout=subprocess.DEVNULL):
                assert watch.wait() == 0
                return (time.perf_counter() - start) * 1000

    ours, theirs = (statistics.mean(delay(site, step / 8) for step in range(8)) for site in sites)
    yield Row("From the start of `send` until a waiting `watch` exits", "ms", ours, {PEER: theirs}, "10x")

    def cpu_ms(process):
        return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e6

    with armed(sites[0]) as one, armed(sites[1]) as other:
        before = cpu_ms(one), cpu_ms(other)
        time.sleep(10)
        yield Row("Memory of a waiting `watch`", "MB", memory_mb(one.pid), {PEER: memory_mb(other.pid)}, "no more")
        yield Row("Its CPU time in 10 s", "ms", cpu_ms(one) - before[0], {PEER: cpu_ms(other) - before[1]})


def under_load(site):
    site.add("alice", "bob").start()
    mail, stop = load.framed(load.messages(500, 4000)), threading.Event()

    def flood():
        with load.Sender(site.ports.smtp, 20, ("alice", site.password("alice"))) as sender:
            while not stop.is_set():
                sender.send(mail)

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        time.sleep(1)
        times = [timed(site, SEND) for _ in range(2 * REPEAT)]
    finally:
        stop.set()
        thread.join()
    yield Row(f"`send` under full SMTP load on {os.cpu_count()} cores, median", "ms", statistics.median(times))
    yield Row("The same, slowest", "ms", max(times))
