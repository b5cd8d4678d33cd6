"""Puts the API together. A caller is signed in before its body is read, or its path is looked at."""

import asyncio
from contextlib import suppress
from functools import cache
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

import gateway
from gateway import clock
from gateway.errors import GatewayError, NotFound, Unavailable
from gateway.post import api_keys
from gateway.post.api_keys import Caller
from gateway.post.office import Office
from gateway.store import api_keys as stored_keys
from gateway.web import errors, signin
from gateway.web.v0 import drafts, inboxes, keys, links, lists, messages, search, sending, sockets, threads, webhooks
from gateway.web.v0.feed import Feed

# Routes are tried in this order: fixed words such as `search` before ids, and the busiest early.
_FAMILIES = (search, messages, sending, threads, drafts, inboxes, lists, keys, webhooks)
_DOCUMENT_PATHS = ("/openapi.json", "/v0/openapi.json")
_NOTE_USE_SECONDS = 60
_MAX_FAULTS = 20


class Api:
    def __init__(self, office: Office) -> None:
        self._office = office
        self._feed = Feed(office.store)
        self._document = cache(self._build_document)
        self._routes = FastAPI(
            title="agent-mail-gateway",
            version=gateway.__version__,
            description="The routes of AgentMail's /v0 that a gateway on one machine can serve.",
            openapi_url=None,
            redirect_slashes=False,
            separate_input_output_schemas=False,
            exception_handlers=dict.fromkeys(
                (GatewayError, RequestValidationError, HTTPException, Exception), _explain
            ),
            telemetry={"exclude": lambda scope: True},  # A program that embeds us would trace mail and keys.
        )
        for family in _FAMILIES:
            family.route.add_to(self._routes, office)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, store = scope["path"], self._office.store
        if scope["type"] == "websocket":
            caller = await self._sign_in(scope, QueryParams(scope["query_string"]).get("api_key", ""))
            if path.rstrip("/") != "/v0":
                raise NotFound("The WebSocket is at /v0.")
            await sockets.serve(WebSocket(scope, receive, send), store, self._feed, caller)
        elif scope["method"] in ("GET", "HEAD") and path in _DOCUMENT_PATHS:
            await Response(await asyncio.to_thread(self._document), media_type="application/json")(scope, receive, send)
        elif scope["method"] in ("GET", "HEAD") and path.startswith(links.PREFIX):
            await (await store.read(links.follow, path.removeprefix(links.PREFIX)))(scope, receive, send)
        else:
            scope["caller"] = await self._sign_in(scope)
            await self._routes(scope, receive, send)

    async def _sign_in(self, scope: Scope, fallback: str = "") -> Caller:
        store = self._office.store
        caller = api_keys.caller(store.db, await signin.bearer(self._office, scope, fallback))
        if caller.key and (caller.key.used or 0) < clock.after(-_NOTE_USE_SECONDS):
            # Not awaited: mail can still be read while the disk is full or the store is locked.
            with suppress(Unavailable):
                store.write_quick(stored_keys.note_use, caller.key.id).add_done_callback(asyncio.Future.exception)
        return caller

    def _build_document(self) -> bytes:
        document = self._routes.openapi()
        document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        return to_json(document | {"security": [{"bearer": []}]})


def create(office: Office) -> Api:
    return Api(office)


async def _explain(request: Request, error: Any) -> Response:
    if isinstance(error, RequestValidationError):
        faults = error.errors()[:_MAX_FAULTS]
        error = errors.WrongFields([(list(fault["loc"][1:]) or ["body"], fault["msg"]) for fault in faults])
    elif isinstance(error, HTTPException) and error.status_code == 405:
        body = {"name": "MethodNotAllowedError", "code": "method_not_allowed", "message": "See /openapi.json."}
        return Response(to_json(body), 405, error.headers, "application/json")
    elif isinstance(error, HTTPException):
        error = NotFound("This gateway has no such route. /openapi.json lists those that it has.")
    return errors.response(error)
