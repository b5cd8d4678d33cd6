"""What every request must pass, whatever its path, so that another site in the same browser can neither read nor act.

Host stops DNS rebinding, where a foreign name is pointed at us. Origin stops a foreign page that calls our own name.
"""

import ipaddress
import re
from contextlib import suppress
from functools import lru_cache

from starlette.types import Message, Receive, Scope, Send

from gateway.errors import Refused, TooLarge
from gateway.settings import Settings
from gateway.web import errors
from gateway.web.signin import header

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d{0,5})?")


class Guards:
    def __init__(self, settings: Settings) -> None:
        self._names = {_normal(name) for name in ("localhost", settings.server.host, *settings.tls.names)}
        self._limit = settings.limits.message_bytes
        self._is_ours = lru_cache(64)(self._names_us)

    def check(self, scope: Scope) -> None:
        host = (header(scope, b"host") or "").lower()
        if not self._is_ours(host, scope["server"][0]):
            raise Refused(
                f"This gateway does not answer to the name {host[:100]!r}. If it should, add it to tls.names."
            )
        origin = header(scope, b"origin")
        # The port counts too: a page on another port of this machine is another site, yet is sent our cookies.
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Refused("A page from another site may not call this gateway. Call it from a program, or from /mail.")
        if int(header(scope, b"content-length") or 0) > self._limit:
            raise self._too_large()

    def bounded(self, scope: Scope, receive: Receive, send: Send) -> tuple[Receive, Send]:
        """For a body of no stated length: past the limit we answer, and the app hears that the client has gone."""
        if header(scope, b"transfer-encoding") is None:
            return receive, send
        size, answered = 0, False

        async def counted() -> Message:
            nonlocal size
            if size <= self._limit:
                message = await receive()
                size += len(message.get("body", b""))
                if size <= self._limit:
                    return message
                if not answered:
                    await errors.response(self._too_large())(scope, receive, send)
            return {"type": "http.disconnect"}

        async def unless_refused(message: Message) -> None:
            nonlocal answered
            if size <= self._limit:
                answered = True
                await send(message)

        return counted, unless_refused

    def _names_us(self, host: str, reached_at: str) -> bool:
        if not (match := _AUTHORITY.fullmatch(host)):
            return False
        name = _normal(match[1] or match[2])
        with suppress(ValueError):
            if ipaddress.ip_address(name).is_loopback:
                return True
        return name in self._names or name == _normal(reached_at)

    def _too_large(self) -> TooLarge:
        return TooLarge(
            f"The request is over the limit of {self._limit} bytes. Send less, or raise limits.message_bytes."
        )


def _normal(name: str) -> str:
    try:
        address = ipaddress.ip_address(name)
    except ValueError:
        name = name.lower().removesuffix(".")
        return name if name.isascii() else name.encode("idna").decode()
    return str(getattr(address, "ipv4_mapped", None) or address)
