"""Starts and stops the HTTP port."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import uvicorn

from gateway.post.office import Office
from gateway.web import app


@asynccontextmanager
async def serve(office: Office, listening: socket.socket) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app.create(office),
        log_config=None,
        log_level="warning",
        access_log=False,  # A URL may hold a key.
        proxy_headers=False,  # Trust goes by the peer's real address.
        server_header=False,
        lifespan="on",
        timeout_graceful_shutdown=3,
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
        await server.shutdown([listening])
