"""Receives request bodies within the limits on size, memory and time."""

import asyncio
import gzip
import io
import zlib
from typing import Any

import msgspec
from starlette.types import Receive

from rillet.api.guard import Headers
from rillet.errors import Malformed, Overloaded, TooLarge, UnsupportedFormat
from rillet.limits import MIB, Limits

SILENCE_S = 30.0
"""How long a client may pause in the middle of a body."""
SMALL_BYTES = 16 * 1024
"""Bodies this small are taken even when large ones have used up the allowance."""
JSON_BYTES_MAX = 4 * MIB
JSON_DEPTH_MAX = 16


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"the body is over the limit of {limit} bytes; send it in parts")


def _inflate(data: bytes, limit: int) -> bytes:
    try:
        inflated = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
    except (OSError, EOFError, zlib.error):
        raise Malformed("the body is not valid gzip, which its Content-Encoding says") from None
    if len(inflated) > limit:
        raise _too_large(limit)
    return inflated


class Allowance:
    """The bytes of request bodies that one worker holds."""

    def __init__(self, limits: Limits) -> None:
        self.limit, self.held = limits.max_queued_bytes, 0


class Inbox:
    """One request's body. Its bytes count against the allowance until `release`."""

    __slots__ = ("_allowance", "_charged", "_headers", "_receive")

    def __init__(self, allowance: Allowance, headers: Headers, receive: Receive) -> None:
        self._allowance, self._headers, self._receive = allowance, headers, receive
        self._charged = 0

    def release(self) -> None:
        self._allowance.held -= self._charged

    def _charge(self, total: int) -> None:
        allowance = self._allowance
        others = allowance.held - self._charged
        if total > SMALL_BYTES and others and others + total > allowance.limit:
            raise Overloaded("the worker holds its limit of request bodies")
        allowance.held, self._charged = others + total, total

    async def read(self, limit: int) -> bytes:
        if int(self._headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        message = await self._receive()
        data: bytes = message.get("body", b"")
        if message.get("more_body", True):
            data = await self._read_rest(data, limit)
        elif len(data) > limit:
            raise _too_large(limit)
        encoding = self._headers.get(b"content-encoding")
        if encoding is None or encoding.lower() == b"identity":
            return data
        if encoding.lower() not in (b"gzip", b"x-gzip"):
            raise UnsupportedFormat("the only Content-Encoding taken is gzip")
        # The size is unknown until it has been paid for.
        self._charge(min(limit, len(data) * 1000))
        data = await asyncio.to_thread(_inflate, data, limit)
        self._charge(len(data))
        return data

    async def _read_rest(self, first: bytes, limit: int) -> bytes:
        pieces, size = [first], len(first)
        while True:
            try:
                async with asyncio.timeout(SILENCE_S):
                    message = await self._receive()
            except TimeoutError:
                raise Malformed(f"no more of the body came for {SILENCE_S:g} s") from None
            if message["type"] != "http.request":
                raise Malformed("the connection closed before the body ended")
            pieces.append(message.get("body", b""))
            size += len(pieces[-1])
            if size > limit:
                raise _too_large(limit)
            self._charge(size)
            if not message.get("more_body"):
                return b"".join(pieces)

    async def json(self) -> dict[str, Any]:
        """Whatever its content type says, since `curl -d` does not say JSON."""
        data = await self.read(JSON_BYTES_MAX)
        try:
            value = msgspec.json.decode(data, type=dict[str, Any])
        except (ValueError, RecursionError) as error:
            raise Malformed(f"the body must be a JSON object: {error}") from None
        if _depth(value) > JSON_DEPTH_MAX:
            raise Malformed(f"the body is nested more than {JSON_DEPTH_MAX} levels deep")
        return value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [
        member
        for item in level
        if isinstance(item, dict | list)
        for member in (item.values() if isinstance(item, dict) else item)
    ]:
        depth += 1
    return depth
