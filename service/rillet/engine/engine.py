"""One worker's models: creating, finding, loading and unloading them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec

from rillet.engine import commands, reports, saving
from rillet.engine.context import Context
from rillet.engine.export import from_file, to_file
from rillet.engine.freeze import Frozen
from rillet.engine.history import History
from rillet.engine.manifest import check_format, write_state
from rillet.engine.model import LIVE, Model
from rillet.engine.replica import Replica
from rillet.engine.slot import Slot, stored_spec
from rillet.engine.warm import warm_spec
from rillet.errors import Conflict, Damaged, Invalid, NotFound, Unavailable
from rillet.learners.base import Json
from rillet.learners.registry import new_learner, parse_spec
from rillet.learners.spec import Spec
from rillet.learners.state import State
from rillet.store.connection import Unreachable
from rillet.store.log import Replaced
from rillet.store.vault import Status, Vault

MAX_NAME_LENGTH = 128
REPLACEMENTS_MAX = 5
DESCRIBED_AT_ONCE = 8

Value = TypeVar("Value")


def check_name(noun: str, name: str) -> None:
    if not name.isprintable() or not name.strip(". ") or len(name) > MAX_NAME_LENGTH:
        raise Invalid(
            f"a {noun}'s name must be 1 to {MAX_NAME_LENGTH} printable characters,"
            " not only dots or spaces"
        )


def _missing(name: str) -> NotFound:
    return NotFound(f"there is no model named {name[:MAX_NAME_LENGTH]!r}")


def _new_model(given: object) -> Model:
    spec = parse_spec(given)
    warm_spec(spec)
    return Model(Slot(spec))


def _imported_model(data: bytes) -> tuple[Model, State]:
    try:
        state = from_file(data)
        spec = stored_spec(state.get(f"{LIVE}spec"))
        _check_portable(spec)
        slot = Slot.open(state, LIVE)
        model = Model(slot)
        commands.adopt(model, slot, state)
        reports.card(model)
    except (Damaged, LookupError, TypeError, ValueError) as error:
        raise Invalid(f"the file cannot be imported: {error}") from None
    return model, state


def _checked_history(data: bytes) -> State:
    """A trial merge finds a bad file, and loads kernels, before the model has to wait for it."""
    try:
        state = from_file(data)
        _check_portable(stored_spec(state["spec"]))
        history = History.open(state)
        history.merged_into(history.base).summary()
    except (Damaged, LookupError, TypeError, ValueError) as error:
        raise Invalid(f"the body is not the result of a backfill: {error}") from None
    return history.state()


def _check_portable(spec: Spec) -> None:
    if not new_learner(spec).portable:
        raise Invalid(
            "a River-backed model is a pickle, which is never taken from a client;"
            " move it with Redis's own backup"
        )


class Engine:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.replicas: dict[str, Replica] = {}

    def _vault(self, name: str) -> Vault:
        return Vault(self.context.connection, name)

    async def _open(self, name: str) -> Replica:
        checkpoint = await self.context.connection.persistently(self._vault(name).checkpoint)
        if checkpoint is None:
            raise _missing(name)
        check_format(checkpoint.format)
        if name not in self.replicas:
            self.replicas[name] = Replica(self.context, name, checkpoint)
        return self.replicas[name]

    async def using(
        self, name: str, work: Callable[[Replica], Awaitable[Value]], counts_as_use: bool = True
    ) -> Value:
        """Runs `work` on the model, and again if it turns out to have been made anew."""
        for _ in range(REPLACEMENTS_MAX):
            replica = self.replicas.get(name) or await self._open(name)
            replica.users += 1
            try:
                return await work(replica)
            except Replaced:
                if self.replicas.get(name) is replica:
                    del self.replicas[name]
            finally:
                replica.users -= 1
                if counts_as_use:
                    replica.used_at = time.monotonic()
        raise Unavailable("the model keeps being deleted and created")

    async def look(
        self, name: str, at: Callable[[Model], Value], slow: bool = False
    ) -> tuple[Value, bool]:
        return await self.using(name, lambda replica: replica.look(at, slow))

    def unload(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.replicas and not self.replicas[name].users:
                del self.replicas[name]

    def unload_idle(self, idle_s: float) -> None:
        """Also unloads, least recently used first, what passes the worker's memory allowance."""
        if self.context.connection.stalled:
            return
        since, room = time.monotonic() - idle_s, self.context.limits.max_loaded_bytes
        newest_first = sorted(self.replicas.values(), key=lambda replica: -replica.used_at)
        for rank, replica in enumerate(newest_first):
            room -= replica.follower.size
            if replica.used_at < since or (rank and room < 0):
                self.unload([replica.name])

    async def _list(self, name: str) -> None:
        check_name("model", name)
        most, context = self.context.limits.max_models, self.context
        if not await context.connection.persistently(lambda: context.directory.mark(name, most)):
            raise Invalid(f"this service holds its limit of {most} models; delete one first")

    async def _insert(self, name: str, model: Model, with_state: bool) -> bool:
        vault, record = self._vault(name), saving.saved(model)
        chunk_ids: set[str] = set()
        await self._list(name)
        if with_state:
            frozen = await asyncio.to_thread(lambda: Frozen(model.state()))
            manifest = await write_state(vault, "", frozen, ())
            record, chunk_ids = record._replace(manifest=manifest.text()), manifest.chunk_ids()
        created = await vault.create(msgspec.json.encode(model.spec.as_json()), record, chunk_ids)
        # A deletion that overlapped may have unlisted the name.
        await self.context.connection.persistently(lambda: self.context.directory.mark(name))
        return created

    async def create(self, name: str, given: object) -> tuple[Json, bool]:
        """The model's description, and whether it is new."""
        model = await asyncio.to_thread(_new_model, given)
        if await self._insert(name, model, with_state=False):
            return {"name": name} | reports.card(model), True

        async def compare(replica: Replica) -> Json:
            (current, card), _ = await replica.look(lambda held: (held.spec, reports.card(held)))
            if model.spec not in (replica.original_spec, current):
                raise Conflict(f"model {name!r} exists with another spec; it was left as it is")
            return {"name": name} | card

        return await self.using(name, compare), False

    async def delete(self, name: str) -> None:
        existed = await self._vault(name).delete()
        self.replicas.pop(name, None)
        await self.unlist(name)
        if not existed:
            raise _missing(name)

    async def unlist(self, name: str) -> None:
        await self.context.directory.unlist(name)
        # A creation that overlapped must stay listed.
        if await self._vault(name).status():
            await self.context.directory.mark(name)

    async def describe(self, name: str) -> tuple[Json, bool]:
        card, stale = await self.look(name, reports.card)
        return {"name": name} | card, stale

    async def survey(self) -> list[tuple[Json, Status]]:
        """Every model's current description. One whose checkpoint is current is not loaded."""
        turns = asyncio.Semaphore(DESCRIBED_AT_ONCE)

        async def one(name: str) -> tuple[Json, Status] | None:
            async with turns:
                if (status := await self._vault(name).status()) is None:
                    return None
                card: Json = {"name": name} | msgspec.json.decode(status.card)
                try:
                    check_format(status.format)
                    if status.damaged:
                        raise Damaged(status.damaged)
                    if status.head > status.folded:
                        card, _ = await self.describe(name)
                except Damaged as damage:
                    card["error"] = damage.detail
                except NotFound:
                    return None
                return card, status

        found = await asyncio.gather(*map(one, await self.context.directory.names()))
        return [pair for pair in found if pair]

    async def describe_all(self) -> tuple[list[Json], bool]:
        """With Redis out of reach, the models that this worker holds."""
        if not self.context.connection.stalled:
            with suppress(Unreachable):
                return [card for card, _ in await self.survey()], False
        held = sorted(name for name, replica in self.replicas.items() if replica.follower.loaded)
        return [(await self.describe(name))[0] for name in held], True

    async def prepare_challenger(self, name: str, given: Json) -> None:
        """Loads a challenger's kernels first, so that adding it does not hold the model up."""
        live, _ = await self.look(name, lambda model: model.spec)
        await asyncio.to_thread(lambda: warm_spec(commands.challenger_spec(live, given)))

    async def export(self, name: str) -> tuple[bytes, bool]:
        def as_file(model: Model) -> bytes:
            return to_file(commands.exported_state(model))

        return await self.look(name, as_file, slow=True)

    async def merge(self, name: str, data: bytes, key: bytes | None) -> None:
        state = await asyncio.to_thread(_checked_history, data)
        await self.using(name, lambda held: saving.run_staged(held, commands.merge, state, key))

    async def import_(self, name: str, data: bytes, idempotency_key: bytes | None) -> bool:
        """Returns whether the model is new."""
        model, state = await asyncio.to_thread(_imported_model, data)
        created = await self._vault(name).status() is None and await self._insert(name, model, True)

        async def replace(replica: Replica) -> None:
            if not replica.schemas.suit(model.spec):
                raise Conflict(
                    f"model {name!r} has another kind, target or field settings than the file;"
                    " import under a new name"
                )
            await saving.run_staged(replica, commands.replace_model, state, idempotency_key)

        try:
            await self.using(name, Replica.refresh)
        except Damaged:
            # No entry can be applied to it, so it has to make way.
            await self._vault(name).delete()
            self.replicas.pop(name, None)
            await self._insert(name, model, with_state=True)
        # For a new model too: only an entry records the key, without which a retry would undo
        # what has been learned since.
        await self.using(name, replace)
        return created
