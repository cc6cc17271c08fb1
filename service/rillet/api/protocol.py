"""One HTTP connection: how long and how much a client may take to say what it wants."""

import asyncio
from http import HTTPStatus

import httptools
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

from rillet.api.bodies import SILENCE_S
from rillet.api.replies import problem
from rillet.api.shortcut import HotProtocol
from rillet.errors import RilletError

HEAD_S = 10.0
"""How long a new connection may stay silent, and how long a request's headers may take."""
MAX_HEADER_BYTES = 64 * 1024
MAX_URL_BYTES = 256 * 1024
"""A list's query can name 10,000 items."""
LINGER_S = 1.0
"""Closing while a client still sends would reset the connection, and lose it the refusal."""


class HttpProtocol(HotProtocol):
    url = b""
    _timer: asyncio.TimerHandle | None = None
    _in_body = _refused = False
    _header_bytes = 0
    """Received since headers last ended, or a piece of a body came. Trailers count too."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_after(HEAD_S)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._unset_keepalive_if_required()
        self._header_bytes += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self._refuse(HTTPStatus.BAD_REQUEST, "the request is not valid HTTP/1.1")
            return
        if self._header_bytes > MAX_HEADER_BYTES + min(len(self.url), MAX_URL_BYTES):
            self._refuse(
                HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
                f"headers hold at most {MAX_HEADER_BYTES} bytes, and a URL {MAX_URL_BYTES}",
            )
        elif self._in_body:
            # A route that is reading the body gives up first, and says why.
            self._close_after(SILENCE_S + HEAD_S)
        elif self._timer is None and (self.cycle is None or self.cycle.response_complete):
            self._close_after(HEAD_S)

    def _parse(self, data: bytes) -> None:
        """Ignores an offer to change protocols (RFC 9110, section 7.8).

        The parser drops the body of such a request, so it is given the request again without it.
        """
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                method, version = self.parser.get_method(), self.parser.get_http_version()
                if method == b"CONNECT":
                    raise httptools.HttpParserError from None
                head = [b"%s %s HTTP/%s" % (method, self.url, version.encode())]
                head += [b"%s: %s" % pair for pair in self.headers if pair[0] != b"upgrade"]
                data = b"\r\n".join([*head, b"", data[upgrade.args[0] :]])
                self.parser = httptools.HttpRequestParser(self)

    def on_headers_complete(self) -> None:
        if not self.parser.should_upgrade():
            self._in_body, self._header_bytes = True, 0
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._in_body:
            self._in_body = False
            self._stop_timer()
            super().on_message_complete()

    def _refuse(self, status: int, detail: str) -> None:
        self._refused = True
        _, [(_, content_type)], body, *_ = problem(RilletError(detail), status)
        self.transport.write(
            b"%scontent-type: %s\r\ncontent-length: %d\r\nconnection: close\r\n\r\n%s"
            % (STATUS_LINE[status], content_type, len(body), body)
        )
        self._close_after(LINGER_S)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _close_after(self, seconds: float) -> None:
        self._stop_timer()
        self._timer = self.loop.call_later(seconds, self._time_out)

    def _time_out(self) -> None:
        if self.flow.read_paused:
            self._close_after(HEAD_S)  # The client is waiting for us.
        else:
            self.transport.close()
