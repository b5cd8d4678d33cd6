"""Who is calling, and the store that serves them: the server's over HTTP, and connections of our own on stdio."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from gateway.coordination.callers import Caller
from gateway.errors import SignInNeeded
from gateway.store import credentials
from gateway.store.credentials import Credential
from gateway.store.database import Database

T = TypeVar("T")
Work = Callable[[Database], T]


class Store(Protocol):
    """As store.live.LiveStore."""

    @property
    def db(self) -> Database: ...

    def read(self, work: Work[T], /) -> Awaitable[T]: ...

    def write(self, work: Work[T], /) -> Awaitable[T]: ...

    def write_quick(self, work: Work[T], /) -> Awaitable[T]: ...


@dataclass(frozen=True, slots=True)
class Session:
    store: Store
    credential: Credential | None
    caller: Caller
    closing: asyncio.Event

    def peek(self, work: Work[T]) -> T:
        """For a few reads by key, which cost less than the hop to a thread."""
        with self.store.db.snapshot():
            return self._signed_in(work, self.store.db)

    def read(self, work: Work[T]) -> Awaitable[T]:
        return self.store.read(partial(self._signed_in, work))

    def write(self, work: Work[T], quick: bool = False) -> Awaitable[T]:
        return (self.store.write_quick if quick else self.store.write)(partial(self._signed_in, work))

    def _signed_in(self, work: Work[T], db: Database) -> T:
        """A stdio process, or a long wait, may outlive its credential."""
        if self.credential and not credentials.is_live(db, self.credential.id):
            raise SignInNeeded("Your credential has been revoked or has expired. Ask the owner for a new one.")
        return work(db)


# With no default, so that a call that came in by no door of ours can do nothing.
current: ContextVar[Session] = ContextVar("session")
