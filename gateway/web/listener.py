"""Starts and stops the HTTP port."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn

from gateway.post.office import Office
from gateway.web import connections
from gateway.web.app import Front

_GRACE_SECONDS = 3


@asynccontextmanager
async def serve(office: Office, listening: socket.socket) -> AsyncIterator[None]:
    front = Front(office)
    http, websocket = connections.protocols(office.access)
    config = uvicorn.Config(
        front,
        http=http,
        ws=websocket,
        interface="asgi3",
        log_config=None,
        log_level="warning",
        access_log=False,  # A URL may hold a key.
        proxy_headers=False,  # Trust goes by the peer's real address.
        server_header=False,
        lifespan="off",
        timeout_keep_alive=connections.IDLE_SECONDS,
        ws_max_size=1024 * 1024,
        ws_per_message_deflate=False,
    )
    config.load()
    # Driven step by step, since Server.serve takes over the process's signal handlers.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listening])
    ticking = asyncio.create_task(server.main_loop())
    try:
        yield
    finally:
        ticking.cancel()
        impatience = asyncio.create_task(_hang_up(server))
        # Together, since an app ends its long waits as it closes.
        await asyncio.gather(server.shutdown([listening]), front.close())
        impatience.cancel()


async def _hang_up(server: uvicorn.Server) -> None:
    """End what outlasts the grace with no reply. uvicorn would say 500, and a client would send its mail again."""
    await asyncio.sleep(_GRACE_SECONDS)
    for connection in list(server.server_state.connections):
        connection.transport.abort()
    await asyncio.sleep(0.1)
    for task in list(server.server_state.tasks):
        task.cancel()
