"""Current reads: those that arrive during one check of the log's head share the next."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from rillet.engine import admission
from rillet.engine.context import Context
from rillet.engine.follower import Follower
from rillet.engine.kind import Predictions
from rillet.engine.meter import CostMeter, workload
from rillet.engine.model import Model
from rillet.engine.request import (
    Request,
    decode_together,
    decoding_groups,
    let_fill,
    separate,
    take_group,
)
from rillet.engine.schemas import PREDICT
from rillet.errors import Overloaded, RilletError, Unavailable
from rillet.events.batch import Batch
from rillet.events.slices import Slices
from rillet.store.log import Outdated


@dataclass(slots=True, kw_only=True)
class ModelQuery(Request):
    """A read that brings no events."""

    at: Callable[[Model], Any]
    slow: bool = False


class Reader:
    """Each read settles as its answer, and whether that may be stale."""

    def __init__(self, context: Context, follower: Follower) -> None:
        self._context, self._follower = context, follower
        self._queue: deque[Request] = deque()
        self._reading = False
        self._last_size = 1
        self._meters = CostMeter(), CostMeter()
        """Without and with detail."""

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
                await let_fill(self._queue, self._last_size)
                async with self._follower.lock:
                    waiting, self._queue = self._queue, deque()
                    everyone, self._last_size = [*waiting], len(waiting)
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
            await follower.make_current()
        except Unavailable:
            if follower.loaded is None:
                raise
            return True
        return False

    async def _answer(self, waiting: deque[Request], stale: bool) -> None:
        model = self._follower.model
        for query in waiting:
            if isinstance(query, ModelQuery):
                try:
                    found = (
                        await asyncio.to_thread(query.at, model) if query.slow else query.at(model)
                    )
                    query.settle((found, stale))
                except Exception as error:
                    query.settle(error)
        waiting = deque(request for request in waiting if not request.is_command)
        while waiting:
            for group in decoding_groups(take_group(waiting)):
                try:
                    await self._predict(model, group, stale)
                except (RilletError, Outdated) as refusal:
                    for request in group:
                        request.settle(refusal)

    async def _predict(self, model: Model, group: list[Request], stale: bool) -> None:
        args, limits, schema = group[0].args, self._context.limits, model.schemas.of(PREDICT)
        if group[0].schema not in (None, schema):
            raise Outdated
        detail, challenger = args.get("detail", False), args.get("challenger")
        model.variant(challenger)
        rows, group = decode_together(group, schema, limits)
        if group and (
            group[0].rows is not None
            or not admission.has_short_answers(model, rows.outline, detail, limits)
            or admission.note_unknown_fields(model, rows, group)
        ):
            separate(group, rows)
            for request in group:
                try:
                    admission.check_question(model, request, detail, limits)
                    assert request.rows is not None
                    request.settle(
                        (await self._predictions(model, request.rows, detail, challenger), stale)
                    )
                except RilletError as refusal:
                    request.settle(refusal)
            return
        predictions, start = await self._predictions(model, rows, detail, challenger), 0
        for request in group:
            request.settle((predictions[start : start + request.size], stale))
            start += request.size

    async def _predictions(
        self, model: Model, rows: Batch | Slices, detail: bool, challenger: str | None
    ) -> Predictions:
        def job() -> Predictions:
            if isinstance(rows, Batch):
                return model.predict(rows, detail, challenger)
            return [answer for batch in rows for answer in model.predict(batch, detail, challenger)]

        return await self._meters[detail].run(job, workload(rows))
