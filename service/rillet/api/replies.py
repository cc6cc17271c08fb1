"""Replies: JSON, and RFC 9457 problem documents."""

from collections.abc import Iterable, Iterator
from http import HTTPStatus
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from starlette.responses import Response

from rillet.errors import Overloaded, RilletError, Unauthorized, Unavailable

HeaderList = list[tuple[bytes, bytes]]
PROBLEM_TYPE = "application/problem+json"
RETRY_AFTER_S = 1
PIECE_BYTES = 1 << 20
_JSON = (b"content-type", b"application/json")
_STALE = (b"rillet-stale", b"true")
encode = msgspec.json.Encoder().encode


class Reply(NamedTuple):
    status: int
    headers: HeaderList
    body: bytes
    rest: Iterable[bytes] = ()
    """What follows the start of a long body."""
    rest_bytes: int = 0

    def response(self) -> Response:
        headers = {name.decode(): value.decode() for name, value in self.headers}
        return Response(self.body, self.status, headers)


def json_reply(content: Any, stale: bool = False, status: int = 200) -> Reply:
    return Reply(status, [_JSON, _STALE] if stale else [_JSON], encode(content))


def extended_reply(json_object: bytes, more: dict[str, Any], stale: bool) -> Reply:
    body = b"%s,%s" % (json_object[:-1], encode(more)[1:]) if more else json_object
    return Reply(200, [_JSON, _STALE] if stale else [_JSON], body)


def _listed(name: str, members: list[bytes]) -> Iterator[bytes]:
    yield b'"%s":[' % name.encode()
    step = max(PIECE_BYTES // len(members[0]), 1) if members else 1
    for start in range(0, len(members), step):
        yield b"," * bool(start) + b",".join(members[start : start + step])
    yield b"]"


def listing_reply(content: dict[str, Any], lists: dict[str, list[bytes]], stale: bool) -> Reply:
    """Adds arrays, whose members are JSON already, without ever holding a long one twice."""
    size = 0
    for members in lists.values():
        size += sum(map(len, members))
    if size <= PIECE_BYTES:
        content = dict(content)
        for name, members in lists.items():
            content[name] = msgspec.Raw(b"[%s]" % b",".join(members))
        return json_reply(content, stale)
    parts: list[Iterable[bytes]] = []
    for name, members in lists.items():
        comma = b"," * bool(content or parts)
        parts += (comma,), _listed(name, members)
        size += len(comma + b'"":[]') + len(name) + max(len(members) - 1, 0)
    reply = json_reply(content, stale)
    return reply._replace(body=reply.body[:-1], rest=chain(*parts, (b"}",)), rest_bytes=size + 1)


def problem(error: Exception, status: int | None = None) -> Reply:
    if isinstance(error, MemoryError):
        error = Unavailable("the worker ran out of memory")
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
