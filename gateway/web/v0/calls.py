"""One call to the API: its caller, its inbox, and the table from which each route gets both."""

import functools
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, NamedTuple, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from pydantic import BaseModel
from pydantic_core import from_json, to_json
from starlette.convertors import PathConvertor, register_url_convertor

from gateway.errors import Invalid, NotFound
from gateway.post import routing
from gateway.post.api_keys import Caller
from gateway.post.office import Office
from gateway.store import accounts
from gateway.store.accounts import Account
from gateway.store.database import Database
from gateway.store.live import LiveStore
from gateway.web.v0.replies import Error

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[object]])

ORGANIZATION, POD = "local", "local"
INBOX = "/inboxes/{inbox_id}"
# A route whose path starts so is served both under an inbox and for all of the caller's inboxes.
EITHER = "[inbox]"

_INBOX_PARAMETER = {"name": "inbox_id", "in": "path", "required": True, "schema": {"type": "string"}}


class _MessageId(PathConvertor):
    regex = "<[^<>]*>|[^/]+"  # The SDK escapes no slash.


register_url_convertor("message_id", _MessageId())


class Call(Request):
    """A request that has been signed in, and may use its route."""

    office: Office
    caller: Caller
    named: Account | None  # the inbox in the path

    @property
    def store(self) -> LiveStore:
        return self.office.store

    @property
    def inbox(self) -> Account:
        assert self.named is not None
        return self.named

    @property
    def account(self) -> Account | None:
        """The one inbox that this call is about, or None for all."""
        return self.named or self.caller.account

    @property
    def account_ids(self) -> list[int] | None:
        return [self.account.id] if self.account else None

    async def read_json(self) -> None:
        """Whatever its Content-Type, as curl gives a wrong one. Unlike `json`, this parser takes only Unicode."""
        if data := await self.body():
            try:
                self._json = from_json(data.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
            except ValueError as error:
                raise Invalid(f"The body is not JSON in UTF-8: {error}.") from None
            self.scope["headers"] = [(b"content-type", b"application/json"), *self.scope["headers"]]


def find_inbox(db: Database, caller: Caller, inbox_id: str) -> Account:
    """Another's inbox gets the same answer as one that does not exist."""
    account = accounts.by_name(db, routing.name_for(db, inbox_id) or "")
    if account and caller.covers(account.id):
        return account
    raise NotFound(f"Inbox not found: {inbox_id[:200]}. GET /v0/inboxes lists those that this key opens.")


class _Spec(NamedTuple):
    method: str
    path: str
    permission: str | None
    reply: type[BaseModel] | None
    handler: Callable[..., Awaitable[object]]


class Routes:
    """A family of routes. A handler returns JSON in the shape of its `reply`, which only the OpenAPI document uses."""

    def __init__(self, family: str) -> None:
        self._family = family
        self._specs: list[_Spec] = []

    def __call__(
        self, route: str, permission: str | None, reply: type[BaseModel] | None
    ) -> Callable[[Handler], Handler]:
        method, path = route.split()

        def register(handler: Handler) -> Handler:
            self._specs.append(_Spec(method, path, permission, reply, handler))
            return handler

        return register

    def add_to(self, api: FastAPI, office: Office) -> None:
        for spec in self._specs:
            for path, suffix in _forms(spec.path):
                api.router.add_api_route(
                    "/v0" + path,
                    _answering(spec.handler),
                    methods=[spec.method],
                    status_code=200 if spec.reply else 204,
                    response_model=spec.reply,
                    responses={"4XX": {"model": Error, "description": "Refused: `message` says why."}},
                    tags=[self._family],
                    summary=spec.handler.__name__.replace("_", " ").capitalize(),
                    operation_id=spec.handler.__name__ + suffix,
                    openapi_extra={"x-permission": spec.permission}
                    | ({"parameters": [_INBOX_PARAMETER]} if path.startswith(INBOX) else {}),
                    route_class_override=_route_class(office, spec.permission),
                )


def _forms(path: str) -> Iterator[tuple[str, str]]:
    yield path.replace(EITHER, INBOX), ""
    if path.startswith(EITHER):
        yield path.removeprefix(EITHER), "_of_any_inbox"


def _answering(handler: Callable[..., Awaitable[object]]) -> Callable[..., Awaitable[Response]]:
    """FastAPI's own checking and encoding of a page of mail would cost more than reading it."""

    @functools.wraps(handler)
    async def answer(**arguments: object) -> Response:
        result = await handler(**arguments)
        if result is None:
            return Response(status_code=204)
        return Response(to_json(result), headers={"Content-Type": "application/json", "Cache-Control": "no-store"})

    return answer


def _route_class(office: Office, permission: str | None) -> type[APIRoute]:
    class Permitted(APIRoute):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def permitted(request: Request) -> Response:
                call = Call(request.scope, request.receive)
                call.office, call.caller = office, request.scope["caller"]
                inbox_id = call.path_params.get("inbox_id")
                call.named = None if inbox_id is None else find_inbox(office.store.db, call.caller, inbox_id)
                if permission:
                    call.caller.require(permission)
                if self.body_field:
                    await call.read_json()
                return await handle(call)

            return permitted

    return Permitted
