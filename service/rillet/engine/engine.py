"""One worker's models: creating, finding, loading and unloading them."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import msgspec

from rillet.engine import commands, reports, saving
from rillet.engine.context import Context
from rillet.engine.handle import ModelHandle
from rillet.engine.manifest import Manifest, check_format
from rillet.engine.model import Model
from rillet.engine.variant import Variant, stored_spec
from rillet.engine.warm import warm_spec
from rillet.errors import Conflict, Invalid, NotFound, Unavailable
from rillet.learners.base import Json
from rillet.learners.registry import parse_spec
from rillet.learners.spec import Spec
from rillet.store.checkpoints import CheckpointStore, Start
from rillet.store.log import Outdated, Replaced

MAX_NAME_LENGTH = 128
REPLACEMENTS_MAX = 5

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
    return Model(Variant(spec))


class Engine:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.handles: dict[str, ModelHandle] = {}

    def checkpoints(self, name: str) -> CheckpointStore:
        return CheckpointStore(self.context.connection, name)

    async def _open(self, name: str) -> ModelHandle:
        checkpoint = await self.context.connection.persistently(self.checkpoints(name).checkpoint)
        if checkpoint is None:
            raise _missing(name)
        check_format(checkpoint.format)
        if name not in self.handles:
            self.handles[name] = ModelHandle(self.context, name, checkpoint)
        return self.handles[name]

    async def using(
        self, name: str, work: Callable[[ModelHandle], Awaitable[Value]], counts_as_use: bool = True
    ) -> Value:
        """Runs `work` on the model, and again if it turns out to have been made anew or changed."""
        for _ in range(REPLACEMENTS_MAX):
            handle = self.handles.get(name) or await self._open(name)
            handle.users += 1
            try:
                return await work(handle)
            except Replaced:
                if self.handles.get(name) is handle:
                    del self.handles[name]
            except Outdated:
                pass
            finally:
                handle.users -= 1
                if counts_as_use:
                    handle.used_at = time.monotonic()
        raise Unavailable("the model keeps being replaced or changed")

    async def query(
        self, name: str, at: Callable[[Model], Value], slow: bool = False
    ) -> tuple[Value, bool]:
        return await self.using(name, lambda handle: handle.query(at, slow))

    def unload(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.handles and not self.handles[name].users:
                del self.handles[name]

    def unload_idle(self, idle_s: float) -> None:
        """Also unloads, least recently used first, what passes the worker's memory allowance."""
        if self.context.connection.stalled:
            return
        since, room = time.monotonic() - idle_s, self.context.limits.max_loaded_bytes
        newest_first = sorted(self.handles.values(), key=lambda handle: -handle.used_at)
        for rank, handle in enumerate(newest_first):
            room -= handle.follower.size
            if handle.used_at < since or (rank and room < 0):
                self.unload([handle.name])

    async def list_name(self, name: str) -> None:
        check_name("model", name)
        most, context = self.context.limits.max_models, self.context
        if not await context.connection.persistently(lambda: context.registry.mark(name, most)):
            raise Invalid(f"this service holds its limit of {most} models; delete one first")

    async def insert(
        self,
        name: str,
        model: Model,
        spec: Spec,
        manifest: Manifest | None = None,
        start: Start | None = None,
    ) -> bool:
        """False if the name is taken. Its chunks, and its snapshots', must have been staged."""
        record, chunk_ids = saving.saved(model), set()
        if manifest:
            record = record._replace(manifest=manifest.text())
            chunk_ids = manifest.chunk_ids() | saving.snapshot_chunk_ids(model)
        start = (start or Start())._replace(seq=model.seq, due=model.due())
        spec_json = msgspec.json.encode(spec.as_json())
        await self.list_name(name)
        created = await self.checkpoints(name).create(spec_json, record, chunk_ids, start)
        if created and start.replaces:
            self._drop(name)
        # A deletion that overlapped may have unlisted the name.
        await self.context.connection.persistently(lambda: self.context.registry.mark(name))
        return created

    def _drop(self, name: str) -> None:
        if handle := self.handles.pop(name, None):
            handle.follower.interrupt()

    async def create(self, name: str, given: object) -> tuple[Json, bool]:
        """The model's description, and whether it is new."""
        model = await asyncio.to_thread(_new_model, given)
        if await self.insert(name, model, model.spec):
            return {"name": name} | reports.info(model), True

        async def compare(handle: ModelHandle) -> Json:
            (current, info), _ = await handle.query(lambda held: (held.spec, reports.info(held)))
            # A program that made the model under an earlier default still finds it.
            if all(
                s not in (handle.original_spec, current) for s in (model.spec, stored_spec(given))
            ):
                raise Conflict(f"model {name!r} exists with another spec; it was left as it is")
            return {"name": name} | info

        return await self.using(name, compare), False

    async def delete(self, name: str) -> None:
        existed = await self.checkpoints(name).delete()
        self._drop(name)
        await self.unlist(name)
        if not existed:
            raise _missing(name)

    async def unlist(self, name: str) -> None:
        await self.context.registry.unlist(name)
        # A creation that overlapped must stay listed.
        if await self.checkpoints(name).status():
            await self.context.registry.mark(name)

    async def describe(self, name: str) -> tuple[Json, bool]:
        info, stale = await self.query(name, reports.info)
        return {"name": name} | info, stale

    async def prepare_challenger(self, name: str, given: Json) -> None:
        """Loads a challenger's kernels first, so that adding it does not hold the model up."""
        live, _ = await self.query(name, lambda model: model.spec)
        await asyncio.to_thread(lambda: warm_spec(commands.challenger_spec(live, given)))
