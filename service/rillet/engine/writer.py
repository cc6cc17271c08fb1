"""Group commit: requests that arrive while an append is in flight share the next one."""

import asyncio
import secrets
from collections import deque
from itertools import islice
from typing import Any

from rillet.engine import admission, commands
from rillet.engine.apply import Outcome, Result, recalled
from rillet.engine.context import Context
from rillet.engine.entry import Entry, Part, encode_entry
from rillet.engine.follower import Follower, OwnEntry, log_failure
from rillet.engine.kind import NO_PREDICTION
from rillet.engine.learning import operation_named
from rillet.engine.meter import workload
from rillet.engine.request import (
    Request,
    decode_together,
    decoding_groups,
    let_fill,
    separate,
    take_group,
)
from rillet.errors import Invalid, Overloaded, Unavailable
from rillet.events.batch import Batch
from rillet.events.slices import Slices
from rillet.store.connection import Unreachable
from rillet.store.log import APPENDS_IN_FLIGHT, Claim, Receipt, Replaced, Ticket
from rillet.store.registry import MARK_RELIED_ON_S

UNCERTAIN = "the request may have been taken; repeat it with the same Idempotency-Key"


class Writer:
    def __init__(self, context: Context, follower: Follower) -> None:
        self._context, self._follower = context, follower
        self._queue: deque[Request] = deque()
        self._committing = False
        self._settling: deque[asyncio.Task[None]] = deque()
        self._last_size = 1
        self._backlog = 0
        self._ticket = Ticket(secrets.token_hex(8), 0)
        self._marked_until = 0.0

    def check_room(self) -> None:
        limits = self._context.limits
        if len(self._queue) >= limits.max_queued_requests:
            raise Overloaded(f"{len(self._queue)} requests are already waiting for this model")
        if self._backlog and self._follower.meter.estimate_s(self._backlog) > limits.max_backlog_s:
            raise Overloaded(f"the model is more than {limits.max_backlog_s:g} s behind")

    def submit(self, request: Request) -> asyncio.Future[Any]:
        self._queue.append(request)
        if not self._committing:
            self._committing = True
            self._context.spawn(self._commit_all())
        if request.rows:
            work = workload(request.rows)
            self._backlog += work
            request.future.add_done_callback(lambda _: self._work_off(work))
        return request.future

    def _work_off(self, work: int) -> None:
        self._backlog -= work

    async def _commit_all(self) -> None:
        try:
            while self._queue:
                # Applying one entry overlaps with appending the next, but no further.
                if len(self._settling) == APPENDS_IN_FLIGHT:
                    await self._settling.popleft()
                await let_fill(self._queue, self._last_size)
                requests = take_group(self._queue)
                self._last_size = len(requests)
                try:
                    await self._commit(requests)
                except Exception as error:
                    _fail(requests, error)
                    if isinstance(error, Unreachable):
                        _fail([*self._queue], Unavailable("Redis cannot be reached"))
                        self._queue.clear()
        finally:
            self._committing = False

    def _entry(self, requests: list[Request]) -> tuple[Entry, list[Request]]:
        parts: list[Part] = []
        accepted: list[Request] = []
        for group in decoding_groups(requests):
            first, rows = group[0], None
            if not first.is_command:
                rows, group = self._decoded(group)
            if group:
                keys, sizes = [r.key() for r in group], [r.size for r in group]
                wanted = any(request.wants_predictions for request in group)
                parts.append(Part(first.op, keys, sizes, rows, first.args, wanted, first.packed))
                accepted += group
        return Entry(parts, self._context.key_ttl_s), accepted

    def _decoded(self, group: list[Request]) -> tuple[Batch | Slices | None, list[Request]]:
        seq = self._follower.position.seq
        try:
            schema = self._follower.model.schemas.of(group[0].op)
        except Invalid as refusal:
            _fail(group, refusal)
            return None, []
        for request in group:
            if request.body:
                request.schema, request.decoded_at = schema, seq
        return decode_together(group, schema, self._context.limits)

    async def _commit(self, requests: list[Request]) -> None:
        follower, connection = self._follower, self._context.connection
        # Nothing is logged for a model that cannot be loaded, where it would stay for good.
        if not (follower.loaded and follower.is_ready):
            async with follower.lock:
                await connection.persistently(follower.catch_up)
        entry, requests = self._entry(requests)
        if not requests:
            return
        first, frees_room, widens = entry.parts[0], False, False
        if first.rows is None:
            command = commands.named(first.op)
            frees_room, is_heavy = command.frees_room, command.manifest is not None
            widens = command.widens
        elif self._is_routine(entry, requests):
            is_heavy = False
        elif len(requests) > 1:
            self._requeue_singly(entry, requests)
            return
        else:
            is_heavy = await self._admit(first, requests[0])
        payload = encode_entry(entry)
        is_heavy |= len(requests) == 1 and len(payload) > admission.HEAVY_PAYLOAD_BYTES
        claims = [Claim(index, *r.claim) for index, r in enumerate(requests) if r.claim]
        decoded_at = None if first.rows is None else min(r.decoded_at for r in requests)
        await self._mark()
        ticket = self._ticket = Ticket(self._ticket.writer, self._ticket.counter + 1)
        follower.own[ticket.name] = OwnEntry(entry)
        incarnation, holder = follower.position.incarnation, requests[0].holder
        try:
            receipt = await connection.persistently(
                lambda: follower.log.append(
                    incarnation,
                    ticket,
                    payload,
                    claims,
                    entry.key_ttl_s,
                    holder,
                    frees_room=frees_room,
                    is_provisional=is_heavy,
                    decoded_at=decoded_at,
                    widens=widens,
                )
            )
        except BaseException as error:
            del follower.own[ticket.name]
            if isinstance(error, Unreachable):
                raise Unreachable(f"{error}; {UNCERTAIN}") from None
            raise
        self._settling.append(self._context.spawn(self._settle(ticket, receipt, requests)))

    def _is_routine(self, entry: Entry, requests: list[Request]) -> bool:
        """A thread may be changing the model, so this only reads what a change leaves whole."""
        model, waiting = self._follower.model, iter(requests)
        for part in entry.parts:
            assert part.rows is not None
            members = [*islice(waiting, len(part.keys))]
            if not admission.is_routine(model, part, self._context.limits):
                return False
            checks_fields = operation_named(model.kind, part.op).checks_fields
            if checks_fields and admission.note_unknown_fields(model, part.rows, members):
                return False
        return True

    def _requeue_singly(self, entry: Entry, requests: list[Request]) -> None:
        waiting = iter(requests)
        for part in entry.parts:
            assert part.rows is not None
            separate([*islice(waiting, len(part.keys))], part.rows)
        self._queue.extendleft(reversed(requests))

    async def _admit(self, part: Part, request: Request) -> bool:
        """Raises unless the request may be logged. Returns whether it is heavy."""
        follower = self._follower
        async with follower.lock:
            await self._context.connection.persistently(follower.catch_up)
            model, limits = follower.model, self._context.limits
            if part.rows is not None and operation_named(model.kind, part.op).checks_fields:
                admission.check_fields(model, part.rows, request)
            return admission.is_heavy(admission.check_write(model, part, request, limits))

    async def _mark(self) -> None:
        now = asyncio.get_running_loop().time()
        if now >= self._marked_until:
            context = self._context
            await context.connection.persistently(
                lambda: context.registry.mark(self._follower.name)
            )
            self._marked_until = now + MARK_RELIED_ON_S

    async def _settle(self, ticket: Ticket, receipt: Receipt, requests: list[Request]) -> None:
        follower = self._follower
        own = follower.own[ticket.name]
        try:
            async with follower.lock:
                await self._context.connection.persistently(lambda: follower.reach(receipt))
                results = own.results or await self._recover(ticket, own.entry)
        except Unavailable as error:
            _fail(requests, Unavailable(f"{error}; {UNCERTAIN}"))
        except Replaced as error:
            _fail(requests, error)
        except Exception as error:
            log_failure("A logged request could not be applied", follower.name, error)
            _fail(requests, Unavailable(f"this worker cannot follow the model; {UNCERTAIN}"))
        else:
            for request, result in zip(requests, results, strict=True):
                request.settle(result)
        finally:
            del follower.own[ticket.name]

    async def _recover(self, ticket: Ticket, entry: Entry) -> list[Result]:
        """The entry was not applied here: a checkpoint already held it, or Redis lost it."""
        receipt = await self._follower.log.receipt(ticket)
        if receipt is None:
            raise Unavailable("Redis lost the end of the model's log")
        singles = [single for part in entry.parts for single in part.singles()]
        exclusions, model = receipt.header.exclusions, self._follower.model
        return [
            _padded(recalled(model, part, exclusions.get(index)), part)
            for index, part in enumerate(singles)
        ]


def _padded(result: Result, part: Part) -> Result:
    """What the model said just before it learned the rows is no longer known."""
    if isinstance(result, Outcome) and part.wants_predictions and result.predictions is None:
        return result._replace(predictions=[NO_PREDICTION] * part.sizes[0])
    return result


def _fail(requests: list[Request], error: Exception) -> None:
    for request in requests:
        request.settle(error)
