"""Sends live incidents to the operator's destinations, in order and at least once.

The changes are part of the model, and Redis holds how far each destination has got, so any worker
can carry on. Learning never waits for this.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import httpx
import msgspec
import numpy as np

from rillet.api.replies import encode
from rillet.engine.engine import Engine
from rillet.engine.follower import log_failure
from rillet.engine.handle import ModelHandle
from rillet.engine.model import Model
from rillet.errors import RilletError
from rillet.kinds.anomaly.changes import MAX_CHANGES
from rillet.kinds.anomaly.destinations import REPEAT_S, Destination, Notice, destinations
from rillet.kinds.anomaly.monitor import Monitor, monitor_of
from rillet.kinds.anomaly.reports import described, described_open
from rillet.learners.anomaly.findings import CAUSES
from rillet.learners.base import Json
from rillet.settings import Settings
from rillet.state.records import RecordArray
from rillet.store.deliveries import Progress, Turn

TICK_S, REVIEW_S = 0.25, 30.0
TIMEOUT_S, TURN_S = 10.0, 15.0
FIRST_RETRY_S, LONGEST_RETRY_S, GIVE_UP_S = 0.5, 60.0, 86_400.0
FIRST_REACH_S = 600.0
"""A destination that is new to a model, such as one just restored, gets changes this recent."""
PAGE, SENT_AT_ONCE = 1000, 8
logger = logging.getLogger(__name__)


class _Refused(Exception):
    """Holds a status or a type of error. Their texts can quote the URL, which can be a secret."""


@contextmanager
def _next_tick_retries(name: str) -> Iterator[None]:
    try:
        with suppress(RilletError):
            yield
    except Exception as error:
        log_failure("Delivery failed", name, error)


class _Delivery:
    """One turn at one model's changes."""

    def __init__(self, handle: ModelHandle, to: Destination, http: httpx.AsyncClient) -> None:
        self._handle, self._to, self._http = handle, to, http
        self._names = handle.name, handle.follower.position.incarnation
        self._turn = Turn(handle.context.connection, *self._names, to.name)
        self._position = 0

    def _notices(self, records: RecordArray, listed: list[Json], at: list[int]) -> list[Notice]:
        values = records[["paged_cause", "started", "stamp"]].tolist()
        return [
            Notice(*self._names, incident, str(CAUSES[cause]), started, stamp, position)
            for incident, (cause, started, stamp), position in zip(listed, values, at, strict=True)
        ]

    def _start(self, model: Model) -> int:
        log = monitor_of(model).incidents.changes
        positions, changes = log.after()
        recent = positions[changes["stamp"] > time.time() - FIRST_REACH_S]
        return int(recent[0]) - 1 if len(recent) else log.position

    def _pending(self, model: Model) -> tuple[list[Notice], int, int]:
        """Also the position that follows them, and how many have been given up."""
        incidents = monitor_of(model).incidents
        log = incidents.changes
        positions, changes = log.after(self._position)
        is_paged, is_old = changes["paged_cause"] > 0, changes["stamp"] < time.time() - GIVE_UP_S
        lost = max(log.position - MAX_CHANGES - self._position, 0) + (is_paged & is_old).sum()
        rows = np.flatnonzero(is_paged & ~is_old)[:PAGE]
        listed = described(incidents, changes[rows], log.key_texts(positions[rows]))
        reached = int(positions[rows[-1]]) if len(rows) == PAGE else log.position
        return self._notices(changes[rows], listed, positions[rows].tolist()), reached, int(lost)

    def _still_open(self, model: Model) -> list[Notice]:
        incidents = monitor_of(model).incidents
        records = incidents.open.rows().ravel()
        places = np.flatnonzero(records["paged_cause"])
        listed = described_open(incidents, places)
        return self._notices(records[places], listed, [self._position] * len(places))

    async def _post(self, notices: list[Notice]) -> None:
        body, headers = self._to.request(notices)
        headers |= {"content-type": "application/json"}
        request = self._http.stream("POST", self._to.url, content=encode(body), headers=headers)
        try:
            async with asyncio.timeout(TIMEOUT_S), request as reply:
                # Reading to the end keeps the connection, and holds none of a long reply.
                async for _ in reply.aiter_raw():
                    pass
        except (httpx.HTTPError, TimeoutError) as error:
            raise _Refused(type(error).__name__) from None
        if not reply.is_success:
            raise _Refused(f"status {reply.status_code}")

    async def _send(self, notices: list[Notice]) -> bool:
        """False if the turn has passed to another worker."""
        for start in range(0, len(notices), self._to.batch):
            await self._post(batch := notices[start : start + self._to.batch])
            self._position = batch[-1].position
            if not await self._turn.store(self._position, TURN_S):
                return False
        return True

    async def _catch_up(self, progress: Progress) -> bool:
        (notices, reached, lost), _ = await self._handle.query(self._pending)
        if not await self._send(notices):
            return False
        if lost:
            extra = {"model": self._handle.name, "to": self._to.name, "changes": lost}
            logger.error("Changes to incidents were too old to deliver", extra=extra)
        self._position = reached
        repeats = self._to.needs_repeats and progress.since_repeat_s >= REPEAT_S
        if repeats and not await self._send((await self._handle.query(self._still_open, True))[0]):
            return False
        return await self._turn.store(reached, 0, has_repeated=repeats)

    async def run(self) -> int | None:
        """The position that has been delivered, or None if it must be tried again."""
        if (progress := await self._turn.claim(TURN_S)) is None:
            return None
        if progress.position is None:
            self._position, _ = await self._handle.query(self._start)
            await self._turn.store(self._position, TURN_S)
        else:
            self._position = progress.position
        try:
            return self._position if await self._catch_up(progress) else None
        except _Refused as refusal:
            wait_s = min(FIRST_RETRY_S * 2 ** min(progress.failures, 16), LONGEST_RETRY_S)
            await self._turn.store(self._position, wait_s, progress.failures + 1)
            extra = {"model": self._handle.name, "to": self._to.name, "retry_s": wait_s}
            logger.warning("An incident could not be delivered: %s", refusal, extra=extra)
        except asyncio.CancelledError:
            with suppress(RilletError):
                await self._turn.store(self._position, 0, progress.failures)
            raise
        return None


class _Courier:
    """One worker's deliveries to one destination."""

    def __init__(self, engine: Engine, to: Destination, http: httpx.AsyncClient) -> None:
        self._engine, self._to, self._http = engine, to, http
        self._done: dict[str, tuple[str, int, float]] = {}
        """By model: its incarnation, the position delivered, and when that was."""
        self._busy: set[str] = set()
        self._retried: set[str] = set()
        self._turns = asyncio.Semaphore(SENT_AT_ONCE)

    def _is_due(self, name: str, incarnation: str, counts: Json) -> bool:
        known, position, when = self._done.get(name, ("", 0, -math.inf))
        is_stale = self._to.needs_repeats and time.monotonic() - when >= REPEAT_S
        is_behind = known != incarnation or position < counts["last_paged"]
        return name not in self._busy and (is_behind or (is_stale and counts["open"] > 0))

    async def _deliver(self, handle: ModelHandle) -> None:
        if (position := await _Delivery(handle, self._to, self._http).run()) is None:
            self._retried.add(handle.name)
        else:
            incarnation = handle.follower.position.incarnation
            self._done[handle.name] = incarnation, position, time.monotonic()

    async def _in_turn(self, name: str) -> None:
        with _next_tick_retries(name):
            async with self._turns:
                await self._engine.using(name, self._deliver, counts_as_use=False)
        self._busy.discard(name)

    def _loaded(self) -> Iterator[str]:
        for name, handle in self._engine.handles.items():
            model, incarnation = handle.follower.loaded, handle.follower.position.incarnation
            side = model and model.side
            if isinstance(side, Monitor) and self._is_due(
                name, incarnation, side.incidents.counts()
            ):
                yield name

    async def _left_by_others(self) -> AsyncIterator[str]:
        """Models that no worker may have loaded, such as after a restart."""
        names = await self._engine.context.registry.names()
        self._done = {name: self._done[name] for name in names if name in self._done}
        for name in names:
            status = await self._engine.checkpoints(name).status()
            counts = status and msgspec.json.decode(status.info)["metrics"].get("incidents")
            if not (status and counts and counts["last_paged"]) or status.damaged:
                continue
            if self._is_due(name, status.incarnation, counts):
                yield name

    async def run(self) -> None:
        review_at = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            while True:
                due, self._retried = self._retried.union(self._loaded()), set()
                if time.monotonic() >= review_at:
                    with _next_tick_retries(""):
                        due.update([name async for name in self._left_by_others()])
                        review_at = time.monotonic() + REVIEW_S
                for name in due - self._busy:
                    self._busy.add(name)
                    tasks.create_task(self._in_turn(name))
                await asyncio.sleep(TICK_S)


@asynccontextmanager
async def deliver(engine: Engine, settings: Settings) -> AsyncIterator[None]:
    """Delivers for as long as it is open."""
    if not (wanted := destinations(settings)):
        yield
        return
    async with httpx.AsyncClient(timeout=None) as http:
        couriers = [asyncio.create_task(_Courier(engine, to, http).run()) for to in wanted]
        yield
        for courier in couriers:
            courier.cancel()
        await asyncio.wait(couriers, timeout=settings.redis_timeout_s)
