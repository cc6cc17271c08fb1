"""A worker's background work: following logs, checkpoints, trimming, expiry and unloading.

Every worker maintains the models that it has loaded. The one that holds the sweeper's lease also
maintains those that nobody else has seen to.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from rillet.engine import commands, saving
from rillet.engine.engine import Engine
from rillet.engine.follower import log_failure
from rillet.engine.handle import ModelHandle
from rillet.engine.manifest import check_format
from rillet.engine.model import Model
from rillet.errors import Damaged, Overloaded, RilletError, Unavailable
from rillet.limits import MIB
from rillet.store.checkpoints import CheckpointStore, Status
from rillet.store.log import Log
from rillet.store.registry import MARK_KEPT_S, MaintenanceQueue

MAINTAINED_AT_ONCE = 4
"""Leaves most of the Redis connections to requests."""
LARGE_MODEL_BYTES = 32 * MIB
UNSAVED_BYTES_MAX = 128 * MIB


class Schedule(NamedTuple):
    """In seconds."""

    tick: float = 0.5
    checkpoint_small: float = 4.0
    checkpoint_large: float = 120.0
    describe: float = 5.0
    """How old the description that scrapes show can get between checkpoints."""
    trim_after: float = 1.5
    """Time for other workers to read an entry, which saves them reloading the model."""
    sweep_after: float = 1.5
    """Time for a worker that has the model loaded to act first."""
    review: float = 60.0
    unload_after: float = 900.0
    stop_grace: float = 2.0


@contextmanager
def _next_tick_retries(name: str) -> Iterator[None]:
    try:
        yield
    except RilletError:
        # Redis is away or full, or another worker has the lease.
        pass
    except Exception as error:
        log_failure("Maintenance failed", name, error)


class Maintenance:
    def __init__(self, engine: Engine, schedule: Schedule) -> None:
        self._engine, self._context, self._schedule = engine, engine.context, schedule
        self._worker = secrets.token_hex(8)
        self._in_progress: set[str] = set()
        self._turns = asyncio.Semaphore(MAINTAINED_AT_ONCE)
        self._saves = asyncio.Semaphore(MAINTAINED_AT_ONCE)
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        clock = asyncio.get_running_loop().time
        review_at = clock()
        while not self._stopping.is_set():
            with _next_tick_retries(""):
                if clock() >= review_at:
                    await self._review()
                    review_at = clock() + self._schedule.review
                await self.tick()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._schedule.tick):
                    await self._stopping.wait()

    async def stop(self) -> None:
        """Saves and trims what this worker has loaded, so that a clean stop leaves no events."""
        self._stopping.set()
        if self._context.tasks:
            await asyncio.wait(self._context.tasks, timeout=self._schedule.stop_grace)
        # What is cut short is in the log, for the next worker.
        for handle in self._engine.handles.values():
            if handle.follower.lock.locked():
                handle.follower.interrupt(for_good=True)
        while self._context.tasks:
            await asyncio.wait(self._context.tasks)
        for name, handle in [*self._engine.handles.items()]:
            if handle.follower.loaded and not self._context.connection.stalled:
                with suppress(RilletError):
                    await self._engine.using(name, self._checkpoint_now)

    async def _checkpoint_now(self, handle: ModelHandle) -> None:
        status = await handle.checkpoints.status()
        if status and status.unsaved_since:
            async with saving.lease(handle) as holder:
                await saving.checkpoint(handle, holder)
        await handle.log.trim(0)

    async def _review(self) -> None:
        """Finds a log whose writer died before marking it, and models deleted elsewhere."""
        registry = self._context.registry
        await registry.mark_all()
        self._engine.unload(set(self._engine.handles) - set(await registry.names()))

    async def tick(self) -> None:
        queue = await self._context.registry.queue(self._worker)
        for name in queue.marks:
            if name not in self._in_progress and (queue.is_sweeper or name in self._engine.handles):
                self._in_progress.add(name)
                self._context.spawn(self._maintain_in_turn(name, queue))
        self._engine.unload_idle(self._schedule.unload_after)

    async def _maintain_in_turn(self, name: str, queue: MaintenanceQueue) -> None:
        with _next_tick_retries(name):
            async with self._turns:
                status = None if self._stopping.is_set() else await self._inspect(name, queue)
            if status:
                await self._maintain(name, status, queue.is_sweeper)
        self._in_progress.discard(name)

    async def _inspect(self, name: str, queue: MaintenanceQueue) -> Status | None:
        """Does what needs no model in memory, and returns the status if there may be more."""
        connection, registry = self._context.connection, self._context.registry
        marked = queue.marks[name]
        writers_left = queue.now > marked + MARK_KEPT_S
        status = await CheckpointStore(connection, name).status()
        if status is None:
            self._engine.unload([name])
            if writers_left:
                await self._engine.unlist(name)
            return None
        if status.trimmed < status.saved:
            await Log(connection, name).trim(self._schedule.trim_after)
        is_due = status.due is not None and status.due <= status.now
        has_work = is_due or status.unsaved_since or status.trimmed < status.head or status.damaged
        if writers_left and not has_work:
            await registry.postpone(name, marked, status.due)
        return status

    def _checkpoint_due(self, status: Status, grace_s: float) -> bool:
        if status.unsaved_since is None:
            return False
        large = status.size > LARGE_MODEL_BYTES
        wait_s = self._schedule.checkpoint_large if large else self._schedule.checkpoint_small
        if status.unsaved_bytes > max(UNSAVED_BYTES_MAX, status.size):
            wait_s = 0
        return status.now >= status.unsaved_since + wait_s + grace_s

    def _description_due(self, status: Status) -> bool:
        is_old = status.now > status.described_at + self._schedule.describe
        return status.described < (status.head if is_old else status.description_wanted)

    async def _maintain(self, name: str, status: Status, is_sweeper: bool) -> None:
        grace_s = self._schedule.sweep_after
        overdue = (
            self._checkpoint_due(status, grace_s)
            or (status.due or status.now) + grace_s < status.now
        )
        held = self._engine.handles.get(name)
        is_loaded = held and held.follower.loaded
        if is_loaded or (is_sweeper and overdue and not status.damaged):
            check_format(status.format)
            await self._engine.using(
                name, lambda handle: self._maintain_loaded(handle, status), False
            )

    async def _maintain_loaded(self, handle: ModelHandle, status: Status) -> None:
        follower = handle.follower
        follower.size = status.size
        is_foreign = status.build not in ("", saving.build())
        async with follower.lock:
            if is_foreign and status.saved > handle.foreign_checkpoint and not status.damaged:
                try:
                    await follower.reload()
                except Damaged as damage:
                    await follower.report(damage)
                    raise
                handle.foreign_checkpoint = status.saved
            if follower.loaded is None or follower.position.seq != status.head or is_foreign:
                await follower.catch_up()
        # A full Redis refuses these entries, and only the checkpoint can make room.
        with suppress(Unavailable, Overloaded):
            while await _has_come(handle, Model.expiry_due, status.now):
                await handle.command(commands.expire, {})
        scrub = await _has_come(handle, Model.scrub_due, status.now)
        if scrub or self._checkpoint_due(status, 0) or status.damaged:
            async with self._saves, saving.lease(handle, wait_s=0) as holder:
                if scrub:
                    with suppress(Unavailable, Overloaded):
                        await saving.scrub_snapshots(handle, holder)
                await saving.checkpoint(handle, holder, rewrite=bool(status.damaged))
        elif self._description_due(status):
            async with follower.lock:
                position, record = follower.position, saving.saved(follower.model)
            await handle.checkpoints.describe(position, record.info)


async def _has_come(handle: ModelHandle, due: Callable[[Model], float | None], now: float) -> bool:
    async with handle.follower.lock:
        when = due(handle.follower.model)
    return when is not None and when <= now
