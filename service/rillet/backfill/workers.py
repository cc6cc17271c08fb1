"""Runs a task on each piece in Dask's workers, and hands the results back in the files' order."""

import copy
import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import dask
import distributed
from distributed.comm import get_address_host_port

from rillet.backfill.pieces import Piece, Place
from rillet.errors import Invalid, RilletError, Unavailable
from rillet.events.files import Chunk

Result = TypeVar("Result")
Task = Callable[[Iterator[Chunk]], Result]

LOOPBACK = "127.0.0.1"
WORKER_WAIT_S = 60
_CONFIG = {
    "distributed.worker.multiprocessing-method": "forkserver",
    # Each task carries the model as it then stands.
    "distributed.admin.large-graph-warning-threshold": "4GB",
    # Dask's watch on itself would take time from the workers.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


class Done(NamedTuple):
    piece: Piece
    first_row: int
    """Rows of the file before the piece."""
    rows: int
    task: Any
    result: Any


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Adds the file to an error, which has only the row."""
    try:
        yield
    except RilletError as error:
        error.add_note(f"This is in {path}.")
        raise


def _attempt(task: Task[Result], piece: Piece, dialect_from: Place) -> tuple[Result, Place] | None:
    """The rows before the piece are not counted yet, so an error could not name its row."""
    place = replace(dialect_from, rows=0)
    try:
        return task(piece.chunks(place)), place
    except RilletError:
        return None


class Workers:
    """Processes of its own, or the workers of a scheduler. They start when first needed."""

    def __init__(self, scheduler: str | None, processes: int | None) -> None:
        if scheduler:
            # Dask's client hangs on its way out after an address that it cannot read.
            try:
                get_address_host_port(scheduler)
            except ValueError as error:
                raise Invalid(f"the scheduler's address cannot be read: {error}") from None
        self._scheduler, self._processes = scheduler, processes
        self._stack = ExitStack()
        self._client: Any = None

    def _connect(self) -> Any:
        self._stack.enter_context(dask.config.set(_CONFIG))
        cluster = self._scheduler or self._stack.enter_context(
            distributed.LocalCluster(
                n_workers=self._processes,
                threads_per_worker=1,
                host=LOOPBACK,
                # Throwaway certificates keep other users of the machine from running code.
                security=True,
                dashboard_address=f"{LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = self._stack.enter_context(distributed.Client(cluster, set_as_default=False))
            client.wait_for_workers(1, WORKER_WAIT_S)
        except OSError as error:
            raise Unavailable(f"there are no Dask workers at {self._scheduler}: {error}") from None
        return client

    @property
    def client(self) -> Any:
        self._client = self._client or self._connect()
        return self._client

    def count(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def close(self) -> None:
        self._stack.close()

    def in_order(
        self, pieces: Iterable[Piece], next_task: Callable[[], Task[Any]], ramp_rows: int = 0
    ) -> Iterator[Done]:
        """Tasks change nothing outside themselves, so Dask can run one again at any time.

        A piece is handed out when the one so many places before it has been yielded, whatever
        the timing. That bounds memory, and the same files always give the same tasks. With
        `ramp_rows`, one piece runs at a time at first, and one more for each so many rows done.
        """
        running: deque[tuple[Piece, Place, Task[Any], Any]] = deque()
        # Each worker has its next piece at hand, and so never waits for this process.
        most = 2 * self.count()
        source, place, rows = None, Place(), 0
        for piece in pieces:
            if piece.source is not source:
                source, place = piece.source, Place()
            if len(running) >= (min(1 + rows // ramp_rows, most) if ramp_rows else most):
                done = _finish(*running.popleft())
                rows += done.rows
                yield done
            task = next_task()
            future = self.client.submit(_attempt, task, piece, copy.copy(place), pure=False)
            running.append((piece, place, task, future))
        while running:
            yield _finish(*running.popleft())


def _finish(piece: Piece, place: Place, task: Task[Any], future: Any) -> Done:
    """Moves `place` past the piece."""
    try:
        attempt = future.result()
    except (distributed.KilledWorker, distributed.CancelledError) as error:
        raise Unavailable(f"Dask gave up on a piece of {piece.source.path}: {error}") from None
    first_row = place.rows
    if attempt and (not first_row or attempt[1].settled() == place.settled()):
        result, end = attempt
        place.rows, place.dialect = first_row + end.rows, place.dialect or end.dialect
    else:
        # It failed, or has read numbers or dates in a way that earlier pieces did not show.
        with naming(piece.source.path):
            result = task(piece.chunks(place))
    return Done(piece, first_row, place.rows - first_row, task, result)
