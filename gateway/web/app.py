"""The front of the HTTP door: it guards each request, hands it to the app for its path, and words any error."""

import asyncio
import logging

from starlette.requests import ClientDisconnect
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gateway.errors import GatewayError, NotFound
from gateway.post.office import Office
from gateway.web import errors
from gateway.web.guards import Guards
from gateway.web.lazy import LazyApp

log = logging.getLogger(__name__)

_API = "gateway.web.v0.app"
# By whole path, or else by its first part. Each app sees the path unchanged, and signs its callers in itself.
_MODULES = {
    "/v0": _API,
    "/openapi.json": _API,
    "/mcp": "gateway.web.mcp",
    "/workers": "gateway.web.workers",
    "/metrics": "gateway.web.metrics",
    "/mail": "gateway.web.page.app",
    "/mail/config-v1.1.xml": "gateway.web.autoconfig",
    "/.well-known/autoconfig/mail/config-v1.1.xml": "gateway.web.autoconfig",
}


class Front:
    def __init__(self, office: Office) -> None:
        self._guards = Guards(office.home.settings)
        importing = asyncio.Lock()
        self._lazy = {module: LazyApp(module, office, importing) for module in _MODULES.values()}
        self._apps: dict[str, ASGIApp] = {
            "/": RedirectResponse("/mail"),
            "/healthz": JSONResponse({"ok": True}),
            **{path: self._lazy[module] for path, module in _MODULES.items()},
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answered = False

        async def noting(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            self._guards.check(scope)
            await self._app_for(scope)(scope, *self._guards.bounded(scope, receive, noting))
        except (ClientDisconnect, asyncio.CancelledError):  # Only a stopping server cancels, after it has hung up.
            pass
        except Exception as error:
            if not isinstance(error, GatewayError):
                log.exception("An HTTP request failed")
            if not answered:
                await errors.response(error)(scope, receive, send)

    def _app_for(self, scope: Scope) -> ASGIApp:
        path = scope["path"]
        app = self._apps.get(path) or self._apps.get(path[: path.find("/", 2)] if "/" in path[2:] else path)
        if app is None or (scope["type"] == "websocket" and app is not self._lazy[_API]):
            raise NotFound("Nothing is at this path. The API is at /v0, MCP at /mcp and the page at /mail.")
        return app

    async def close(self) -> None:
        for app in self._lazy.values():
            await app.close()
