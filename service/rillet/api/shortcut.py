"""A short cut through uvicorn for small requests to the hot routes.

Its ASGI exchange, with a scope, an event and two writes for each request, costs as much as
decoding, logging and learning the event. Any request that is out of the ordinary goes that way.
"""

import asyncio
from functools import partial

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from rillet.api.bodies import SILENCE_S
from rillet.api.dispatch import Dispatcher, HotTarget
from rillet.api.guard import Headers
from rillet.api.replies import Reply
from rillet.engine.budget import SMALL_BYTES

_UNUSUAL = frozenset({b"expect", b"transfer-encoding", b"content-encoding"})


class _Exchange:
    """Stands in for uvicorn's cycle, with the attributes that its protocol reads and sets."""

    message_event = asyncio.Event()
    response_started = response_complete = disconnected = False
    keep_alive = True
    body = b""
    task: asyncio.Task[None]

    def __init__(self, target: HotTarget, path: bytes, query: bytes, headers: Headers) -> None:
        self.target, self.path, self.query, self.headers = target, path, query, headers


class HotProtocol(HttpToolsProtocol):
    app: Dispatcher
    _reading: _Exchange | None = None
    _routed: tuple[bytes, bytes] | None = None
    """The method and path that `_target` is for, which a connection mostly repeats."""
    _target: HotTarget | None = None

    def on_message_begin(self) -> None:
        self.url, self.headers, self.expect_100_continue = b"", [], False

    def _exchange(self) -> _Exchange | None:
        parser, headers = self.parser, dict(self.headers)
        path, _, query = self.url.partition(b"?")
        method = parser.get_method()
        if (method, path) != self._routed:
            self._routed, self._target = (method, path), self.app.hot_target(method.decode(), path)
        if (
            self._target
            and (self.cycle is None or self.cycle.response_complete)
            and int(headers.get(b"content-length", 0)) <= SMALL_BYTES
            and _UNUSUAL.isdisjoint(headers)
            and parser.should_keep_alive()
            and parser.get_http_version() == "1.1"
            and not self.flow.write_paused
        ):
            return _Exchange(self._target, path, query, headers)
        return None

    def on_headers_complete(self) -> None:
        self._reading = exchange = self._exchange()
        if exchange:
            self.cycle = exchange  # type: ignore[assignment]
            return
        url, headers, expects = self.url, self.headers, self.expect_100_continue
        super().on_message_begin()
        self.url, self.expect_100_continue = url, expects
        self.headers += headers
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._reading:
            self._reading.body += body
        elif self.cycle.body or self.cycle.response_complete:
            super().on_body(body)
        else:
            # With no backlog, the piece need not be copied to a buffer and back.
            self.cycle.body = body  # type: ignore[assignment]
            self.cycle.message_event.set()

    def on_message_complete(self) -> None:
        if exchange := self._reading:
            exchange.task = self.loop.create_task(
                self.app.answer(
                    exchange.target,
                    self.client,
                    exchange.path,
                    exchange.query,
                    exchange.headers,
                    exchange.body,
                    partial(self._deliver, exchange),
                )
            )
        else:
            super().on_message_complete()

    async def _deliver(self, exchange: _Exchange, reply: Reply) -> None:
        status, headers, body, rest, rest_bytes = reply
        if not exchange.keep_alive:
            headers.append((b"connection", b"close"))
        lines = b"".join([b"%s: %s\r\n" % header for header in headers])
        size = len(body) + rest_bytes
        start = b"%s%scontent-length: %d\r\n\r\n%s" % (STATUS_LINE[status], lines, size, body)
        if not self.transport.is_closing():
            self.transport.write(start)
        for piece in rest:
            try:
                await asyncio.wait_for(self.flow.drain(), SILENCE_S)
            except TimeoutError:
                self.transport.abort()
            if self.transport.is_closing():
                break
            self.transport.write(piece)
        # The task and the exchange hold each other, which would leave them to the collector.
        del exchange.task
        exchange.response_complete = True
        if not exchange.keep_alive:
            self.transport.close()
        if not self.transport.is_closing():
            self.on_response_complete()
