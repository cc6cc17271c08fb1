"""Receives request bodies within the limits on size, memory and time."""

import asyncio
import io
import zlib
from typing import Any

import msgspec
from starlette.types import Receive

from rillet.api.guard import Headers
from rillet.engine.budget import Charge
from rillet.engine.export import FileReader
from rillet.errors import Damaged, Invalid, Malformed, TooLarge, UnsupportedFormat
from rillet.limits import MIB
from rillet.state.stateful import State

SILENCE_S = 30.0
"""How long a client may pause in the middle of a body, or of reading a reply."""
INFLATED_PIECE_BYTES = MIB // 4
JSON_BYTES_MAX = 4 * MIB
JSON_DEPTH_MAX = 16
_GZIP = zlib.MAX_WBITS | 16


def _too_large(limit: int) -> TooLarge:
    return TooLarge(f"the body is over the limit of {limit} bytes; send it in parts")


class BodyReader:
    """One request's body."""

    __slots__ = ("_has_more", "_headers", "_inflater", "_receive", "_unread", "_whole", "charge")

    def __init__(self, charge: Charge, headers: Headers, source: Receive | bytes) -> None:
        """`source` is the body itself if it has all come, and is not compressed."""
        self.charge, self._headers = charge, headers
        self._receive: Any = source
        self._whole = source if isinstance(source, bytes) else None
        self._has_more, self._unread = True, b""
        self._inflater: Any = None

    async def _sent(self) -> bytes:
        """The next piece as it was sent; empty at the end."""
        while self._has_more:
            try:
                async with asyncio.timeout(SILENCE_S):
                    message = await self._receive()
            except TimeoutError:
                raise Malformed(f"no more of the body came for {SILENCE_S:g} s") from None
            if message["type"] != "http.request":
                raise Malformed("the connection closed before the body ended")
            self._has_more = message.get("more_body", False)
            if piece := message.get("body", b""):
                return bytes(piece)
        return b""

    async def _piece(self) -> bytes:
        encoding = self._headers.get(b"content-encoding", b"identity").lower()
        if encoding == b"identity":
            return await self._sent()
        if encoding not in (b"gzip", b"x-gzip"):
            raise UnsupportedFormat("the only Content-Encoding taken is gzip")
        try:
            while True:
                last = self._inflater
                data = last and (last.unused_data if last.eof else last.unconsumed_tail)
                data = data or await self._sent()
                if last is None or last.eof:
                    if not data:
                        return b""
                    self._inflater = zlib.decompressobj(_GZIP)
                if piece := self._inflater.decompress(data, INFLATED_PIECE_BYTES):
                    await asyncio.sleep(0)
                    return bytes(piece)
                if not data and not self._inflater.eof:
                    raise zlib.error
        except zlib.error:
            raise Malformed("the body is not valid gzip, which its Content-Encoding says") from None

    async def read(self, limit: int) -> bytes:
        length = int(self._headers.get(b"content-length", -1))
        if length > limit:
            raise _too_large(limit)
        # A large body is refused before it is sent, and not when most of it has been.
        charged = max(length, 0)
        self.charge.add(charged)
        if self._whole is not None:
            return self._whole
        buffer = io.BytesIO()
        while piece := await self._piece():
            size = buffer.tell() + buffer.write(piece)
            if size > limit:
                raise _too_large(limit)
            self.charge.add(max(size - charged, 0))
            charged = max(size, charged)
        return buffer.getvalue()

    async def state(self, limit: float) -> State:
        """From the next file in the body."""
        reader = FileReader(limit)
        try:
            for place in reader.places():
                self.charge.add(len(place), is_model=True)
                while place:
                    piece = self._unread or await self._piece()
                    if not piece:
                        raise Damaged("the file is cut short, or is not a Rillet export")
                    size = min(len(piece), len(place))
                    place[:size], self._unread, place = piece[:size], piece[size:], place[size:]
            return await asyncio.to_thread(reader.state)
        except Damaged as damage:
            raise Invalid(f"the body cannot be read as a model: {damage}") from None

    async def end(self) -> None:
        if self._unread or await self._piece():
            raise Invalid("the body goes on after the model's end")

    async def only_state(self, limit: int) -> State:
        if int(self._headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        state = await self.state(limit)
        await self.end()
        return state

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
