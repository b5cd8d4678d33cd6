"""An app that is imported on its first request, so that a server that is never asked for it stays small."""

import asyncio
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from importlib import import_module

from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.post.office import Office


class LazyApp:
    """The module's `create(office)` runs on a thread. It gives an ASGI app, or an async context manager for one."""

    def __init__(self, module: str, office: Office, importing: asyncio.Lock) -> None:
        self._module = module
        self._office = office
        # Shared by all: two threads that import one package may each see it half made.
        self._importing = importing
        self._loaded: asyncio.Future[ASGIApp] | None = None
        self._keeper: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._loaded is None:
            self._loaded = asyncio.get_running_loop().create_future()
            self._keeper = asyncio.create_task(self._keep(self._loaded))
        app = await asyncio.shield(self._loaded)
        await app(scope, receive, send)

    async def close(self) -> None:
        self._closing.set()
        if self._keeper:
            await self._keeper

    async def _keep(self, loaded: asyncio.Future[ASGIApp]) -> None:
        """One task enters and leaves the context, as anyio's task groups need."""
        async with AsyncExitStack() as stack:
            try:
                async with self._importing:
                    app = await asyncio.to_thread(lambda: import_module(self._module).create(self._office))
                if isinstance(app, AbstractAsyncContextManager):
                    app = await stack.enter_async_context(app)
            except Exception as error:
                self._loaded = None  # The next request tries again.
                loaded.set_exception(error)
                return
            loaded.set_result(app)
            await self._closing.wait()
