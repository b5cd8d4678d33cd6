"""Frees what is no longer needed, in small transactions so that mail keeps moving. The server does it by itself."""

from __future__ import annotations

import time
from contextlib import suppress

from gateway import clock
from gateway.errors import Unavailable
from gateway.home import remove_file
from gateway.lean import TYPE_CHECKING
from gateway.store import accounts, credentials, database, events, index, locks, messages, pruning, serving
from gateway.store.database import Database

if TYPE_CHECKING:
    from collections.abc import Iterator

    from gateway.store.live import LiveStore

# A backup holds it, so that no file which its snapshot names is removed before it is copied.
FILES_LOCK = "files.lock"

# An IMAP connection may still fetch a message that another has expunged (RFC 2180 §4.1.1).
_GRACE_SECONDS = 600
_DAY = 86400


async def run(store: LiveStore) -> None:
    import asyncio

    while True:
        await tidy(store, clock.after(-_GRACE_SECONDS))
        await asyncio.sleep(_GRACE_SECONDS)


async def tidy(store: LiveStore, before: int) -> None:
    """In the server. `before` is the time until which deleted mail is freed."""
    files = await store.read(pruning.files_of_orphans)
    steps = await store.write(_steps, before, bool(store.db.home.settings.nats.url))
    while await store.write(lambda _: _advance(steps)):
        pass
    await store.read(pruning.checkpoint)
    await store.read(_remove_files, files)


def tidy_now(db: Database, everything: bool = False) -> None:
    """From a command, outside a transaction. Unless `everything`, old records are looked for only once a day."""
    before = clock.after(-_GRACE_SECONDS) if serving.running(db.home) else clock.now()
    files = pruning.files_of_orphans(db)
    # The server may have settings that this command has not.
    with_nats = bool(db.home.settings.nats.url) or events.cursor(db, "nats") is not None
    steps, more = _steps(db, before, with_nats, everything), True
    while more:
        with db.transaction():
            more = _advance(steps)
        time.sleep(2 * database.RETRY_SECONDS if more else 0)
    pruning.checkpoint(db)
    _remove_files(db, files)
    with suppress(Unavailable), index.writing(db, wait_seconds=0) as built:
        index.forget_deleted(db, built)


def _advance(steps: Iterator[None]) -> bool:
    """Work for about 20 ms. False once all is done."""
    until = time.monotonic() + 0.02
    return any(time.monotonic() > until for _ in steps)


def _steps(db: Database, before: int, with_nats: bool, everything: bool = False) -> Iterator[None]:
    """Invariant: it is advanced only inside a transaction, and never again after one that failed."""
    while messages.collect(db, before):
        yield
    credentials.drop_expired(db)
    if everything or pruning.last_pruned(db) < clock.after(-_DAY):
        from gateway.store import wake_log

        long_ago = clock.after(-_DAY * min(db.home.settings.limits.history_days, 100_000))
        for account in accounts.every(db):
            wake_log.prune(db, account.id)
            yield
        yield from pruning.old_events(db, long_ago, pruning.read_by_all(db, with_nats))
        yield from pruning.old_threads(db, long_ago)
        yield from pruning.old_tombstones(db)
        pruning.note_pruned(db)
    yield from pruning.free_pages(db)


def _remove_files(db: Database, uuids: list[str]) -> None:
    """After the commit, which might have failed. During a backup they wait for a later sweep."""
    with suppress(Unavailable), locks.held(db.home, FILES_LOCK, 0, Unavailable()):
        for uuid in uuids:
            if not messages.by_uuid(db, uuid):
                remove_file(messages.file_of(db.home, uuid))
        messages.remove_stray_files(db)
