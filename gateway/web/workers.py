"""/workers: how `agent-mail worker` on another machine claims a wake, keeps its lease and reports."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError, field_validator
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.dispatch import jobs, presets
from gateway.errors import Invalid, NotFound, Unavailable
from gateway.post import wake_pools, wake_runs
from gateway.post.office import Office
from gateway.store import doorbell, wake_log
from gateway.store.bell import Listener
from gateway.web import signin

_Name = Annotated[str, Field(min_length=1, max_length=255)]


class _Claim(BaseModel):
    account: str
    worker: _Name


class _Run(BaseModel):
    run: int = Field(ge=0, lt=2**63)


class _Result(BaseModel):
    outcome: str = Field(pattern=f"^({'|'.join(wake_log.ENDINGS)})$")
    reason: str = Field(max_length=jobs.MAX_OUTPUT)
    exit_code: int | None = Field(ge=-255, le=255)
    output: str = Field(max_length=2 * jobs.MAX_OUTPUT)
    conversation: str | None

    @field_validator("conversation")
    @classmethod
    def _harmless(cls, given: str | None) -> str | None:
        return presets.conversation_of(presets.Answer(given))


class _Finish(_Run):
    result: _Result


@asynccontextmanager
async def create(office: Office) -> AsyncIterator[ASGIApp]:
    door = _Door(office)
    try:
        yield door
    finally:
        door.close()


class _Door:
    def __init__(self, office: Office) -> None:
        self._office, self._store = office, office.store
        self._lease = office.home.settings.wake.lease_seconds
        self._verbs = {"hello": self._hello, "claim": self._claim, "renew": self._renew, "finish": self._finish}
        self._waiting: set[Listener] = set()
        self._closing = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        verb = self._verbs.get(scope["path"].removeprefix("/workers/"))
        if verb is None or scope.get("method") != "POST":
            raise NotFound("Only `agent-mail worker` calls /workers.")
        pool = wake_pools.of(await signin.bearer(self._office, scope))
        try:
            answer = await verb(pool, await Request(scope, receive).body())
        except ValidationError:
            raise Invalid("The request is malformed. Run the same release on the worker as on the gateway.") from None
        except ClientDisconnect:
            return
        await JSONResponse(answer)(scope, receive, send)

    def close(self) -> None:
        self._closing = True
        for listener in self._waiting:
            listener.ring()

    async def _hello(self, pool: str, body: bytes) -> dict[str, Any]:
        nats = self._office.home.settings.nats
        if not nats.url:
            raise Unavailable("It has no nats.url, so it offers no wakes. Set that and restart it.")
        return {"pool": pool, "lease_seconds": self._lease, "prefix": nats.prefix}

    async def _claim(self, pool: str, body: bytes) -> dict[str, Any]:
        claim = _Claim.model_validate_json(body)
        job = await self._store.write_quick(wake_pools.claim, pool, claim.account, claim.worker)
        return {"job": job and job._asdict(), "lease_seconds": self._lease}

    async def _renew(self, pool: str, body: bytes) -> dict[str, Any]:
        """It answers after a quarter of the lease, or as soon as the run is to end."""
        run = _Run.model_validate_json(body).run
        with self._store.bell.listen(doorbell.ACCOUNTS) as listener, suppress(TimeoutError):
            if not await self._store.write_quick(wake_pools.renew, pool, run):
                return {"held": False, "wanted": False}
            self._waiting.add(listener)
            try:
                async with asyncio.timeout(self._lease / 4):
                    while wake_runs.is_wanted(self._store.db, run) and not self._closing:
                        await listener.wait()
            finally:
                self._waiting.discard(listener)
        return {"held": True, "wanted": wake_runs.is_wanted(self._store.db, run)}

    async def _finish(self, pool: str, body: bytes) -> dict[str, Any]:
        finish = _Finish.model_validate_json(body)
        await self._store.write_quick(wake_pools.finish, pool, finish.run, wake_runs.Result(**dict(finish.result)))
        return {"ok": True}
