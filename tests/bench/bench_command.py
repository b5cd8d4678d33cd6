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
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import gateway
from gateway import clock, ids
from gateway.post import acting, compose, deliver
from gateway.post.compose import Outgoing
from gateway.store import entries, mailboxes
from tests.bench import load
from tests.bench.harness import Row, fresh_site, memory_mb
from tests.support.original import original
from tests.support.served import eventually

PEER = "agent-mail-cli"
REPEAT = 15
SEND = ["send", "--from=p:agent-0", "--to=p:agent-1", "--subject=Status", "--body=The build is green."]
BODY = "Words. " * 60
READ = ["read", "p:agent-1"]


def run():
    compileall.compile_dir(Path(gateway.__file__).parent, quiet=1)
    with pair(0) as sites:
        yield from everyday(sites, "empty store")
        yield from waiting(sites)
        yield from under_load(sites[0])
    with pair(10_000, imported=True) as sites:
        sites[0].env["AGENT_MAIL_DB"] = str(sites[1].home)
        yield Row("First import of 10,000 messages", "ms", timed(sites[0], ["status"]))
        yield compared("`view --once`, 10,000 messages", sites, ["view", "--once"], repeat=3, goal="10x")
    with pair(100_000) as sites:
        yield from everyday(sites, "100,000 messages")
        yield compared("`status`, 100,000 messages", sites, ["status"], repeat=3)
        for args in (["list", "p:agent-1"], ["threads", "p:agent-1"], ["view", "--once"]):
            yield Row(
                f"`{args[0]}`, 100,000 messages", "ms", statistics.median(timed(sites[0], args) for _ in range(5))
            )


@contextmanager
def pair(count, imported=False):
    """Both tools with the same mail, unless ours is to import it."""
    with fresh_site() as ours:
        ours.command = [str(Path(sys.executable).with_name("agent-mail"))]
        theirs = original(ours.home.with_name("original"))
        for site in (ours, theirs):
            site.env["HOME"] = str(ours.home.parent)
            site.ok("status")
        fill_theirs(theirs, traffic(count))
        if not imported:
            fill_ours(ours, traffic(count))
        yield ours, theirs


def traffic(count):
    """Sender, recipient, time and whether it is dealt with: 50 minutes between 20 agents, the last 40 unread."""
    start = clock.after(-3000)
    for n in range(count):
        yield f"p:agent-{(n * 7 + 3) % 20}", f"p:agent-{n % 20}", start + 3000 * 10**6 * n // count, n < count - 40


def fill_theirs(site, mail):
    columns = "id, sender, recipient, subject, body, created, read_at, acked_at"
    rows = (
        (ids.new_uuid(), sender, to, "Task", BODY, clock.iso(when), *[clock.iso(when) if done else None] * 2)
        for sender, to, when, done in mail
    )
    with closing(sqlite3.connect(site.home)) as db, db:
        db.executemany(f"INSERT INTO messages ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)


def fill_ours(site, mail):
    with site.db() as db, db.transaction():

        @cache
        def route(sender, to):
            author, reader = acting.ensure(db, sender), acting.ensure(db, to)
            letter = compose.submission(db.home, author, Outgoing([to], subject="Task", text=BODY), "command").letter
            return author, letter, mailboxes.standard(db, author.id, "Sent"), mailboxes.standard(db, reader.id, "INBOX")

        for sender, to, when, done in mail:
            author, letter, sent, inbox = route(sender, to)
            message = deliver.record(db, letter._replace(uuid=ids.new_uuid()), "local", "command", author, created=when)
            entries.add(db, sent, message.id, message.size, entries.SENDER, flags=entries.SEEN)
            marks = {"flags": entries.SEEN, "keywords": [entries.ACKED]} if done else {}
            entries.add(db, inbox, message.id, message.size, entries.TO, received=when, **marks)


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
