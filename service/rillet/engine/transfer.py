"""Models as files, out and in: exports, backups and the results of backfills.

A file comes from a client, so it is opened and tried in full before anything stored is changed.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import xxhash

from rillet.engine import commands, reports, saving
from rillet.engine.backfill_result import BackfillResult
from rillet.engine.engine import Engine
from rillet.engine.export import exportable, file_pieces
from rillet.engine.freeze import Frozen
from rillet.engine.handle import ModelHandle
from rillet.engine.manifest import Manifest, check_format, read_state, write_state
from rillet.engine.model import Model
from rillet.engine.schemas import Schemas
from rillet.engine.variant import stored_spec
from rillet.engine.warm import warm_spec
from rillet.errors import Conflict, Damaged, Incompatible, Invalid, RilletError
from rillet.learners.base import Json
from rillet.learners.spec import Spec
from rillet.state.stateful import State, require
from rillet.store.checkpoints import Start

ORIGINAL_SPEC = "original_spec"
"""The key that a backup adds to a model's state."""
Value = TypeVar("Value")


async def _opened(what: str, open_file: Callable[[], Value]) -> Value:
    try:
        return await asyncio.to_thread(open_file)
    except MemoryError:
        raise
    except Exception as error:
        cause = error.detail if isinstance(error, RilletError) else "its contents do not agree"
        raise Invalid(f"the body cannot be {what}: {cause}") from None


def _tried(model: Model) -> Model:
    """So that no report, which others ask for too, is the first to meet what is wrong."""
    for variant in model.variants():
        warm_spec(variant.spec)
    for report in (
        reports.info,
        reports.metrics,
        reports.summary,
        reports.challengers,
        reports.snapshots,
    ):
        report(model)
    return model


def _from_export(state: State) -> Model:
    saved = commands.SavedVariant.open(state)
    model = Model(saved.live)
    commands.adopt(model, saved)
    return _tried(model)


async def pieces_of(frozen: Frozen) -> AsyncIterator[bytes]:
    pieces = file_pieces(frozen)
    try:
        while piece := await asyncio.to_thread(next, pieces, None):
            yield piece
    finally:
        frozen.close()


async def export(engine: Engine, name: str) -> tuple[Frozen, bool]:
    return await engine.query(name, lambda model: exportable(commands.exported_state(model)), True)


async def merge(engine: Engine, name: str, state: State, key: bytes | None) -> None:
    def tried() -> State:
        """This also loads kernels, before the model has to wait for them."""
        result = BackfillResult.open(state)
        result.merged_into(result.base).summary()
        return result.state()

    staged = await _opened("merged as the result of a backfill", tried)
    await engine.using(name, lambda handle: saving.run_staged(handle, commands.merge, staged, key))


async def _stage(engine: Engine, name: str, state: Callable[[], State]) -> Manifest:
    await engine.list_name(name)
    frozen = await asyncio.to_thread(lambda: Frozen(state()))
    return await write_state(engine.checkpoints(name), "", frozen, ())


def _kept(name: str, cause: Incompatible) -> Conflict:
    return Conflict(f"model {name!r} was left as it is: {cause}")


async def import_(engine: Engine, name: str, state: State, key: bytes | None) -> bool:
    """Returns whether the model is new."""
    model = await _opened("imported", lambda: _from_export(state))

    async def insert(replaces: bool) -> bool:
        manifest = await _stage(engine, name, model.state)
        return await engine.insert(name, model, model.spec, manifest, Start(replaces=replaces))

    async def replace(handle: ModelHandle) -> None:
        if not Schemas(handle.original_spec).suit(model.spec):
            raise Conflict(
                f"model {name!r} has another kind, target or field settings than the file;"
                " import under a new name"
            )
        staged = await asyncio.to_thread(commands.exported_state, model)
        await saving.run_staged(handle, commands.replace_model, staged, key)

    created = await engine.checkpoints(name).status() is None and await insert(replaces=False)
    try:
        await engine.using(name, ModelHandle.refresh)
    except Incompatible as cause:
        raise _kept(name, cause) from None
    except Damaged:
        # No entry can be applied to it, so it has to make way.
        await insert(replaces=True)
    # For a new model too: only an entry records the key, without which a retry would undo what has
    # been learned since.
    await engine.using(name, replace)
    return created


@asynccontextmanager
async def backup(handle: ModelHandle) -> AsyncIterator[AsyncIterator[bytes]]:
    """The whole model at one log position, and then each of its snapshots.

    The lease keeps the snapshots' chunks from being dropped meanwhile.
    """
    follower, spec = handle.follower, {ORIGINAL_SPEC: handle.original_spec.as_json()}

    async def snapshot(tag: str) -> Frozen:
        try:
            state = await read_state(handle.checkpoints, Manifest.parse(manifests[tag]))
            return await asyncio.to_thread(exportable, state)
        except Damaged as damage:
            raise Conflict(f"snapshot {tag!r} is damaged, so delete it first: {damage}") from None

    async def pieces() -> AsyncIterator[bytes]:
        for tag in (None, *manifests):
            async for piece in pieces_of(whole if tag is None else await snapshot(tag)):
                yield piece

    async with saving.lease(handle):
        async with follower.lock:
            await follower.catch_up()
            model = follower.model
            manifests = {tag: saved["manifest"] for tag, saved in model.snapshots.items()}
            whole = await asyncio.to_thread(lambda: exportable(model.state() | spec))
        with whole:
            # Once the reply has begun, it could not say what was wrong.
            for tag in manifests:
                (await snapshot(tag)).close()
            yield pieces()


def _from_backup(state: State) -> tuple[Model, Spec]:
    if ORIGINAL_SPEC not in state:
        raise Damaged("it is not a model's backup")
    spec = stored_spec(state.pop(ORIGINAL_SPEC))
    model = Model.open(state)
    require(all(Schemas(spec).suit(variant.spec) for variant in model.variants()), "specs")
    return _tried(model), spec


async def restore(
    engine: Engine,
    name: str,
    next_state: Callable[[], Awaitable[State]],
    at_end: Callable[[], Awaitable[None]],
    replaces: bool,
    key: bytes | None,
) -> tuple[Json, bool]:
    """The description, and whether the name was free. Only the last step touches what is in use."""
    incarnation = xxhash.xxh3_64_hexdigest(key) if key else ""
    taken = Conflict(f"model {name!r} exists, and was left as it is; ask for it to be replaced")
    state = await next_state()
    model, spec = await _opened("restored", lambda: _from_backup(state))
    if status := await engine.checkpoints(name).status():
        if not replaces and status.incarnation != incarnation:
            raise taken
        try:
            check_format(status.format)
        except Incompatible as cause:
            raise _kept(name, cause) from None
    for snapshot in model.snapshots.values():
        state = await next_state()
        saved = await _opened("restored", lambda: commands.SavedVariant.open(state))  # noqa: B023
        if saved.rest or not Schemas(spec).suit(saved.live.spec):
            raise Invalid("the body cannot be restored: a snapshot is of another model")
        snapshot["manifest"] = (await _stage(engine, name, saved.state)).text().decode()
    await at_end()
    manifest = await _stage(engine, name, model.state)
    if not await engine.insert(name, model, spec, manifest, Start(0, None, replaces, incarnation)):
        raise taken
    return reports.info(model), status is None
