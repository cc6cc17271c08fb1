"""Server-sent events from a model, which any worker can serve and resume."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import Header, Request, Response
from fastapi.responses import StreamingResponse

from rillet.api.call import Call
from rillet.api.replies import encode
from rillet.engine.model import Model
from rillet.errors import NotFound, Overloaded, Unavailable
from rillet.learners.base import Json

STREAM_TYPE = "text/event-stream"
POLL_S = 0.2
HEARTBEAT_S = 15.0
"""Keeps proxies from closing a quiet stream."""
PAGE_MAX = 1000

LastEventId = Annotated[int | None, Header(ge=0, lt=2**53)]
Pager = Callable[[Model, int], tuple[list[tuple[int, Json]], int]]
"""Gives up to PAGE_MAX entries that follow a position, each with its own, and the one reached."""


def wants_stream(request: Request) -> bool:
    return STREAM_TYPE in request.headers.get("accept", "")


async def _follow(
    call: Call, name: str, newer: Pager, position: int, stopping: asyncio.Event
) -> AsyncIterator[bytes]:
    quiet_s = HEARTBEAT_S
    while not stopping.is_set():
        if quiet_s >= HEARTBEAT_S:
            quiet_s = 0
            # With the id, a client that reconnects before its first event misses none.
            yield b": connected\nid: %d\n\n" % position
        entries: list[tuple[int, Json]] = []
        try:
            with suppress(Unavailable, Overloaded):
                (entries, position), _ = await call.engine.query(
                    name,
                    lambda model, start=position: newer(model, start),  # type: ignore[misc]
                )
        except NotFound:
            return
        if entries:
            yield b"".join(b"id: %d\ndata: %s\n\n" % (at, encode(one)) for at, one in entries)
        if len(entries) < PAGE_MAX:
            quiet_s += POLL_S
            await asyncio.sleep(POLL_S)


def stream(call: Call, request: Request, name: str, newer: Pager, position: int) -> Response:
    return StreamingResponse(
        _follow(call, name, newer, position, request.app.state.stopping),
        media_type=STREAM_TYPE,
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )
