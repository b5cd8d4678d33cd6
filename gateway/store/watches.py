"""Who is waiting for mail now. A watch is armed, refreshed while it waits, and released when it returns."""

from __future__ import annotations

import os

from gateway import clock
from gateway.lean import NamedTuple
from gateway.mail import names
from gateway.store.database import Database
from gateway.store.messages import Message

NEVER, ARMED, STALE, RELEASED = "never", "armed", "stale", "released"
TOPIC = "watches"
REFRESH_SECONDS = 5
FRESH_SECONDS = 60

_KEEP_SECONDS = 24 * 3600


class Liveness(NamedTuple):
    state: str
    last_seen: int | None
    released_at: int | None

    @property
    def watching(self) -> bool:
        """Seen lately, even if the watch has returned since."""
        return self.last_seen is not None and self.last_seen >= clock.after(-FRESH_SECONDS)


class _Watch(NamedTuple):
    id: int
    account_id: int
    pipe: str
    last_seen: int
    released_at: int | None
    from_address: str | None
    thread_id: str | None
    reported: int | None


def arm(
    db: Database, account_id: int, pipe: str = "", from_address: str | None = None, thread_id: str | None = None
) -> int:
    """`pipe` names the watcher's doorbell, by which its death shows at once. Without one it shows within a minute."""
    db.touched.add(TOPIC)
    sql = "INSERT INTO watches VALUES (NULL, ?, ?, ?, NULL, ?, ?, NULL) RETURNING id"
    watch_id: int = db.value(sql, account_id, pipe, clock.now(), from_address, thread_id)
    return watch_id


def refresh(db: Database, watch_id: int) -> None:
    db.execute("UPDATE watches SET last_seen = ? WHERE id = ?", (clock.now(), watch_id))


def release(db: Database, watch_id: int, reported: int | None = None) -> None:
    """`reported` is the row id of the newest message that the watch returns."""
    db.touched.add(TOPIC)
    sql = "UPDATE watches SET last_seen = ?1, released_at = ?1, reported = ?2 WHERE id = ?3 RETURNING *"
    if (row := db.one(sql, clock.now(), reported, watch_id)) is None:
        return
    this = _Watch._make(row)
    for other in _of(db, this.account_id):
        if other.id != watch_id and _is_superseded(db, other, this):
            db.execute("DELETE FROM watches WHERE id = ?", (other.id,))


def is_armed(db: Database, account_id: int) -> bool:
    return any(_is_live(db, watch) for watch in _of(db, account_id))


def covers(db: Database, account_id: int, message: Message) -> bool:
    """Whether a watch has told the agent of this message, or is about to."""
    author = names.address(message.sender) if message.sender else message.from_address
    return any(
        watch.from_address in (None, author)
        and watch.thread_id in (None, message.thread_id)
        and ((watch.reported or 0) >= message.id or _is_live(db, watch))
        for watch in _of(db, account_id)
    )


def liveness(db: Database, account_id: int) -> Liveness:
    found = _of(db, account_id)
    if not found:
        return Liveness(NEVER, None, None)
    last_seen = max(watch.last_seen for watch in found)
    if any(_is_live(db, watch) for watch in found):
        return Liveness(ARMED, last_seen, None)
    released_at = max(watch.released_at or 0 for watch in found)
    return Liveness(STALE if last_seen > released_at else RELEASED, last_seen, released_at or None)


def drop_older(db: Database, before: int) -> None:
    db.execute("DELETE FROM watches WHERE last_seen < ?", (before,))


def _of(db: Database, account_id: int) -> list[_Watch]:
    return list(map(_Watch._make, db.execute("SELECT * FROM watches WHERE account_id = ?", (account_id,))))


def _is_live(db: Database, watch: _Watch) -> bool:
    return not watch.released_at and watch.last_seen >= clock.after(-FRESH_SECONDS) and _may_live(db, watch.pipe)


def _is_superseded(db: Database, old: _Watch, new: _Watch) -> bool:
    """Whether `old` tells nothing more, now that `new` has been released."""
    if old.last_seen < clock.after(-_KEEP_SECONDS):
        return True
    if not old.released_at:
        return not _may_live(db, old.pipe)
    same = (old.from_address, old.thread_id) == (new.from_address, new.thread_id)
    return not old.reported or (same and old.reported <= (new.reported or 0))


def _may_live(db: Database, pipe: str) -> bool:
    """A pipe cannot be opened for writing once its reader has died."""
    if pipe and os.name == "posix":
        try:
            os.close(os.open(db.home.path("waiters", pipe), os.O_WRONLY | os.O_NONBLOCK))
        except OSError:
            return False
    return True
