"""Mail accepted over SMTP and readable, beside Postfix + Dovecot and Mailpit.

Ours and Postfix are signed in to, so ours also files a copy in Sent. The servers take turns; the median round counts.
"""

import imaplib
import re
import statistics
import time
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

from tests.bench import load
from tests.bench.bench_imap import wait_for_index
from tests.bench.harness import Row, fresh_site, memory_mb
from tests.bench.mailpit import mailpit
from tests.support import peers
from tests.support.served import eventually
from tests.support.waking import Receiver, add_wake

ROUNDS = 3
LASTING = 24_000
OURS, PAIR = "ours", "Postfix + Dovecot"
WORK = [
    ("4 KB messages, 20 connections", 2000, 4096, 20, "2x the faster"),
    ("4 KB messages, 1 connection", 1000, 4096, 1, "2x Postfix + Dovecot, ahead of Mailpit"),
    ("5 MB messages, 4 connections", 24, 5_000_000, 4, "2x the faster"),
    ("5 MB messages, 1 connection", 12, 5_000_000, 1, "2x the faster"),
]


class Server(NamedTuple):
    port: int
    login: tuple | None
    readable: object  # gives the number of messages that bob can read
    imap: imaplib.IMAP4 | None = None


def run():
    with ExitStack() as stack:
        site = stack.enter_context(fresh_site()).add("alice", "bob").start()
        yield Row("Idle memory, empty store", "MB", memory_mb(site.process.pid), goal="100 MB at most")
        pair, pit = stack.enter_context(peers.postfix_dovecot()), stack.enter_context(mailpit())
        ours, theirs = stack.enter_context(site.imap("bob")), stack.enter_context(imaplib.IMAP4("127.0.0.1", pair.imap))
        theirs.login("bob", peers.PASSWORD)
        servers = {
            OURS: Server(site.ports.smtp, ("alice", site.password("alice")), partial(_in_inbox, ours), ours),
            PAIR: Server(pair.smtp, ("alice", peers.PASSWORD), partial(_in_inbox, theirs), theirs),
            "Mailpit": Server(pit.smtp, None, pit.total),
        }
        waits = {name: _until_exists(servers[name]) for name in (OURS, PAIR)}
        yield Row("SMTP send to EXISTS in IDLE", "ms", waits.pop(OURS), waits, "50x sooner")
        for work, count, size, connections, goal in WORK:
            rates = {name: [] for name in servers}
            for _ in range(ROUNDS):
                framed = load.framed(load.messages(count, size))
                for name, server in servers.items():
                    rates[name].append(_rate(server, framed, connections))
                    wait_for_index(site)  # Or our indexing would slow the next server.
            medians = {name: statistics.median(found) for name, found in rates.items()}
            yield Row(work, "/s", medians.pop(OURS), medians, goal)
        yield from _lasting(site, servers)
        yield _with_everything_on(site, servers)
        stored = _in_inbox(ours)
        ours.logout()
        site.stop()
        site.start()
        yield Row(f"Idle memory, {stored:,} messages", "MB", memory_mb(site.process.pid), goal="no more")


def _lasting(site, servers):
    """A short burst is indexed after it ends. This counts our messages only once the index has them too."""
    wait_for_index(site)
    framed = load.framed(load.messages(LASTING, 4096))
    start = time.perf_counter()
    accepted = _rate(servers[OURS], framed, 20)
    wait_for_index(site)
    indexed = LASTING / (time.perf_counter() - start)
    theirs = {name: _rate(server, framed[: LASTING // 8], 20) for name, server in servers.items() if name != OURS}
    yield Row(f"{LASTING:,} of 4 KB on 20 connections, readable", "/s", accepted, theirs, "2x the faster")
    yield Row("The same, also indexed", "/s", indexed, theirs, "2x Postfix + Dovecot")


def _with_everything_on(site, servers):
    """All on the recipient: a wake command, a webhook and 20 idling clients. A project keeps the archive running."""
    with ExitStack() as stack:
        add_wake(site, "bob", ["true"])
        site.ok("webhook", "add", stack.enter_context(Receiver()).url, "--type", "message.received")
        site.ok("project", "add", site.home.parent)
        for _ in range(20):
            idler = site.imap("bob")
            stack.callback(idler.shutdown)
            idler.select()
            idler.send(b"i IDLE\r\n")
        framed = load.framed(load.messages(4000, 4096))
        peer = {"Mailpit": _rate(servers["Mailpit"], framed, 20)}
        ours = _rate(servers[OURS], framed, 20)
        site.ok("webhook", "remove", site.ok("webhook", "list")[0]["id"])
    return Row("4,000 of 4 KB, with a wake, a webhook, the archive and 20 idlers", "/s", ours, peer, "2x")


def _in_inbox(imap):
    return int(re.search(rb"MESSAGES (\d+)", imap.status("INBOX", "(MESSAGES)")[1][0])[1])


def _rate(server, framed, connections):
    wanted = server.readable() + len(framed)
    with load.Sender(server.port, connections, server.login) as sender:
        start = time.perf_counter()
        sender.send(framed)
        eventually(lambda: server.readable() >= wanted)
        return len(framed) / (time.perf_counter() - start)


def _until_exists(server):
    imap, times = server.imap, []
    imap.select()
    imap.send(b"i IDLE\r\n")
    imap.readline()
    with load.Sender(server.port, 1, server.login) as sender:
        for message in load.framed(load.messages(7, 4096)):
            time.sleep(0.1)
            start = time.perf_counter()
            sender.send([message])
            while b"EXISTS" not in imap.readline():
                pass
            times.append(time.perf_counter() - start)
    imap.send(b"DONE\r\n")
    while not imap.readline().startswith(b"i "):
        pass
    imap.close()
    return statistics.median(times) * 1000
