"""Replies: JSON, and RFC 9457 problem documents."""

from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec
from starlette.responses import Response

from rillet.errors import Overloaded, RilletError, Unauthorized, Unavailable

HeaderList = list[tuple[bytes, bytes]]
PROBLEM_TYPE = "application/problem+json"
RETRY_AFTER_S = 1
_JSON = (b"content-type", b"application/json")
_STALE = (b"rillet-stale", b"true")
encode = msgspec.json.Encoder().encode


class Reply(NamedTuple):
    status: int
    headers: HeaderList
    body: bytes

    def response(self) -> Response:
        headers = {name.decode(): value.decode() for name, value in self.headers}
        return Response(self.body, self.status, headers)


def json_reply(content: Any, stale: bool = False, status: int = 200) -> Reply:
    return Reply(status, [_JSON, _STALE] if stale else [_JSON], encode(content))


def problem(error: Exception, status: int | None = None) -> Reply:
    if not isinstance(error, RilletError):
        error = RilletError("the request met a fault in the service")
    status = status or error.status
    headers = [(b"content-type", PROBLEM_TYPE.encode())]
    if isinstance(error, Overloaded | Unavailable):
        headers.append((b"retry-after", b"%d" % RETRY_AFTER_S))
    elif isinstance(error, Unauthorized):
        headers.append((b"www-authenticate", b"Bearer"))
    document = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    return Reply(status, headers, encode(document | error.describe()))
