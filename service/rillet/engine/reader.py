"""Current reads: those that arrive during one check of the log's head share the next."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from rillet.engine.context import Context
from rillet.engine.follower import Follower
from rillet.engine.model import Model
from rillet.engine.pace import Pace, workload
from rillet.engine.request import Request, decode_together, decoding_groups, let_fill, take_group
from rillet.engine.schemas import PREDICT, Schemas
from rillet.errors import Overloaded, Unavailable

EXPLAIN = "explain"
"""The op of a prediction with its costly detail."""


@dataclass(slots=True, kw_only=True)
class Look(Request):
    """A read that brings no events."""

    at: Callable[[Model], Any]
    slow: bool = False


class Reader:
    """Each read settles as its answer, and whether that may be stale."""

    def __init__(self, context: Context, follower: Follower, schemas: Schemas) -> None:
        self._context, self._follower, self._schemas = context, follower, schemas
        self._queue: deque[Request] = deque()
        self._reading = False
        self._paces = {PREDICT: Pace(), EXPLAIN: Pace()}

    def check_room(self) -> None:
        if len(self._queue) >= self._context.limits.max_queued_requests:
            raise Overloaded(f"{len(self._queue)} reads are already waiting for this model")

    def submit(self, request: Request) -> asyncio.Future[Any]:
        self._queue.append(request)
        if not self._reading:
            self._reading = True
            self._context.spawn(self._read_all())
        return request.future

    async def _read_all(self) -> None:
        try:
            while self._queue:
                await let_fill(self._queue)
                async with self._follower.lock:
                    waiting, self._queue = self._queue, deque()
                    everyone = [*waiting]
                    try:
                        await self._answer(waiting, await self._is_stale())
                    except Exception as error:
                        for request in everyone:
                            request.settle(error)
        finally:
            self._reading = False

    async def _is_stale(self) -> bool:
        follower = self._follower
        if self._context.connection.stalled and follower.loaded:
            return True
        try:
            await follower.catch_up()
        except Unavailable:
            if follower.loaded is None:
                raise
            return True
        return False

    async def _answer(self, waiting: deque[Request], stale: bool) -> None:
        model = self._follower.model
        for look in waiting:
            if isinstance(look, Look):
                try:
                    found = await asyncio.to_thread(look.at, model) if look.slow else look.at(model)
                    look.settle((found, stale))
                except Exception as error:
                    look.settle(error)
        waiting = deque(request for request in waiting if not request.is_command)
        while waiting:
            for group in decoding_groups(take_group(waiting)):
                await self._predict(model, group, stale)

    async def _predict(self, model: Model, group: list[Request], stale: bool) -> None:
        op = group[0].op
        batch, group = decode_together(group, self._schemas.of(PREDICT), self._context.limits)
        job = partial(model.predict, batch, op == EXPLAIN)
        predictions = await self._paces[op].run(job, workload(batch))
        start = 0
        for request in group:
            stop = start + request.reading.size
            request.settle((predictions[start:stop], stale))
            start = stop
