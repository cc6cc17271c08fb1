"""A request on its way to a model, and the decoding of several at once."""

import asyncio
import random
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import xxhash

from rillet.engine.budget import Charge
from rillet.engine.context import Context
from rillet.engine.skipped import Skipped
from rillet.errors import RilletError, TooLarge
from rillet.events.batch import Batch
from rillet.events.body import Body, Reading
from rillet.events.decode import decode, decode_slices
from rillet.events.formats import is_table
from rillet.events.schema import Schema
from rillet.events.slices import Slices
from rillet.events.wire import WireBatch, pack
from rillet.learners.base import Json
from rillet.limits import MIB, Limits

GROUPED_UP_TO_BYTES = 8 * 1024
"""Bodies this small are decoded together, which shares the fixed cost."""
INLINE_UP_TO_BYTES = 512 * 1024
GROUP_ROWS = 2000
"""Larger requests are better apart: one is then parsed while another is learned."""
CROWD, FULL_GROUP = 32, 128
TURNS_TO_ARRIVE = 4
"""Of the event loop, from settling one group to queueing its clients' next requests."""
MAX_ENTRY_BYTES = 192 * MIB
"""A worker that fetches an entry holds it twice for a moment."""
BATCH_VALUE_BYTES = 24
"""Of a value in a batch, and again in the log's payload."""
DECODING_BYTES_PER_BYTE, MAX_DECODING_BYTES = 24, 128 * MIB
"""The decoder's own memory, which stops growing at a slice."""
_keys = random.Random()


@dataclass(slots=True)
class Request:
    op: str
    charge: Charge
    body: Body | None = None
    """Until it has been decoded alone."""
    args: Json = field(default_factory=dict)
    wants_predictions: bool = False
    claim: tuple[bytes, bytes] | None = None
    """Digests of the idempotency key and of the request."""
    holder: str = ""
    """The lease that a command relies on."""
    rows: Batch | Slices | None = None
    packed: WireBatch | None = None
    """The batch as the log stores it, if it was decoded alone and is to be logged."""
    schema: Schema | None = None
    decoded_at: int = 0
    """The position in the log at which `schema` was the model's."""
    size: int = 0
    is_single: bool = False
    """The body was one JSON object."""
    skipped: Skipped | None = None
    unknown_fields: Sequence[str] = ()
    goes_alone: bool = False
    future: asyncio.Future[Any] = field(default_factory=asyncio.Future)

    @property
    def is_command(self) -> bool:
        return self.body is None and self.rows is None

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

    def note(self, reading: Reading) -> None:
        self.size, self.is_single = self.size + reading.size, reading.single
        if reading.skipped:
            self.skipped = self.skipped or Skipped()
            self.skipped.add(reading.skipped)

    async def decode_alone(self, schema: Schema, context: Context, is_logged: bool) -> None:
        """A few slices at a time, so that the budget can stop it."""
        assert self.body
        steps = decode_slices(self.body, schema, context.limits)

        def step() -> bool:
            taken = list(islice(steps, 2))
            for batch, reading in taken:
                self.note(reading)
                if self.rows is None and len(taken) == 1:
                    self.rows, self.packed = batch, pack(batch) if is_logged else None
                else:
                    self.rows = self.rows if isinstance(self.rows, Slices) else Slices()
                    self.rows.add(batch)
            return len(taken) == 2

        is_long = len(self.body.data) > INLINE_UP_TO_BYTES
        decoders = context.long_decoders if is_long else context.short_decoders
        # The first table also has to wait for PyArrow to be imported.
        is_slow = is_long or is_table(self.body.content_type)
        working = min(DECODING_BYTES_PER_BYTE * len(self.body.data), MAX_DECODING_BYTES)
        has_more, charged, loop = True, 0, asyncio.get_running_loop()
        async with decoders.turns if is_slow else nullcontext():
            self.charge.add(working)
            while has_more:
                has_more = await loop.run_in_executor(decoders.threads, step) if is_slow else step()
                held = self._decoded_bytes()
                self.charge.add(held - charged)
                charged = held
        self.charge.add(-working)
        self.body, self.goes_alone = None, isinstance(self.rows, Slices)

    def _decoded_bytes(self) -> int:
        assert self.rows is not None
        size = self.skipped.json_bytes if self.skipped else 0
        if isinstance(self.rows, Batch):
            return size + BATCH_VALUE_BYTES * self.rows.values
        if len(self.rows.data) > MAX_ENTRY_BYTES:
            raise TooLarge(
                f"the events come to over {MAX_ENTRY_BYTES // MIB} MiB; send them in parts"
            )
        return size + len(self.rows.data) + self.rows.outline_bytes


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
) -> tuple[Batch | Slices, list[Request]]:
    """Fails the requests that do not decode, and returns the others with their rows."""
    if (rows := requests[0].rows) is not None:
        return rows, [*requests]
    batch, readings = decode([r.body for r in requests if r.body], schema, limits)
    accepted = []
    for request, reading in zip(requests, readings, strict=True):
        if isinstance(reading, RilletError):
            request.settle(reading)
        else:
            request.note(reading)
            accepted.append(request)
    return batch, accepted


def separate(requests: Sequence[Request], rows: Batch | Slices) -> None:
    """Gives each of the requests that were decoded together its own rows."""
    start = 0
    for request in requests:
        request.rows = rows.slice(start, start + request.size) if isinstance(rows, Batch) else rows
        request.body, request.goes_alone, start = None, True, start + request.size


def decoding_groups(requests: Sequence[Request]) -> list[list[Request]]:
    """Small requests that are alike go together, and each of the others by itself."""
    groups: dict[object, list[Request]] = {}
    for request in requests:
        alike = (request.op, *request.args.items()) if request.body else id(request)
        groups.setdefault(alike, []).append(request)
    return list(groups.values())


async def let_fill(queue: deque[Request], last_size: int) -> None:
    """Lets in the requests that have already reached the worker, which then share fixed costs.

    Short of a crowd, waiting for those that come meanwhile would only add delay. A request that is
    alone, after a group of `last_size` that was too, has nobody to wait for.
    """
    if len(queue) == 1 == last_size:
        return
    size = 0
    while size < len(queue) < FULL_GROUP and queue[0].rows is None:
        size = len(queue)
        for _ in range(TURNS_TO_ARRIVE):
            await asyncio.sleep(0)
        if len(queue) < CROWD:
            break


def take_group(queue: deque[Request]) -> list[Request]:
    """One request that goes alone, or as many as make a short turn on the event loop."""
    if queue[0].goes_alone:
        return [queue.popleft()]
    group: list[Request] = []
    size = rows = 0
    while queue and not queue[0].goes_alone and size < INLINE_UP_TO_BYTES and rows < GROUP_ROWS:
        request = queue.popleft()
        group.append(request)
        size += len(request.body.data) if request.body else 0
        rows += request.size
    return group
