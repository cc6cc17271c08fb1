"""Describes every model without loading any, or waiting for one that is busy."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec

from rillet.engine import reports
from rillet.engine.engine import Engine
from rillet.engine.manifest import check_format
from rillet.errors import Damaged, RilletError
from rillet.learners.base import Json
from rillet.store.checkpoints import Status
from rillet.store.connection import Unreachable
from rillet.store.log import Replaced

CALLS_AT_ONCE = 8
OWN_COPY_WAIT_S = 0.1
"""For a model that this worker has loaded to take in its latest entries."""
OTHER_WORKER_WAIT_S, POLL_S = 0.7, 0.05
"""For the next round of maintenance, in which a worker that has the model describes it."""

Listing = list[tuple[Json, Status]]
Wanted = Callable[[str], bool] | None
"""Picks models by name; None takes all."""


def _holds(engine: Engine, name: str) -> bool:
    handle = engine.handles.get(name)
    return bool(handle and handle.follower.loaded and handle.follower.is_ready)


async def _from_own_copy(engine: Engine, name: str) -> Json | None:
    with suppress(TimeoutError, RilletError, Replaced):
        async with asyncio.timeout(OWN_COPY_WAIT_S):
            if _holds(engine, name):
                return (await engine.handles[name].query(reports.info))[0]
    return None


async def _from_other_worker(
    engine: Engine, name: str, head: int, turns: asyncio.Semaphore
) -> Json | None:
    store, clock = engine.checkpoints(name), asyncio.get_running_loop().time
    deadline = clock() + OTHER_WORKER_WAIT_S
    with suppress(RilletError):
        async with turns:
            await store.ask_for_description()
        while clock() < deadline:
            await asyncio.sleep(POLL_S)
            async with turns:
                status = await store.status()
            if status and status.described >= head:
                return msgspec.json.decode(status.info, type=Json)
    return None


async def listing(engine: Engine, asks_others: bool, wanted: Wanted = None) -> Listing:
    """A description that lacks the latest events is marked `stale`."""
    turns = asyncio.Semaphore(CALLS_AT_ONCE)

    async def one(name: str) -> tuple[Json, Status] | None:
        async with turns:
            if (status := await engine.checkpoints(name).status()) is None:
                return None
        info: Json = msgspec.json.decode(status.info)
        try:
            check_format(status.format)
            if status.damaged:
                raise Damaged(status.damaged)
        except Damaged as damage:
            return {"name": name} | info | {"error": damage.detail}, status
        if status.head > status.described:
            if asks_others and not _holds(engine, name):
                current = await _from_other_worker(engine, name, status.head, turns)
            else:
                current = await _from_own_copy(engine, name)
            info = current or info | {"stale": True}
        return {"name": name} | info, status

    names = filter(wanted, await engine.context.registry.names())
    found = await asyncio.gather(*map(one, names))
    return [pair for pair in found if pair]


async def describe_all(engine: Engine, wanted: Wanted = None) -> tuple[list[Json], bool]:
    """And whether Redis is out of reach, in which case they are those that this worker holds."""
    if not engine.context.connection.stalled:
        with suppress(Unreachable):
            return [info for info, _ in await listing(engine, True, wanted)], False
    names = sorted(filter(wanted, engine.handles))
    infos = await asyncio.gather(*(_from_own_copy(engine, name) for name in names))
    return [{"name": name} | info for name, info in zip(names, infos, strict=True) if info], True
