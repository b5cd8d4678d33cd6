"""Keeps the Git archive up to date, and clears old reservations away, beside a server or `agent-mail mcp`."""

import asyncio
import logging
import os
import sys
import time
from contextlib import suppress

from gateway import clock
from gateway.home import Home
from gateway.post.office import Office
from gateway.store import archive, doorbell, projects, reservations
from gateway.store.database import Database

log = logging.getLogger(__name__)

_KEEP_SECONDS = 30 * 86400
_SWEEP_SECONDS = 600
_RETRY_SECONDS = 60


async def run(office: Office) -> None:
    store, swept = office.store, -float(_SWEEP_SECONDS)
    while True:
        # It does not listen during a batch, so a busy server pays for one ring in each.
        with store.bell.listen(doorbell.EVENTS, projects.TOPIC, reservations.TOPIC) as listener:
            if not is_due(store.db):
                await listener.wait()
        await asyncio.sleep(office.home.settings.archive.batch_seconds)
        if is_due(store.db):
            await keep_trying(office.home)
        if time.monotonic() - swept > _SWEEP_SECONDS:
            swept = time.monotonic()
            await store.write(sweep)


def is_due(db: Database) -> bool:
    return db.home.settings.archive.enabled and archive.is_behind(db)


def sweep(db: Database) -> None:
    reservations.sweep(db, clock.after(-_KEEP_SECONDS))


async def keep_trying(home: Home) -> None:
    while fault := await write_archive(home):
        log.warning("The Git archive is behind, and will catch up: %s", fault)
        await asyncio.sleep(_RETRY_SECONDS)


async def write_archive(home: Home) -> str:
    """In another process, which takes neither our event loop's time nor our memory. Returns what went wrong, or ""."""
    command = (sys.executable, "-P", "-m", "gateway.coordination.archive", home.root)
    quiet = asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *command,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=quiet,
        stdout=quiet,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for us, and we then end it.
    )
    try:
        _, errors = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
        raise
    return errors.decode(errors="replace").strip() or f"exit code {process.returncode}" if process.returncode else ""
