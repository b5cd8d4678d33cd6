"""Times are whole microseconds since the epoch in the store, and UTC wherever they are shown."""

import time
from functools import lru_cache


def now() -> int:
    return time.time_ns() // 1000


def after(seconds: float) -> int:
    """The time that many seconds from now; a negative number gives the past."""
    return now() + int(seconds * 1_000_000)


def iso(moment: int) -> str:
    seconds, micros = divmod(moment, 1_000_000)
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{micros:06}+00:00"


def header_date(moment: int) -> str:
    """RFC 5322 §3.3. asctime, unlike strftime, names days and months in English in any locale."""
    return _header_date(moment // 1_000_000)


@lru_cache(1)
def _header_date(seconds: int) -> str:
    weekday, month, day, clock, year = time.asctime(time.gmtime(seconds)).split()
    return f"{weekday}, {day:0>2} {month} {year} {clock} +0000"
