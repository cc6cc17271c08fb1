"""One worker's copy of one incarnation of a model."""

import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from rillet.engine.apply import Outcome
from rillet.engine.budget import Charge
from rillet.engine.commands import Command
from rillet.engine.context import Context
from rillet.engine.follower import Follower
from rillet.engine.kind import Predictions
from rillet.engine.model import Model
from rillet.engine.reader import ModelQuery, Reader
from rillet.engine.request import Request, claim_for, is_slight
from rillet.engine.schemas import PREDICT
from rillet.engine.variant import stored_spec
from rillet.engine.writer import Writer
from rillet.errors import Invalid, Unavailable
from rillet.learners.base import Json
from rillet.store.checkpoints import Checkpoint
from rillet.store.log import Outdated

Value = TypeVar("Value")


class ModelHandle:
    """Any method can raise Replaced, after which the handle is of no further use."""

    def __init__(self, context: Context, name: str, checkpoint: Checkpoint) -> None:
        self.context, self.name = context, name
        self.original_spec = stored_spec(msgspec.json.decode(checkpoint.spec))
        self.follower = Follower(context.connection, name, checkpoint)
        self.log, self.checkpoints = self.follower.log, self.follower.checkpoints
        self._writer = Writer(context, self.follower)
        self._reader = Reader(context, self.follower)
        self._uncharged = Charge(context.budget)
        self.users = 0
        self.used_at = time.monotonic()
        self.foreign_checkpoint = 0
        """The latest checkpoint of another build's that this copy has been reset to."""

    async def _submit(self, queue: Writer | Reader, op: str, request: Request) -> Any:
        assert request.body
        queue.check_room()
        try:
            is_upload = "upload" in request.args
            if not is_slight(request.body) or is_upload:
                if self.follower.loaded is None:
                    await self.refresh()
                request.decoded_at = self.follower.position.seq
                request.schema = self.follower.model.schemas.of(op)
                await request.decode_alone(request.schema, self.context, queue is self._writer)
                queue.check_room()
            if is_upload:
                skipped = len(request.skipped.rows) if request.skipped else 0
                request.args["rows"] = request.size + skipped
            return await queue.submit(request)
        except (Invalid, Outdated):
            # The events may suit the model as another worker has since made or changed it.
            with suppress(Unavailable):
                schemas = (await self.refresh()).schemas
                if request.schema and request.schema != schemas.of(op):
                    raise Outdated from None
            raise

    def write(self, request: Request) -> Coroutine[Any, Any, Outcome]:
        return self._submit(self._writer, request.op, request)

    def predict(self, request: Request) -> Coroutine[Any, Any, tuple[Predictions, bool]]:
        return self._submit(self._reader, PREDICT, request)

    async def query(self, at: Callable[[Model], Value], slow: bool = False) -> tuple[Value, bool]:
        """What `at` finds in the current model, and whether Redis was out of reach."""
        self._reader.check_room()
        found: tuple[Value, bool] = await self._reader.submit(
            ModelQuery("query", self._uncharged, at=at, slow=slow)
        )
        return found

    async def refresh(self) -> Model:
        """Catches up with the log, loading the model if need be."""
        model, _ = await self.query(lambda model: model)
        return model

    async def command(
        self, command: Command, args: Json, idempotency_key: bytes | None = None, holder: str = ""
    ) -> Json:
        self._writer.check_room()
        claim = claim_for(idempotency_key, command.name, msgspec.json.encode(args))
        request = Request(
            command.name, self._uncharged, None, args, False, claim, holder, goes_alone=True
        )
        outcome: Outcome = await self._writer.submit(request)
        return outcome.counts
