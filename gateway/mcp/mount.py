"""MCP over streamable HTTP. The web door imports this on a thread at the first request, since the SDK is large."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from mcp.server.transport_security import TransportSecuritySettings
from starlette.types import ASGIApp, Receive, Scope, Send

from gateway.coordination import callers
from gateway.mcp import session
from gateway.mcp.server import Server
from gateway.post.office import Office
from gateway.store.credentials import Credential

_FINISH_SECONDS = 2


class Mount:
    """Keeps no session: each request signs in, so a restart of the server costs a client nothing."""

    def __init__(self, office: Office, sign_in: Callable[[Scope], Awaitable[Credential]]) -> None:
        self._office, self._sign_in = office, sign_in
        server = Server()
        server.streamable_http_app(
            stateless_http=True,
            json_response=True,
            json_cancel_on_disconnect=True,
            max_request_body_size=office.home.settings.limits.message_bytes,
            # The web door has checked Host and Origin, and knows this machine's other names.
            transport_security=TransportSecuritySettings(enable_dns_rebinding_protection=False),
        )
        self._manager = server.session_manager
        self._closing = asyncio.Event()
        self._open: set[asyncio.Future[None]] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        credential = await self._sign_in(scope)
        caller = callers.of(credential, remote=True)
        token = session.current.set(session.Session(self._office.store, credential, caller, self._closing))
        self._open.add(done := asyncio.get_running_loop().create_future())
        try:
            await self._manager.handle_request(scope, receive, send)
        finally:
            session.current.reset(token)
            self._open.discard(done)
            done.set_result(None)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[ASGIApp]:
        """On leaving, waits for mail return at once, and other calls get a moment to finish."""
        async with self._manager.run():
            try:
                yield self
            finally:
                self._closing.set()
                if self._open:
                    await asyncio.wait(self._open, timeout=_FINISH_SECONDS)
