"""A worker's background work: following logs, checkpoints, trimming, expiry and unloading.

Every worker tends the models that it has loaded. The one that holds the sweeper's lease also
tends those that nobody else has seen to.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from rillet.engine import commands, saving
from rillet.engine.engine import Engine
from rillet.engine.follower import log_failure
from rillet.engine.manifest import check_format
from rillet.engine.model import Model
from rillet.engine.replica import Replica
from rillet.errors import Damaged, Overloaded, RilletError, Unavailable
from rillet.limits import MIB
from rillet.store.directory import MARK_KEPT_S, Agenda
from rillet.store.log import Log
from rillet.store.vault import Status, Vault

TENDED_AT_ONCE = 4
"""Leaves most of the Redis connections to requests."""
LARGE_MODEL_BYTES = 32 * MIB
UNFOLDED_BYTES_MAX = 128 * MIB


class Schedule(NamedTuple):
    """In seconds."""

    tick: float = 0.5
    fold_small: float = 4.0
    fold_large: float = 120.0
    trim_after: float = 1.5
    """Time for other workers to read an entry, which saves them reloading the model."""
    sweep_after: float = 1.5
    """Time for a worker that has the model loaded to act first."""
    review: float = 60.0
    unload_after: float = 900.0


@contextmanager
def _next_tick_retries(name: str) -> Iterator[None]:
    try:
        yield
    except RilletError:
        # Redis is away or full, or another worker has the lease.
        pass
    except Exception as error:
        log_failure("Upkeep failed", name, error)


class Upkeep:
    def __init__(self, engine: Engine, schedule: Schedule) -> None:
        self._engine, self._context, self._schedule = engine, engine.context, schedule
        self._worker = secrets.token_hex(8)
        self._tending: set[str] = set()
        self._turns = asyncio.Semaphore(TENDED_AT_ONCE)
        self._saves = asyncio.Semaphore(TENDED_AT_ONCE)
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
        """Folds and trims what this worker has loaded, so that a clean stop leaves no events."""
        self._stopping.set()
        while self._context.tasks:
            await asyncio.wait(self._context.tasks)
        for name in [*self._engine.replicas]:
            if not self._context.connection.stalled:
                with suppress(RilletError):
                    await self._engine.using(name, self._fold_now)

    async def _fold_now(self, replica: Replica) -> None:
        status = await replica.vault.status()
        if status and status.unfolded_since:
            async with saving.lease(replica) as holder:
                await saving.checkpoint(replica, holder)
        await replica.log.trim(0)

    async def _review(self) -> None:
        """Finds a log whose writer died before marking it, and models deleted elsewhere."""
        directory = self._context.directory
        await directory.mark_all()
        self._engine.unload(set(self._engine.replicas) - set(await directory.names()))

    async def tick(self) -> None:
        agenda = await self._context.directory.agenda(self._worker)
        for name in agenda.marks:
            if name not in self._tending and (agenda.is_sweeper or name in self._engine.replicas):
                self._tending.add(name)
                self._context.spawn(self._tend_in_turn(name, agenda))
        self._engine.unload_idle(self._schedule.unload_after)

    async def _tend_in_turn(self, name: str, agenda: Agenda) -> None:
        with _next_tick_retries(name):
            async with self._turns:
                status = None if self._stopping.is_set() else await self._look(name, agenda)
            if status:
                await self._tend(name, status, agenda.is_sweeper)
        self._tending.discard(name)

    async def _look(self, name: str, agenda: Agenda) -> Status | None:
        """Does what needs no model in memory, and returns the status if there may be more."""
        connection, directory = self._context.connection, self._context.directory
        marked = agenda.marks[name]
        writers_left = agenda.now > marked + MARK_KEPT_S
        status = await Vault(connection, name).status()
        if status is None:
            self._engine.unload([name])
            if writers_left:
                await self._engine.unlist(name)
            return None
        if status.trimmed < status.folded:
            await Log(connection, name).trim(self._schedule.trim_after)
        is_due = status.due is not None and status.due <= status.now
        has_work = is_due or status.unfolded_since or status.trimmed < status.head or status.damaged
        if writers_left and not has_work:
            await directory.postpone(name, marked, status.due)
        return status

    def _fold_due(self, status: Status, grace_s: float) -> bool:
        if status.unfolded_since is None:
            return False
        large = status.size > LARGE_MODEL_BYTES
        wait_s = self._schedule.fold_large if large else self._schedule.fold_small
        if status.unfolded_bytes > max(UNFOLDED_BYTES_MAX, status.size):
            wait_s = 0
        return status.now >= status.unfolded_since + wait_s + grace_s

    async def _tend(self, name: str, status: Status, is_sweeper: bool) -> None:
        grace_s = self._schedule.sweep_after
        overdue = (
            self._fold_due(status, grace_s) or (status.due or status.now) + grace_s < status.now
        )
        held = self._engine.replicas.get(name)
        if status.damaged and not (held and held.follower.loaded):
            return
        if held or (is_sweeper and overdue):
            check_format(status.format)
            await self._engine.using(
                name, lambda replica: self._tend_loaded(replica, status), False
            )

    async def _tend_loaded(self, replica: Replica, status: Status) -> None:
        follower = replica.follower
        follower.size = status.size
        is_foreign = status.build not in ("", saving.build())
        async with follower.lock:
            if is_foreign and status.folded > replica.foreign_checkpoint and not status.damaged:
                try:
                    await follower.reload()
                except Damaged as damage:
                    await follower.report(damage)
                    raise
                replica.foreign_checkpoint = status.folded
            if follower.loaded is None or follower.position.seq != status.head or is_foreign:
                await follower.catch_up()
        # A full Redis refuses these entries, and only the checkpoint can make room.
        with suppress(Unavailable, Overloaded):
            while await _has_come(replica, Model.expiry_due, status.now):
                await replica.command(commands.expire, {})
        scrub = await _has_come(replica, Model.scrub_due, status.now)
        if scrub or self._fold_due(status, 0) or status.damaged:
            async with self._saves, saving.lease(replica, wait_s=0) as holder:
                if scrub:
                    with suppress(Unavailable, Overloaded):
                        await saving.scrub_snapshots(replica, holder)
                await saving.checkpoint(replica, holder, rewrite=bool(status.damaged))


async def _has_come(replica: Replica, due: Callable[[Model], float | None], now: float) -> bool:
    async with replica.follower.lock:
        when = due(replica.follower.model)
    return when is not None and when <= now
