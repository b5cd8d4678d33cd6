"""Steady use of every door, to see that memory, open files and the WAL level off. Needs Linux and nats-server.

python -m tests.reliability.soak [--minutes 20] [--round-seconds 2]
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from websockets.sync.client import connect

from tests.reliability.doors import Doors, Letter
from tests.reliability.whole import READER, everything_on
from tests.support.served import TIMEOUT

# How far the last quarter's peak may pass the peak of the two quarters before it. The first is for warming up.
_SLACK = {"memory_mb": 5, "files": 8, "threads": 2, "wal_mb": 2, "index_wal_mb": 4}


def sample(site):
    proc = Path(f"/proc/{site.process.pid}")
    status = dict(line.split(":", 1) for line in (proc / "status").read_text().splitlines())

    def megabytes(name):
        try:
            return round((site.home / name).stat().st_size / 1e6, 1)
        except FileNotFoundError:
            return 0

    return {
        "memory_mb": round(int(status["VmRSS"].split()[0]) / 1024, 1),
        "files": len(os.listdir(proc / "fd")),
        "threads": int(status["Threads"]),
        "wal_mb": megabytes("gateway.db-wal"),
        "index_wal_mb": megabytes("index.db-wal"),
    }


def read_and_tidy(whole):
    """What agents and mail clients do between sends, each on a new connection."""
    inbox = f"/v0/inboxes/{READER}@localhost"
    for path in (f"{inbox}/messages?limit=20", f"{inbox}/threads?limit=5"):
        whole.request(READER, "GET", path).raise_for_status()
    whole.request("owner", "GET", "/metrics").raise_for_status()
    for tool, arguments in (("fetch_inbox", {}), ("search_messages", {"query": "lines"})):
        assert not whole.tool(READER, tool, **arguments).json()["result"]["isError"]
    with whole.site.imap(READER) as client:
        count = int(client.select("INBOX")[1][0])
        assert client.fetch(f"{max(1, count - 20)}:*", "(ENVELOPE BODYSTRUCTURE BODY[])")[0] == "OK"
        assert client.search(None, "TEXT", "smtp")[0] == "OK"
        client.store("1:10", "+FLAGS", "\\Deleted")
        client.expunge()


def soak(whole, minutes, round_seconds):
    site, doors, samples = whole.site, Doors(whole), []
    numbers = {door: itertools.count() for door in Doors.NAMES}
    address = f"ws://127.0.0.1:{site.ports.http}/v0?api_key={site.password(READER)}"
    idlers = [site.imap(READER) for _ in range(10)]
    for client in idlers:
        client.select("INBOX")
        client.send(b"a IDLE\r\n")
    with connect(address, proxy=None, max_size=None) as feed:
        feed.send(json.dumps({"type": "subscribe", "inbox_ids": [f"{READER}@localhost"]}))
        assert json.loads(feed.recv(TIMEOUT))["type"] == "subscribed"
        began = time.monotonic()
        for round_ in itertools.count():
            slower = ("command",) if round_ % 3 == 0 else ()
            for door in ("smtp", "smtp", "smtp", "append", "mcp", "http", "relay", *slower):
                doors.send(Letter(door, next(numbers[door])))
                if door != "append":
                    feed.recv(TIMEOUT)
            for client in idlers:
                assert client.sock.recv(1 << 20)
            while not whole.receiver.requests.empty():
                whole.receiver.next()
            if round_ % 5 == 4:
                read_and_tidy(whole)
                samples.append(sample(site))
                print(json.dumps({"seconds": round(time.monotonic() - began), **samples[-1]}), flush=True)
            if time.monotonic() > began + 60 * minutes:
                break
            time.sleep(max(0, began + (round_ + 1) * round_seconds - time.monotonic()))
    return samples, sum(next(counter) for counter in numbers.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--round-seconds", type=float, default=2, help="a round is seven or eight messages")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, everything_on(folder, nats=True) as whole:
        samples, letters = soak(whole, args.minutes, args.round_seconds)
        faults = [line for line in whole.site.log.splitlines() if "Traceback" in line or " ERROR " in line]
        print(f"{letters} messages, {len(whole.provider.outgoing)} relayed out, {len(whole.wakes())} wakes")
    for name, slack in _SLACK.items():
        values = [one[name] for one in samples]
        peaks = [max(values[len(values) * n // 4 : len(values) * (n + 1) // 4]) for n in range(4)]
        print(f"{name}, the peak of each quarter: {peaks}")
        if peaks[3] > max(peaks[1:3]) + slack:
            faults.append(f"{name} still grows")
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main()
