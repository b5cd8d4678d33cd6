"""The doorbell inside the server: wakes the tasks that wait for a mailbox or a topic."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from gateway.store import doorbell
from gateway.store.doorbell import Topic


class Listener:
    """Remembers a ring until the next wait, so read the store first and then wait."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float | None = None) -> bool:
        """False if the time ran out first."""
        try:
            if seconds is None:
                await self._rung.wait()
            else:
                async with asyncio.timeout(seconds):
                    await self._rung.wait()
        except TimeoutError:
            return False
        self._rung.clear()
        return True


class Bell:
    def __init__(self) -> None:
        self._listeners: dict[Topic, set[Listener]] = {}

    @contextmanager
    def listen(self, *topics: Topic) -> Iterator[Listener]:
        listener = Listener()
        for topic in topics:
            self._listeners.setdefault(topic, set()).add(listener)
        try:
            yield listener
        finally:
            for topic in set(topics):
                self._listeners[topic].discard(listener)
                if not self._listeners[topic]:
                    del self._listeners[topic]

    def ring(self, topics: Collection[Topic]) -> None:
        for topic in (doorbell.ANY, *topics) if topics else ():
            for listener in self._listeners.get(topic, ()):
                listener.ring()

    def ring_all(self) -> None:
        """Another process committed, and we cannot tell what."""
        self.ring(list(self._listeners))
