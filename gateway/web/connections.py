"""uvicorn's connections, counted against limits.connections and closed when they stall."""

import asyncio
import json

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from gateway.errors import Unavailable
from gateway.post.access import Access
from gateway.web import errors

# Longer than clients keep an idle connection: AgentMail's SDK does not retry one that closes under it.
IDLE_SECONDS = 65
# Closing with the request unread resets the connection, and the client would never see the refusal.
_LINGER_SECONDS = 1


class Http(H11Protocol):
    access: Access
    _admitted = False
    _heard = False
    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        try:
            self.access.enter()
        except Unavailable as error:
            body = json.dumps(errors.describe(error)[1]).encode()
            transport.write(
                b"HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nconnection: close\r\n"
                b"content-length: %d\r\n\r\n%s" % (len(body), body)
            )
            self._timer = self.loop.call_later(_LINGER_SECONDS, transport.close)
        else:
            self._admitted = True
            self._watch()

    def data_received(self, data: bytes) -> None:
        if self._admitted:
            self._heard = True
            super().data_received(data)

    def on_response_complete(self) -> None:
        self._timer.cancel()
        if not self.transport.is_closing():
            self._watch()
        super().on_response_complete()

    def handle_websocket_upgrade(self, event) -> None:  # type: ignore[no-untyped-def]
        self._timer.cancel()  # WebSocket takes over the transport, and our place in the count.
        super().handle_websocket_upgrade(event)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        if self._admitted:
            self.access.leave()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if self.cycle and self.cycle.response_started and not self.cycle.response_complete:
            self.transport.close()  # An event stream, which would not end by itself.
        else:
            super().shutdown()

    def _watch(self) -> None:
        self._heard = False
        self._timer = self.loop.call_later(IDLE_SECONDS, self._check)

    def _check(self) -> None:
        """uvicorn's own timer starts only after a response, and any byte stops it."""
        if self.cycle is None or self.cycle.response_complete or (self.cycle.more_body and not self._heard):
            self.transport.close()
        else:
            self._watch()


class WebSocket(WebSocketsSansIOProtocol):
    access: Access

    def connection_lost(self, exc: Exception | None) -> None:
        self.access.leave()
        super().connection_lost(exc)


def protocols(counter: Access) -> tuple[type[Http], type[WebSocket]]:
    """uvicorn takes classes, not factories."""

    class CountedHttp(Http):
        access = counter

    class CountedWebSocket(WebSocket):
        access = counter

    return CountedHttp, CountedWebSocket
