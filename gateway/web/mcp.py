"""Puts MCP behind the web door's sign-in."""

from contextlib import AbstractAsyncContextManager
from functools import partial

from starlette.types import ASGIApp

from gateway.mcp.mount import Mount
from gateway.post.office import Office
from gateway.web import signin


def create(office: Office) -> AbstractAsyncContextManager[ASGIApp]:
    return Mount(office, partial(signin.bearer, office)).running()
