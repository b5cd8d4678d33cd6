"""Inside the server: delivers events to webhooks. Each has tasks of its own, so a dead receiver delays no other."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING, Any

from gateway import clock
from gateway.dispatch.waker import seconds_until
from gateway.post import envelopes, webhooks
from gateway.post.office import background
from gateway.post.webhooks import Attempt
from gateway.store import doorbell, events
from gateway.store import webhooks as stored
from gateway.store.bell import Listener
from gateway.store.events import Event
from gateway.store.live import LiveStore
from gateway.store.webhooks import Webhook

if TYPE_CHECKING:
    from gateway.dispatch.posting import Poster

log = logging.getLogger(__name__)

# Progress is stored at least this often. After a crash, what was delivered since comes again.
_SETTLE_SECONDS = 1.0
_RETRY_BATCH = 100
_UNSAVED_EVENTS = 5000


async def run(store: LiveStore) -> None:
    lanes: dict[int, Lane] = {}
    try:
        with store.bell.listen(stored.TOPIC) as listener:
            while not any(webhook.enabled for webhook in stored.every(store.db)):
                await listener.wait()
            async with background("Webhooks", partial(_ring_lanes, store, lanes)):
                while True:
                    await _match(store, lanes)
                    await listener.wait()
    finally:
        await asyncio.gather(*(lane.close() for lane in lanes.values()))


async def _match(store: LiveStore, lanes: dict[int, "Lane"]) -> None:
    """Make the lanes agree with the store."""
    enabled = {webhook.id: webhook for webhook in stored.every(store.db) if webhook.enabled}
    for gone in lanes.keys() - enabled.keys():
        await lanes.pop(gone).close()
    for webhook in enabled.values():
        if webhook.id in lanes:
            lanes[webhook.id].webhook = webhook
        else:
            poster = await asyncio.to_thread(_poster, webhook.url, store.db.home.settings.webhook.timeout_seconds)
            lanes[webhook.id] = Lane(store, webhook, poster)


def _poster(url: str, timeout: float) -> "Poster":
    from gateway.dispatch.posting import Poster  # httpx takes a tenth of a second and 10 MB.

    return Poster(url, timeout)


async def _ring_lanes(store: LiveStore, lanes: dict[int, "Lane"]) -> None:
    """Reads each event once for all, so that mail which no webhook wants costs little however many there are."""
    seen = events.last_id(store.db)
    for lane in lanes.values():
        lane.news.ring()
    with store.bell.listen(doorbell.EVENTS) as listener:
        while True:
            if not lanes:
                seen = events.last_id(store.db)
            elif found := events.after(store.db, seen):
                kinds = {(event.account, envelopes.event_type(event)) for event in found}
                for lane in lanes.values():
                    lane.hear(kinds, seen, found[-1].id)
                seen = found[-1].id
                await asyncio.sleep(0)
                continue
            await listener.wait()


class Lane:
    """One webhook. First tries go out one at a time, in order; retries go beside them and hold nothing up."""

    def __init__(self, store: LiveStore, webhook: Webhook, poster: "Poster") -> None:
        self.webhook, self.news = webhook, Listener()
        # Events up to `_reached` need no first try. The stored cursor lags behind, as moving it costs a commit.
        self._reached = self._saved = stored.cursor(store.db, webhook.id) or 0
        self._store, self._poster, self._failed = store, poster, Listener()
        self._is_failing = False
        self._tasks = [asyncio.create_task(self._keep(work)) for work in (self._deliver_new, self._deliver_again)]

    def hear(self, kinds: set[tuple[str, str]], after: int, until: int) -> None:
        """Of a range of new events, given the accounts and types in it."""
        if self._reached >= after and not any(webhooks.wants(self.webhook, *kind) for kind in kinds):
            self._reached = max(self._reached, until)
        if self._reached < until or self._reached > self._saved + _UNSAVED_EVENTS:
            self.news.ring()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        await self._poster.close()

    async def _keep(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async with background(f"Webhook {self.webhook.uuid}", work):
            await asyncio.Event().wait()

    async def _deliver_new(self) -> None:
        db = self._store.db
        while True:
            found = events.after(db, self._reached)
            attempts: list[Attempt] = []
            settle_at = time.monotonic() + _SETTLE_SECONDS
            try:
                for event in found:
                    if webhooks.wants(self.webhook, event.account, envelopes.event_type(event)):
                        attempts.append(await self._attempt(event, 0))
                    self._reached = event.id
                    if time.monotonic() > settle_at:
                        break
            finally:  # Also when the server stops, so that a clean restart repeats nothing.
                if attempts or self._reached > self._saved + _UNSAVED_EVENTS:
                    await self._settle(attempts)
            if any(attempt.error for attempt in attempts):
                self._failed.ring()
            await (asyncio.sleep(0) if found else self.news.wait())

    async def _settle(self, attempts: list[Attempt]) -> None:
        reached = self._reached
        try:
            await self._store.write_quick(webhooks.settle, self.webhook.id, attempts, reached)
        except Exception:  # The retries were not stored, so those events must be read again.
            self._reached = self._saved
            raise
        self._saved = reached

    async def _deliver_again(self) -> None:
        db = self._store.db
        while True:
            for event, failures in stored.due_retries(db, self.webhook.id, clock.now(), _RETRY_BATCH):
                await self._store.write_quick(webhooks.settle, self.webhook.id, [await self._attempt(event, failures)])
            await self._failed.wait(seconds_until(stored.next_retry(db, self.webhook.id)))

    async def _attempt(self, event: Event, failures: int) -> Attempt:
        try:
            body = await self._store.read(webhooks.body, event)
        except Exception:  # One event that cannot be told must not hold up those behind it.
            log.exception("Event %d could not be written out", event.id)
            return Attempt(event.id, failures, "the gateway could not write the event out; its log says why")
        error = await self._poster.post(body, webhooks.request_headers(self.webhook, event, body))
        if error and not self._is_failing:
            log.warning("Webhook %s: %s. It will be tried again.", self.webhook.uuid, error)  # A URL may hold a key.
        self._is_failing = bool(error)
        return Attempt(event.id, failures, error)
