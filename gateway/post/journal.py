"""Tells the log what mail has done, through whichever door or process. It names no subject and quotes no text."""

import asyncio
import logging
from collections import Counter

from gateway.mail import names
from gateway.store import doorbell, events, gauges
from gateway.store.live import LiveStore

log = logging.getLogger(__name__)

# A line for each message would slow a flood and fill the disk with it, so above the debug level it is a sum.
_SUM_SECONDS = 60


async def run(store: LiveStore) -> None:
    seen = events.last_id(store.db)
    while True:
        with store.bell.listen(doorbell.EVENTS) as listener:
            while events.last_id(store.db) == seen:
                await listener.wait()
        if log.isEnabledFor(logging.DEBUG):
            for event in await store.read(events.after, seen):
                about = (event.uuid, event.from_address, event.trust, names.address(event.account))
                log.debug("%s: %s from %r (%s) for %s", event.type, *about)
                seen = event.id
            continue
        await asyncio.sleep(_SUM_SECONDS)
        counts, seen = await store.read(gauges.events_after, seen)
        sums: Counter[str] = Counter()
        for (kind, _), count in counts.items():
            sums[kind.removeprefix("message.")] += count
        log.info("Mail in the last minute: %s", ", ".join(f"{count} {kind}" for kind, count in sums.most_common()))
