"""Everything that writes chunks: checkpoints, snapshots and imports, each under the lease.

Only the lease's holder can add chunks or append an entry that names them. So once it has caught
up with the log it knows every chunk that is needed, and can drop the rest.
"""

import asyncio
import functools
import platform
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version

import llvmlite.binding
import msgspec
import xxhash

from rillet.engine import commands, reports
from rillet.engine.freeze import Frozen
from rillet.engine.handle import ModelHandle
from rillet.engine.manifest import BYTES_PER_CALL, FORMAT, Manifest, read_state, write_state
from rillet.engine.model import Model
from rillet.errors import Conflict, Damaged, Overloaded, Unavailable
from rillet.learners.base import Json
from rillet.state.stateful import State
from rillet.store.checkpoints import LEASE_MS, CheckpointStore, Saved
from rillet.store.log import Replaced

LEASE_WAIT_S = 60.0
LEASE_POLL_S = 0.05
RENEW_EVERY_S = LEASE_MS / 1000 / 4


@functools.cache
def build() -> str:
    """Workers that differ in any of this can round differently, and so drift apart."""
    versions = [version(package) for package in ("rillet", "numba", "numpy", "scipy")]
    # Virtual machines with one processor name can be given different instructions.
    features = xxhash.xxh3_64_hexdigest(llvmlite.binding.get_host_cpu_features().flatten().encode())
    processor = llvmlite.binding.get_host_cpu_name(), features
    return " ".join([*versions, *platform.libc_ver(), *processor])


async def _keep_lease(checkpoints: CheckpointStore, holder: str) -> None:
    """Otherwise workers would keep taking it from each other over a model that is slow to save."""
    while True:
        await asyncio.sleep(RENEW_EVERY_S)
        with suppress(Unavailable):
            await checkpoints.renew(holder)


@asynccontextmanager
async def lease(handle: ModelHandle, wait_s: float = LEASE_WAIT_S) -> AsyncIterator[str]:
    """Yields the holder's name. Raises Overloaded if another worker keeps it past `wait_s`."""
    checkpoints, incarnation = handle.checkpoints, handle.follower.position.incarnation
    deadline = asyncio.get_running_loop().time() + wait_s
    while (holder := await checkpoints.lease(incarnation)) is None:
        status = await checkpoints.status()
        if status is None or status.incarnation != incarnation:
            raise Replaced
        if asyncio.get_running_loop().time() >= deadline:
            raise Overloaded("the model is being saved by another worker")
        await asyncio.sleep(LEASE_POLL_S)
    keeping = asyncio.create_task(_keep_lease(checkpoints, holder))
    try:
        yield holder
    finally:
        keeping.cancel()
        with suppress(Unavailable):
            await checkpoints.release(holder)


async def freeze(model: Model, state: Callable[[Model], State]) -> Frozen:
    is_pickled = any(variant.learner.is_pickled for variant in model.variants())
    if is_pickled or model.array_bytes() > BYTES_PER_CALL:
        return await asyncio.to_thread(lambda: Frozen(state(model)))
    return Frozen(state(model))


def saved(model: Model) -> Saved:
    """Before the model has a manifest."""
    return Saved(FORMAT, b"", msgspec.json.encode(reports.info(model)), model.array_bytes())


def snapshot_chunk_ids(model: Model) -> set[str]:
    manifests = (Manifest.parse(snapshot["manifest"]) for snapshot in model.snapshots.values())
    return {chunk_id for manifest in manifests for chunk_id in manifest.chunk_ids()}


async def checkpoint(handle: ModelHandle, holder: str, rewrite: bool = False) -> None:
    """`rewrite` replaces chunks that are already stored, in case they are damaged."""
    follower, checkpoints = handle.follower, handle.checkpoints
    stored = await checkpoints.chunk_ids()
    async with follower.lock:
        await follower.catch_up()
        model, position = follower.model, follower.position
        record, due = saved(model), model.due()
        in_snapshots = snapshot_chunk_ids(model)
        frozen = await freeze(model, Model.state)
    manifest = await write_state(checkpoints, holder, frozen, () if rewrite else stored)
    needed = manifest.chunk_ids()
    await checkpoints.switch(
        holder, position, record._replace(manifest=manifest.text()), needed, build(), due
    )
    await checkpoints.finish_checkpoint(holder, sorted(stored - needed - in_snapshots))


async def _stage(handle: ModelHandle, holder: str, frozen: Frozen) -> str:
    try:
        stored = await handle.checkpoints.chunk_ids()
    except BaseException:
        frozen.close()
        raise
    return (await write_state(handle.checkpoints, holder, frozen, stored)).text().decode()


async def take_snapshot(handle: ModelHandle, tag: str) -> Json:
    follower = handle.follower
    async with lease(handle) as holder:
        await handle.command(commands.begin_snapshot, {"tag": tag}, holder=holder)
        async with follower.lock:
            await follower.catch_up()
            model = follower.model
            snapshot: Json = {"seq": model.seq, "events": model.events}
            frozen = await freeze(model, Model.live_state)
        snapshot |= {"size": frozen.size, "manifest": await _stage(handle, holder, frozen)}
        args = {"tag": tag, "snapshot": snapshot}
        outcome = await handle.command(commands.finish_snapshot, args, holder=holder)
    return {"tag": tag, "events": snapshot["events"]} | outcome


async def check_snapshot(handle: ModelHandle, tag: str) -> None:
    """Names any damage to it, which a skipped entry does not."""
    model = await handle.refresh()
    if snapshot := model.snapshots.get(tag):
        try:
            await read_state(handle.checkpoints, Manifest.parse(snapshot["manifest"]))
        except Damaged as damage:
            raise Conflict(f"the snapshot is damaged, and was not restored: {damage}") from None


async def scrub_snapshots(handle: ModelHandle, holder: str) -> None:
    """Rewrites snapshots without the users and keys that were forgotten after them."""
    async with handle.follower.lock:
        await handle.follower.catch_up()
        model = handle.follower.model
        seq, erasures = model.seq, [*model.erasures]
        snapshots = {tag: snapshot.copy() for tag, snapshot in model.snapshots.items()}

    def scrubbed(state: State, saved_at: int) -> Frozen:
        return Frozen(commands.open_snapshot(model, state, saved_at, erasures).state())

    manifests = {}
    for tag, snapshot in snapshots.items():
        # A damaged snapshot can never be restored, and must not hold up the others.
        with suppress(Damaged):
            state = await read_state(handle.checkpoints, Manifest.parse(snapshot["manifest"]))
            frozen = await asyncio.to_thread(scrubbed, state, snapshot["seq"])
            manifests[tag] = await _stage(handle, holder, frozen)
    args = {"seq": seq, "manifests": manifests}
    await handle.command(commands.finish_scrub, args, holder=holder)


async def run_staged(
    handle: ModelHandle, command: commands.Command, staged: State, idempotency_key: bytes | None
) -> None:
    async with lease(handle) as holder:
        manifest = await _stage(handle, holder, await asyncio.to_thread(Frozen, staged))
        await handle.command(command, {"manifest": manifest}, idempotency_key, holder)
