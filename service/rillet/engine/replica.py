"""One worker's copy of one incarnation of a model."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from rillet.engine.apply import Outcome
from rillet.engine.commands import Command
from rillet.engine.context import Context
from rillet.engine.follower import Follower
from rillet.engine.model import Model, Predictions
from rillet.engine.reader import EXPLAIN, Look, Reader
from rillet.engine.request import Request, claim_for, is_slight
from rillet.engine.schemas import PREDICT, Schemas
from rillet.engine.slot import stored_spec
from rillet.engine.writer import Writer
from rillet.errors import Invalid, TooLarge, Unavailable
from rillet.learners.base import Json
from rillet.store.vault import Checkpoint

DECODING_THREADS = min((os.cpu_count() or 1) + 1, 8)
"""For each model. More would not finish sooner, and each keeps memory of its own."""

Value = TypeVar("Value")


class Replica:
    """Any method can raise Replaced, after which the replica is of no further use."""

    def __init__(self, context: Context, name: str, checkpoint: Checkpoint) -> None:
        self.context, self.name = context, name
        self.original_spec = stored_spec(msgspec.json.decode(checkpoint.spec))
        self.schemas = Schemas(self.original_spec)
        self.follower = Follower(context.connection, name, checkpoint)
        self.log, self.vault = self.follower.log, self.follower.vault
        self._writer = Writer(context, self.follower, self.schemas)
        self._reader = Reader(context, self.follower, self.schemas)
        self._decoders = asyncio.Semaphore(DECODING_THREADS)
        self.users = 0
        self.used_at = time.monotonic()
        self.foreign_checkpoint = 0
        """The latest checkpoint of another build's that this copy has been reset to."""

    async def _submit(self, queue: Writer | Reader, op: str, request: Request) -> Any:
        assert request.body
        queue.check_room()
        try:
            schema = self.schemas.of(op)
            if not is_slight(request.body) or request.args or request.op == EXPLAIN:
                await request.decode_alone(schema, self.context.limits, self._decoders)
                if request.wants_predictions:
                    await self._check_answer_size(request)
                queue.check_room()
            if request.args:
                request.args["rows"] = request.reading.size + len(request.reading.skipped)
            return await queue.submit(request)
        except Invalid:
            # The events may suit a model that another worker has since made under this name.
            with suppress(Unavailable):
                await self.refresh()
            raise

    async def _check_answer_size(self, request: Request) -> None:
        assert request.batch
        model = self.follower.loaded or await self.refresh()
        size = model.live.learner.last_step().answer_size(request.batch, request.op == EXPLAIN)
        most = max(self.context.limits.max_answer_values // max(size, 1), 1)
        if request.batch.size > most:
            raise TooLarge(f"this model answers for at most {most:,} events in one request")

    def write(self, request: Request) -> Coroutine[Any, Any, Outcome]:
        return self._submit(self._writer, request.op, request)

    def predict(self, request: Request) -> Coroutine[Any, Any, tuple[Predictions, bool]]:
        return self._submit(self._reader, PREDICT, request)

    async def look(self, at: Callable[[Model], Value], slow: bool = False) -> tuple[Value, bool]:
        """What `at` finds in the current model, and whether Redis was out of reach."""
        self._reader.check_room()
        found: tuple[Value, bool] = await self._reader.submit(Look("look", at=at, slow=slow))
        return found

    async def refresh(self) -> Model:
        """Catches up with the log, loading the model if need be."""
        model, _ = await self.look(lambda model: model)
        return model

    async def command(
        self, command: Command, args: Json, idempotency_key: bytes | None = None, holder: str = ""
    ) -> Json:
        self._writer.check_room()
        op = command.__name__
        claim = claim_for(idempotency_key, op, msgspec.json.encode(args))
        outcome: Outcome = await self._writer.submit(Request(op, None, args, False, holder, claim))
        return outcome.counts
