"""Flagged events, as a list or as a live stream, and forgetting a key."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from rillet.api.call import Call
from rillet.api.replies import encode
from rillet.api.routes.common import MODEL, Reader, Writer, answer, run
from rillet.engine import commands
from rillet.engine.model import Model
from rillet.errors import NotFound, Overloaded, Unavailable
from rillet.events.texts import hash_text
from rillet.kinds.anomaly.feed import feed_of
from rillet.learners.base import Json

router = APIRouter(tags=["events"])
STREAM_TYPE = "text/event-stream"
POLL_S = 0.2
HEARTBEAT_S = 15.0
"""Keeps proxies from closing a quiet stream."""
PAGE_MAX = 1000


async def _stream(
    call: Call, name: str, after: int, stopping: asyncio.Event
) -> AsyncIterator[bytes]:
    def newer(model: Model) -> list[Json]:
        feed = feed_of(model)
        # Ids start again in a model that has been made anew.
        return feed.after(after if after <= feed.last_id else 0, PAGE_MAX)

    quiet_s = HEARTBEAT_S
    while not stopping.is_set():
        if quiet_s >= HEARTBEAT_S:
            quiet_s = 0
            # With the id, a client that reconnects before its first event misses none.
            yield b": connected\nid: %d\n\n" % after
        flagged: list[Json] = []
        try:
            with suppress(Unavailable, Overloaded):
                flagged, _ = await call.engine.query(name, newer)
        except NotFound:
            return
        if flagged:
            after = flagged[-1]["id"]
            yield b"".join(b"id: %d\ndata: %s\n\n" % (one["id"], encode(one)) for one in flagged)
        if len(flagged) < PAGE_MAX:
            quiet_s += POLL_S
            await asyncio.sleep(POLL_S)


@router.get(f"{MODEL}/anomalies", responses={200: {"content": {STREAM_TYPE: {}}}})
async def list_anomalies(
    name: str,
    call: Reader,
    request: Request,
    after: Annotated[int | None, Query(ge=0, lt=2**53)] = None,
    limit: Annotated[int, Query(ge=1, le=PAGE_MAX)] = 100,
    last_event_id: Annotated[int | None, Header(ge=0, lt=2**53)] = None,
) -> Response:
    """The latest flagged events, or those after an id. `Accept: text/event-stream` follows them."""
    if STREAM_TYPE not in request.headers.get("accept", ""):
        return await answer(
            call, name, lambda model: {"anomalies": feed_of(model).after(after, limit)}
        )
    latest, _ = await call.engine.query(name, lambda model: feed_of(model).last_id)
    start = next(place for place in (last_event_id, after, latest) if place is not None)
    return StreamingResponse(
        _stream(call, name, start, request.app.state.stopping),
        media_type=STREAM_TYPE,
        headers={"Cache-Control": "no-store", "X-Accel-Buffering": "no"},
    )


@router.delete(f"{MODEL}/keys/{{key:id}}", status_code=204)
async def forget_key(name: str, key: str, call: Writer) -> None:
    """Forget one key's baseline in an anomaly model."""
    await run(call, name, commands.erase, method="forget_key", hashes=[hash_text(key)])
