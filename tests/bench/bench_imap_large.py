"""IMAP at scale: a mailbox of 200,000 messages, a full download beside deliveries, and 1,000 idling connections."""

import re
import resource
import statistics
import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from tests.bench import load
from tests.bench.bench_imap import Client, wait_for_index
from tests.bench.harness import Row, fresh_site, median_ms, memory_mb

DISTINCT, COPIES = 20_000, 10
IDLERS = 1000


def fill(site):
    """Each message is filed ten times, which is quicker to set up. Some go again, so that the UIDs have gaps."""
    with closing(Client(site.ports.imap, "bob", site.password("bob"))) as client:
        client.append(list(load.messages(DISTINCT + 100, 4400)))
        client.run("SELECT INBOX")
        for _ in range(COPIES - 1):
            client.run(f"COPY 1:{DISTINCT} INBOX")
        client.run(f"STORE {','.join(map(str, range(1, 100_000, 1000)))} +FLAGS.SILENT (\\Deleted)")
        client.run("CLOSE")
    wait_for_index(site)


def commands(connect):
    with closing(connect()) as client:
        client.run("ENABLE QRESYNC")
        state = client.run("STATUS INBOX (UIDVALIDITY HIGHESTMODSEQ)")[1].decode()
        known = " ".join(re.findall(r"\d+", state))
        for work, command in [
            ("SELECT", "SELECT INBOX"),
            ("STATUS", "STATUS INBOX (MESSAGES UNSEEN UIDNEXT RECENT SIZE)"),
            ("QRESYNC with nothing new", f"SELECT INBOX (QRESYNC ({known}))"),
            ("The newest 50, listed", "FETCH 199951:* (UID FLAGS ENVELOPE BODYSTRUCTURE)"),
            ("The newest 50, whole", "FETCH 199951:* BODY.PEEK[]"),
            ("FLAGS of all", "UID FETCH 1:* FLAGS"),
            ("SEARCH BODY for an absent word", "SEARCH BODY zyxwombat"),
        ]:
            times = []
            for _ in range(5):
                if command.startswith("SELECT"):  # An open mailbox would lend its list of UIDs.
                    client.run("SELECT Trash")
                times.append(client.milliseconds(command))
            yield Row(f"{work}, of 200,000", "ms", statistics.median(times), goal="interactive")


def download(site, connect):
    waiting = iter(load.framed(load.messages(2000, 4400, to="carol@localhost")))
    pid, login = site.process.pid, ("alice", site.password("alice"))
    with closing(connect()) as client, load.Sender(site.ports.smtp, 1, login, to="carol@localhost") as sender:

        def deliver():
            time.sleep(0.02)
            return median_ms(lambda: sender.send([next(waiting)]), 1)

        client.run("EXAMINE INBOX")
        yield Row("A delivery, with no download", "ms", statistics.median(deliver() for _ in range(20)))
        Path(f"/proc/{pid}/clear_refs").write_text("5")  # Starts the peak afresh.
        before, times = memory_mb(pid), []
        downloading = threading.Thread(target=client.run, args=["FETCH 1:* BODY.PEEK[]"])
        downloading.start()
        while downloading.is_alive():
            times.append(deliver())
        yield Row("A delivery during the download of 200,000, median", "ms", statistics.median(times))
        yield Row("A delivery during the download of 200,000, slowest", "ms", max(times))
        yield Row("Memory that the download adds", "MB", memory_mb(pid, "VmHWM") - before, goal="at most 50")


def idlers(site, connect, kind):
    before = memory_mb(site.process.pid)
    with ExitStack() as stack:
        clients = [stack.enter_context(closing(connect())) for _ in range(IDLERS)]
        for client in clients:
            client.run("SELECT INBOX")
            client.socket.sendall(b"a IDLE\r\n")
            assert client.socket.recv(100).startswith(b"+")
        time.sleep(0.5)
        start = time.perf_counter()
        site.send("alice", "bob@localhost")
        assert all(b"EXISTS" in client.socket.recv(100) for client in clients)
        yield Row(f"Until 1,000 idlers have heard of a message, {kind}", "ms", (time.perf_counter() - start) * 1000)
        yield Row(f"Memory that they add, {kind}", "MB", memory_mb(site.process.pid) - before, goal="at most 100")


def run():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4 * IDLERS), most))
    with fresh_site() as site:
        fill(site.add("alice", "bob", "carol").start())

        def restarted(door="imap", tls=None):
            """Memory that was freed earlier would hide what a later step takes."""
            site.stop()
            return partial(Client, getattr(site.start().ports, door), "bob", site.password("bob"), tls)

        yield from commands(restarted())
        yield from download(site, restarted())
        yield from idlers(site, restarted(), "plain")
        yield from idlers(site, restarted("imaps", site.tls()), "TLS")
