"""Reading mail over IMAP, side by side with Dovecot on mdbox, its faster format for reading."""

import socket
import statistics
import time
from contextlib import closing

from gateway.store import index, indexer
from tests.bench import load
from tests.bench.harness import Row, fresh_site
from tests.support import peers
from tests.support.served import eventually

COUNT = 20_000
REPEATS = 7
RARE = b"zyxwombat"
FIELDS = "From To Cc Subject Date Message-ID References"

WORK = [
    ("ENVELOPE and BODYSTRUCTURE of all", "FETCH 1:* (ENVELOPE BODYSTRUCTURE)", "2x Dovecot's repeated run"),
    ("Seven header fields of all", f"FETCH 1:* (BODY.PEEK[HEADER.FIELDS ({FIELDS})])", "2x first; ahead repeated"),
    ("FLAGS of all", "FETCH 1:* (FLAGS)", "ahead"),
    ("Download all", "FETCH 1:* (BODY.PEEK[])", "2x"),
    ("SEARCH BODY for a rare word", f"SEARCH BODY {RARE.decode()}", "20x"),
    ("SEARCH SUBJECT for a substring", "SEARCH SUBJECT ab", ""),
    ("SEARCH UNSEEN", "SEARCH UNSEEN", ""),
    ("SORT by subject", "SORT (SUBJECT) UTF-8 ALL", ""),
    ("THREAD", "THREAD REFERENCES UTF-8 ALL", ""),
]


class Client:
    """It parses nothing, so that the time is the server's."""

    def __init__(self, port, name, password, tls=None):
        self.socket = socket.create_connection(("127.0.0.1", port))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.socket.recv(4096)
        self.run(f"LOGIN {name} {password}")

    def close(self):
        self.socket.close()

    def run(self, command, buffer=memoryview(bytearray(1 << 20))):  # noqa: B008  (one for all clients)
        """The size of the answer, and its end."""
        self.socket.sendall(b"tag~ %b\r\n" % (command.encode() if isinstance(command, str) else command))
        size, end = 0, b"\n"
        while not (end.endswith(b"\r\n") and (last := end[end.rfind(b"\n", 0, -1) + 1 :]).startswith(b"tag~ ")):
            received = self.socket.recv_into(buffer)
            assert received, "the server closed the connection"
            size, end = size + received, end[-1000:] + buffer[max(received - 1000, 0) : received]
        assert last.startswith(b"tag~ OK"), last
        return size, end

    def milliseconds(self, command):
        start = time.perf_counter()
        self.run(command)
        return (time.perf_counter() - start) * 1000

    def append(self, messages):
        for start in range(0, len(messages), 1000):
            literals = (b" {%d+}\r\n%b" % (len(raw), raw) for raw in messages[start : start + 1000])
            self.run(b"APPEND INBOX" + b"".join(literals))


def wait_for_index(site, seconds=60):
    def is_built():
        with index.reading(db) as built:
            return indexer.backlog(db, built, 1) == (0, 0)

    with site.db() as db:
        eventually(is_built, seconds)


def run():
    messages = list(load.messages(COUNT, 4400))
    messages[COUNT // 2] += RARE + b"\r\n"
    with fresh_site() as site, peers.postfix_dovecot("mdbox") as peer:
        site.add("bob").start()
        with (
            closing(Client(site.ports.imap, "bob", site.password("bob"))) as ours,
            closing(Client(peer.imap, "bob", peers.PASSWORD)) as dovecot,
        ):
            dovecot.append(messages)
            start = time.perf_counter()
            ours.append(messages)
            wait_for_index(site)
            yield Row("APPEND and index", "messages/s", COUNT / (time.perf_counter() - start), goal="1,200")
            for client in ours, dovecot:
                client.run("SELECT INBOX")
            for work, command, goal in WORK:
                times = [[client.milliseconds(command) for client in (ours, dovecot)] for _ in range(1 + REPEATS)]
                mine, theirs = (statistics.median(column) for column in zip(*times[1:], strict=True))
                yield Row(f"{work}, first", "ms", times[0][0], {"Dovecot": times[0][1]}, goal)
                yield Row(f"{work}, repeated", "ms", mine, {"Dovecot": theirs}, goal)
                if command.startswith("SEARCH"):
                    answers = [client.run(command)[1].rpartition(b"\r\ntag~")[0][-500:] for client in (ours, dovecot)]
                    assert answers[0] == answers[1]
