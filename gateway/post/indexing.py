"""Keeps the index up with the mail, without slowing the server that accepts it.

A thread would share the server's interpreter lock, so it gets only a trickle of mail. More goes to a process of its
own, which ends when it is done and so costs an idle server nothing.
"""

import asyncio
import time

from gateway.errors import Unavailable
from gateway.post import children
from gateway.store import doorbell, events, indexer
from gateway.store.live import LiveStore

_PAUSE_SECONDS = 0.5
_BURST_SECONDS = 5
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
                continue
            await _let_burst_pass(store)
            if fault := await children.run(indexer.__name__, store.db.home.root):
                raise Unavailable(fault)


async def _let_burst_pass(store: LiveStore) -> None:
    """Even at the lowest priority, indexing takes a quarter off the rate of accepting on two cores."""
    for _ in range(round(_BURST_SECONDS / _PAUSE_SECONDS)):
        before = events.last_id(store.db)
        await asyncio.sleep(_PAUSE_SECONDS)
        if events.last_id(store.db) - before <= _TRICKLE_MESSAGES:
            return
