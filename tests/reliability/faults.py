"""Sends through every door while processes are killed, the disk fills and the provider drops. Needs Linux.

python -m tests.reliability.faults [--kills 200] [--seed N] [--disk FOLDER] [--nats]
"""

import argparse
import itertools
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.reliability.audit import ACCEPTED, CUT, DECLINED, Audit
from tests.reliability.doors import CUT_OFF, Declined, Doors, Letter
from tests.reliability.whole import everything_on
from tests.support.served import FREE_PORTS, TIMEOUT, eventually

_PROVIDER_FAULTS = [
    ("smtp", "END", "keep and drop"),
    ("imap", "UID FETCH", "drop"),
    ("smtp", "END", "drop"),
    ("imap", "CONNECT", "* BYE Too busy"),
    ("smtp", "MAIL", "drop"),
    ("smtp", "END", "451 4.3.0 Try again later"),
]
_LARGEST_DISK = 2**31


class CappedFiles:
    """As good as a full disk, and needs no rights: the processes may not write past the start of any file."""

    def __init__(self, site):
        self.site, self.is_full = site, False

    def fill(self, full):
        self.is_full = full
        if self.site.process:
            self.apply_to(self.site.process)
            for child in Path(f"/proc/{self.site.process.pid}/task").glob("*/children"):
                with suppress(OSError):  # They inherit the cap.
                    for pid in () if full else child.read_text().split():
                        self._cap(int(pid))

    def apply_to(self, process):
        self._cap(process.pid)

    def _cap(self, pid):
        most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        with suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (50_000 if self.is_full else most, most))


class SmallDisk:
    """A file system that is really filled."""

    def __init__(self, folder):
        if shutil.disk_usage(folder).total > _LARGEST_DISK:
            sys.exit(f"{folder} would be filled, so it must be on a file system of its own, of 2 GB at most.")
        self.ballast = Path(folder) / "ballast"

    def fill(self, full):
        if not full:
            self.ballast.unlink(missing_ok=True)
            return
        with self.ballast.open("ab", buffering=0) as file, suppress(OSError):
            while file.write(bytes(1 << 20)):
                pass

    def apply_to(self, process):
        pass


class Storm:
    def __init__(self, whole, disk, seed):
        self.whole, self.site, self.disk = whole, whole.site, disk
        self.chance = random.Random(seed)
        self.told, self.counts, self.faults = {}, Counter(), []
        self.doors = Doors(whole)
        self.doors.on_command = self._command_started
        self._command_seconds = 0.3
        self._up, self._rush, self._over = threading.Event(), threading.Event(), threading.Event()
        self._provider_faults = itertools.cycle(_PROVIDER_FAULTS)

    def run(self, kills):
        """The faults that were found."""
        with ThreadPoolExecutor(len(Doors.NAMES)) as pool:
            self._up.set()
            clients = [pool.submit(self._client, door) for door in Doors.NAMES]
            try:
                for life in range(kills):
                    self._live_and_die(life)
                    assert not any(client.done() for client in clients), [
                        one.exception(0) for one in clients if one.done()
                    ]
                self._await_all(ACCEPTED, Doors.NAMES)
            finally:
                self._over.set()
                self._up.set()
        for client in clients:
            client.result()
        audit, deadline = Audit(self.whole, self.told), time.monotonic() + TIMEOUT + kills
        while (found := audit.faults()) and time.monotonic() < deadline:
            time.sleep(0.5 + kills / 40)
        return self.faults + found

    def _live_and_die(self, life):
        chance, provider = self.chance, self.whole.provider
        provider.fail(*next(self._provider_faults))
        if life % 4 == 0:  # Or the doors that load on first use would seldom be reached.
            self._await_all(ACCEPTED, Doors.NAMES)
        if life % 3 == 0:
            provider.drop_connections()
        if life % 8 in (0, 5):
            self.counts["full disks"] += 1
            self.disk.fill(True)
            time.sleep(chance.uniform(0.3, 1))
            if life == 0:
                self._await_all(DECLINED, ("smtp", "append", "command", "mcp", "http"))
            if life % 8 == 0:  # It must recover by itself. The other time it dies with the disk full.
                self.disk.fill(False)
                self._await_all(ACCEPTED, Doors.NAMES)
        time.sleep(chance.uniform(0, 0.5))
        self._rush.set()  # So that the kill meets mail on its way.
        time.sleep(chance.uniform(0.03, 0.25))
        self._rush.clear()
        self._up.clear()
        assert self.site.stop(signal.SIGKILL) == -signal.SIGKILL, "The server died by itself:\n" + self.site.log[-3000:]
        self.counts["servers killed"] += 1
        self.disk.fill(False)
        if life % 10 == 9:
            self._kill_while_starting()
        self.site.start()
        self._up.set()

    def _kill_while_starting(self):
        command = [*self.site.command, "serve", *FREE_PORTS]
        with subprocess.Popen(command, env=self.site.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as one:
            time.sleep(self.chance.uniform(0.3, 1.5))
            one.kill()
        self.counts["servers killed while starting"] += 1

    def _await_all(self, word, doors):
        before = {door: self.counts[door, word] for door in doors}
        try:
            eventually(lambda: all(self.counts[door, word] > count for door, count in before.items()))
        except AssertionError:
            stuck = [door for door, count in before.items() if self.counts[door, word] == count]
            raise AssertionError(f"Nothing was {word} by {stuck}: {self.faults[-5:]}") from None

    def _command_started(self, process):
        self.disk.apply_to(process)
        began = time.monotonic()
        if self._over.is_set() or sum(self.counts["command", word] for word in (ACCEPTED, DECLINED, CUT)) % 2:
            process.wait(TIMEOUT)
            self._command_seconds = time.monotonic() - began
        else:  # The commit comes late in its life.
            time.sleep(self._command_seconds * self.chance.uniform(0.6, 1.1))
            process.kill()

    def _client(self, door):
        for number in itertools.count():
            letter = Letter(door, number)
            self._try(letter)
            while door in Doors.KEYED and self.told[letter] != ACCEPTED and not self._over.is_set():
                self._try(letter)
            if self._over.is_set():
                return

    def _try(self, letter):
        if letter.door not in ("command", "relay"):
            self._up.wait()
        try:
            self.doors.send(letter)
            word = ACCEPTED
        except Declined as error:
            word = DECLINED
            if not error.temporary:
                self.faults.append(f"{letter.subject} was not told to try again: {error}")
        except CUT_OFF:
            word = CUT
        self.counts[letter.door, word] += 1
        # That a second try was declined says nothing of the first.
        self.told[letter] = CUT if (self.told.get(letter), word) == (CUT, DECLINED) else word
        time.sleep(0.1 if letter.door == "relay" else 0)
        self._rush.wait(self.chance.uniform(0, 3 if letter.door == "relay" else 0.8))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--disk", help="a small file system to hold the home, which will be filled")
    parser.add_argument("--nats", action="store_true", help="publish to a nats-server too")
    args = parser.parse_args()
    folder = tempfile.mkdtemp(prefix="faults-")
    print(f"Seed {args.seed}. The log is in {folder}, which is kept if there are faults.", flush=True)
    with ExitStack() as stack:
        disk = args.disk and SmallDisk(args.disk)
        home = disk and Path(stack.enter_context(tempfile.TemporaryDirectory(dir=args.disk))) / "home"
        whole = stack.enter_context(everything_on(folder, home, short_waits=True, nats=args.nats))
        storm = Storm(whole, disk or CappedFiles(whole.site), args.seed)
        try:
            faults = storm.run(args.kills)
        finally:
            for what, count in sorted(storm.counts.items(), key=str):
                print(f"{count:7} {what if isinstance(what, str) else ' '.join(what)}")
        print(f"{len(whole.provider.outgoing):7} relayed out\n{len(whole.wakes()):7} wakes")
    if faults:
        sys.exit("\n".join([*faults[:50], f"{len(faults)} faults"]))
    shutil.rmtree(folder)
    print("No faults")


if __name__ == "__main__":
    main()
