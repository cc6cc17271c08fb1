"""A request on its way through a replica, and the decoding of several at once."""

import asyncio
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import xxhash

from rillet.engine.entry import Op
from rillet.errors import RilletError
from rillet.events.batch import Batch
from rillet.events.body import Body, Reading
from rillet.events.decode import decode
from rillet.events.formats import is_table
from rillet.events.schema import Schema
from rillet.events.wire import WireBatch, pack
from rillet.learners.base import Json
from rillet.limits import Limits

GROUPED_UP_TO_BYTES = 8 * 1024
"""Bodies this small are decoded together, which shares the fixed cost."""
INLINE_UP_TO_BYTES = 512 * 1024
GROUP_ROWS = 2000
"""Larger requests are better apart: one is then parsed while another is learned."""
CROWD, FULL_GROUP = 32, 128
TURNS_TO_ARRIVE = 4
"""Of the event loop, from settling one group to queueing its clients' next requests."""
_keys = random.Random()


@dataclass(slots=True)
class Request:
    op: str
    body: Body | None = None
    args: Json = field(default_factory=dict)
    wants_predictions: bool = False
    holder: str = ""
    """The lease that a command relies on."""
    claim: tuple[bytes, bytes] | None = None
    """Digests of the idempotency key and of the request."""
    batch: Batch | None = None
    packed: WireBatch | None = None
    """The batch as the log stores it, if it was decoded alone and is to be logged."""
    reading: Reading = Reading(0)  # noqa: RUF009 (immutable)
    future: asyncio.Future[Any] = field(default_factory=asyncio.Future)

    @property
    def is_command(self) -> bool:
        return self.body is None and self.batch is None

    def key(self) -> int:
        return (
            xxhash.xxh3_64_intdigest(b"".join(self.claim)) if self.claim else _keys.getrandbits(64)
        )

    def settle(self, result: Any) -> None:
        if self.future.done():
            return
        if isinstance(result, Exception):
            self.future.set_exception(result)
        else:
            self.future.set_result(result)

    async def decode_alone(
        self, schema: Schema, limits: Limits, threads: asyncio.Semaphore
    ) -> None:
        assert self.body
        # The first table also has to wait for PyArrow to be imported.
        if len(self.body.data) > INLINE_UP_TO_BYTES or is_table(self.body.content_type):
            async with threads:
                await asyncio.to_thread(self._decode, self.body, schema, limits)
        else:
            self._decode(self.body, schema, limits)

    def _decode(self, body: Body, schema: Schema, limits: Limits) -> None:
        batch, [reading] = decode([body], schema, limits)
        if isinstance(reading, RilletError):
            raise reading
        self.body, self.batch, self.reading = None, batch, reading
        if isinstance(self.op, Op):
            self.packed = pack(batch)


def is_slight(body: Body) -> bool:
    """Whether it can be decoded with others, in a short turn on the event loop."""
    return len(body.data) <= GROUPED_UP_TO_BYTES and not is_table(body.content_type)


def claim_for(idempotency_key: bytes | None, op: str, content: bytes) -> tuple[bytes, bytes] | None:
    if not idempotency_key:
        return None
    fingerprint = xxhash.xxh3_64_digest(content, xxhash.xxh32_intdigest(op.encode()))
    return xxhash.xxh3_128_digest(idempotency_key), fingerprint


def decode_together(
    requests: Sequence[Request], schema: Schema, limits: Limits
) -> tuple[Batch, list[Request]]:
    """Fails the requests that do not decode, and returns the others with their rows."""
    if (batch := requests[0].batch) is not None:
        return batch, [*requests]
    batch, readings = decode([r.body for r in requests if r.body], schema, limits)
    accepted = []
    for request, reading in zip(requests, readings, strict=True):
        if isinstance(reading, RilletError):
            request.settle(reading)
        else:
            request.reading = reading
            accepted.append(request)
    return batch, accepted


def decoding_groups(requests: Sequence[Request]) -> list[list[Request]]:
    """Small requests of one op go together, and each of the others by itself."""
    groups: dict[object, list[Request]] = {}
    for request in requests:
        groups.setdefault(request.op if request.body else id(request), []).append(request)
    return list(groups.values())


async def let_fill(queue: deque[Request]) -> None:
    """Lets in the requests that have already reached the worker, which then share fixed costs.

    Short of a crowd, waiting for those that come meanwhile would only add delay.
    """
    size = 0
    while size < len(queue) < FULL_GROUP and not queue[0].batch:
        size = len(queue)
        for _ in range(TURNS_TO_ARRIVE):
            await asyncio.sleep(0)
        if len(queue) < CROWD:
            break


def take_group(queue: deque[Request]) -> list[Request]:
    """One command, or as many requests as make a short turn on the event loop."""
    if queue[0].is_command:
        return [queue.popleft()]
    group: list[Request] = []
    size = rows = 0
    while queue and not queue[0].is_command and size < INLINE_UP_TO_BYTES and rows < GROUP_ROWS:
        request = queue.popleft()
        group.append(request)
        size += len(request.body.data) if request.body else 0
        rows += request.reading.size
    return group
