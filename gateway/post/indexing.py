"""Keeps the index up with the mail, without slowing the server that accepts it.

A thread would share the server's interpreter lock, so it gets only a trickle of mail. More goes to a process of its
own, which ends when it is done and so costs an idle server nothing.
"""

import asyncio
import os
import sys
import time
from contextlib import suppress

from gateway.errors import Unavailable
from gateway.store import doorbell, indexer
from gateway.store.live import LiveStore

_PAUSE_SECONDS = 0.5
_TRICKLE_MESSAGES = 40
_TRICKLE_BYTES = 1_000_000
_TIDY_SECONDS = 3600


async def run(store: LiveStore) -> None:
    tidied = time.monotonic() - _TIDY_SECONDS
    with store.bell.listen(doorbell.ANY) as listener:
        while True:
            await asyncio.sleep(_PAUSE_SECONDS)
            if tidy := time.monotonic() >= tidied + _TIDY_SECONDS:
                tidied = time.monotonic()
            if await asyncio.to_thread(indexer.take_trickle, store.db.home, _TRICKLE_MESSAGES, _TRICKLE_BYTES, tidy):
                await listener.wait(_TIDY_SECONDS)
            else:
                await _in_own_process(store.db.home.root)


async def _in_own_process(root: str) -> None:
    # -P, since the working folder may hold some other package named gateway.
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", indexer.__name__, root),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,  # Ctrl-C is for the server, which then ends this.
    )
    try:
        _, complaint = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()
    if process.returncode:
        raise Unavailable(complaint.decode(errors="replace").strip() or f"It ended with {process.returncode}.")
