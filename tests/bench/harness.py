"""What every benchmark shares. A benchmark is a module `bench_NAME.py` here, whose `run()` yields Rows."""

import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.served import Site


class Row(NamedTuple):
    work: str
    unit: str  # Higher is better if it ends in "/s"; else lower is.
    ours: float
    peers: dict = {}  # noqa: RUF012  (name: figure, from the same run)
    goal: str = ""

    def line(self):
        def against(name, theirs):
            ratio = self.ours / theirs if self.unit.endswith("/s") else theirs / max(self.ours, 1e-9)
            return f"{name} {_figure(theirs)} ({ratio:.1f}x)"

        peers = ", ".join(against(*peer) for peer in self.peers.items())
        return f"| {self.work} | {_figure(self.ours)} {self.unit} | {peers} | {self.goal} |"


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@contextmanager
def fresh_site():
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        site = Site(Path(folder) / "home")
        try:
            yield site
        finally:
            site.stop()


def median_ms(work, repeat):
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def memory_mb(pid, field="VmRSS"):
    """Resident memory now, or with VmHWM its peak."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024
