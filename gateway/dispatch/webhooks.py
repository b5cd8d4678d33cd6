"""Inside the server: delivers events to webhooks. Each has tasks of its own, so a dead receiver delays no other."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from importlib import import_module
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
_BATCH = 500
_UNSAVED_EVENTS = 5000


async def run(store: LiveStore) -> None:
    lanes: dict[int, Lane] = {}
    try:
        while True:
            with store.bell.listen(stored.TOPIC) as listener:
                while not any(webhook.enabled for webhook in stored.every(store.db)):
                    await listener.wait()
            await _follow(store, lanes)
    finally:
        await asyncio.gather(*(lane.close() for lane in lanes.values()))


async def _follow(store: LiveStore, lanes: dict[int, "Lane"]) -> None:
    """Until no webhook is left. It reads each event once for all, so mail that none wants costs little.

    Webhooks are read after the events, so an event is never judged by a filter that is older than itself.
    """
    db = store.db
    seen, version = events.last_id(db), None
    with store.bell.listen(doorbell.EVENTS, stored.TOPIC) as listener:
        while True:
            found = events.after(db, seen, _BATCH)
            if version != (version := stored.version(db)):
                await _match(store, lanes)
            if not lanes:
                return
            kinds = {(event.account, envelopes.event_type(event)) for event in found}
            until = found[-1].id if found else seen
            for lane in lanes.values():
                lane.hear(kinds, seen, until)
            seen = until
            await (asyncio.sleep(0) if len(found) == _BATCH else listener.wait())


async def _match(store: LiveStore, lanes: dict[int, "Lane"]) -> None:
    """Make the lanes agree with the store."""
    # httpx takes a tenth of a second and 10 MB.
    posting = await asyncio.to_thread(import_module, "gateway.dispatch.posting")
    enabled = {webhook.id: webhook for webhook in stored.every(store.db) if webhook.enabled}
    for webhook in enabled.values():
        if webhook.id in lanes:
            lanes[webhook.id].update(webhook)
        else:
            poster = posting.Poster(webhook.url, store.db.home.settings.webhook.timeout_seconds)
            lanes[webhook.id] = Lane(store, webhook, poster)
    await asyncio.gather(*(lanes.pop(gone).close() for gone in lanes.keys() - enabled.keys()))


class Lane:
    """One webhook. First tries go out one at a time, in order; retries go beside them and hold nothing up."""

    def __init__(self, store: LiveStore, webhook: Webhook, poster: "Poster") -> None:
        self._store, self._poster = store, poster
        self._news, self._failed = Listener(), Listener()
        # Events up to `_reached` need no first try. The stored cursor lags behind, as moving it costs a commit.
        self._saved = self._reached = self._heard = 0
        self._is_failing = False
        self.update(webhook)
        self._tasks = [asyncio.create_task(self._keep(work)) for work in (self._deliver_new, self._deliver_again)]

    def update(self, webhook: Webhook) -> None:
        self._webhook = webhook
        self._saved = max(self._saved, stored.cursor(self._store.db, webhook.id) or 0)
        self._reached = max(self._reached, self._saved)

    def hear(self, kinds: set[tuple[str, str]], after: int, until: int) -> None:
        """Of a range of new events, given the accounts and types in it."""
        self._heard = until
        if self._reached >= after and not any(webhooks.wants(self._webhook, *kind) for kind in kinds):
            self._reached = max(self._reached, until)
        if self._reached < until or self._reached > self._saved + _UNSAVED_EVENTS:
            self._news.ring()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.wait(self._tasks)
        await self._poster.close()

    async def _keep(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async with background(f"Webhook {self._webhook.uuid}", work):
            await asyncio.Event().wait()

    async def _deliver_new(self) -> None:
        while True:
            found = [event for event in events.after(self._store.db, self._reached, _BATCH) if event.id <= self._heard]
            attempts: list[Attempt] = []
            settle_at = time.monotonic() + _SETTLE_SECONDS
            try:
                for event in found:
                    wanted = webhooks.wants(self._webhook, event.account, envelopes.event_type(event))
                    if wanted and event.id > self._reached:
                        attempts.append(await self._attempt(event, 0))
                    self._reached = max(self._reached, event.id)
                    if time.monotonic() > settle_at:
                        break
            finally:  # Also when the server stops, so that a clean restart repeats nothing.
                if attempts or self._reached > self._saved + _UNSAVED_EVENTS:
                    await self._settle(attempts)
            if any(attempt.error for attempt in attempts):
                self._failed.ring()
            await (asyncio.sleep(0) if found else self._news.wait())

    async def _settle(self, attempts: list[Attempt]) -> None:
        reached = self._reached
        try:
            await self._store.write_quick(webhooks.settle, self._webhook.id, attempts, reached)
        except Exception:  # The retries were not stored, so those events must be read again.
            self._reached = self._saved
            raise
        self._saved = reached

    async def _deliver_again(self) -> None:
        db = self._store.db
        while True:
            for event, failures in stored.due_retries(db, self._webhook.id, clock.now(), _BATCH):
                await self._store.write_quick(webhooks.settle, self._webhook.id, [await self._attempt(event, failures)])
            await self._failed.wait(seconds_until(stored.next_retry(db, self._webhook.id)))

    async def _attempt(self, event: Event, failures: int) -> Attempt:
        try:
            body = await self._store.read(webhooks.body, event)
        except Exception:  # One event that cannot be told must not hold up those behind it.
            log.exception("Event %d could not be written out", event.id)
            return Attempt(event.id, failures, "the gateway could not write the event out; its log says why")
        error = await self._poster.post(body, webhooks.request_headers(self._webhook, event, body))
        name = self._webhook.uuid  # Not its URL, which may hold a key.
        if error and webhooks.is_last_try(failures):
            log.warning("Webhook %s: gave up on event %d: %s", name, event.id, error)
        elif error and not self._is_failing:
            log.warning("Webhook %s: %s. It will be tried again.", name, error)
        elif self._is_failing and not error:
            log.info("Webhook %s: working again", name)
        self._is_failing = bool(error)
        return Attempt(event.id, failures, error)
