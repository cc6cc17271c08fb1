"""Counts, in Redis, the workers that die loading a model or applying a heavy entry.

A worker leaves a mark while it tries, and keeps renewing it. A mark that runs out is a death.

A heavy entry is logged as provisional. One worker at a time tries it, and nobody acknowledges it or
goes past it until one has got through and said so. So it can be skipped without breaking a promise.
Any other entry may have been acknowledged: a model that cannot be loaded is only held back.
"""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from rillet.errors import Incompatible, Unavailable
from rillet.store.connection import Connection
from rillet.store.log import Header, Position
from rillet.store.marks import MARK_MS, Attempt, Marks

ENTRY_TRIES = 3
LOAD_TRIES = ENTRY_TRIES + 1
"""More, since the deaths on an entry can each have been part of a load."""
FIRST_PAUSE_S, LONGEST_PAUSE_S = 10.0, 600.0
POLL_S = 0.05
_LOAD = "load"
logger = logging.getLogger(__name__)


class Fatal(Exception):
    """The entry has had all its tries."""


class Superseded(Exception):
    """The log's history changed while the entry was being tried."""


class Trials:
    def __init__(self, connection: Connection, name: str, on_deleted: Callable[[], None]) -> None:
        self._connection, self._name, self._on_deleted = connection, name, on_deleted
        self._marks = Marks(connection, name)

    async def _renew(self, attempt: Attempt) -> None:
        while True:
            await asyncio.sleep(MARK_MS / 1000 / 4)
            with suppress(Unavailable):
                if not await self._marks.renew(attempt):
                    self._on_deleted()

    @asynccontextmanager
    async def _marked(self, attempt: Attempt) -> AsyncIterator[None]:
        renewing = asyncio.create_task(self._renew(attempt))
        try:
            yield
        except MemoryError:
            # The mark is left to run out, as it would have had the system ended the worker.
            raise
        except Exception:
            with suppress(Unavailable):
                await self._marks.withdraw(attempt)
            raise
        finally:
            renewing.cancel()

    @asynccontextmanager
    async def of_loading(self, position: Position) -> AsyncIterator[None]:
        attempt = Attempt(position.incarnation, _LOAD, secrets.token_hex(8))
        pauses = FIRST_PAUSE_S, LONGEST_PAUSE_S
        # A Redis that takes no writes must still be read.
        deaths, is_allowed = 0, True
        with suppress(Unavailable):
            deaths, is_allowed = await self._marks.begin_load(attempt, LOAD_TRIES, *pauses)
        if not is_allowed:
            raise Incompatible(
                f"{deaths} workers in a row stopped while loading this model, most likely for"
                " lack of memory; it is tried again after a pause"
            )
        async with self._marked(attempt):
            yield
        with suppress(Unavailable):
            await self._marks.finish(attempt)

    @asynccontextmanager
    async def of_entry(self, position: Position, header: Header) -> AsyncIterator[None]:
        """Raises Fatal instead of trying it, and Superseded before or after."""
        attempt = Attempt(position.incarnation, header.token, secrets.token_hex(8))
        while True:
            deaths, is_allowed = await self._marks.begin_entry(
                attempt, position.epoch, header.seq, ENTRY_TRIES
            )
            if is_allowed:
                break
            if deaths < 0:
                raise Superseded
            if deaths >= ENTRY_TRIES:
                raise Fatal
            await asyncio.sleep(POLL_S)
        if deaths:
            place = {"model": self._name, "seq": header.seq, "deaths": deaths}
            logger.warning("Trying again an entry on which a worker stopped", extra=place)
        async with self._marked(attempt):
            yield
            if not await self._connection.persistently(
                lambda: self._marks.confirm(attempt, position.epoch, header)
            ):
                raise Superseded
