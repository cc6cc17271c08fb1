"""Batches single events in a background thread."""

import atexit
import json
import logging
import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

from rillet.client.parts import Event, is_one_event
from rillet.client.replies import Json
from rillet.client.values import to_json
from rillet.errors import Invalid, RilletError, TooLarge
from rillet.events.formats import JSON_LINES

logger = logging.getLogger(__name__)


class Failure(NamedTuple):
    error: Exception
    events: list[Event]


class Undelivered(RilletError):
    """Hands back the events that a writer could not get learned."""

    def __init__(self, failures: list[Failure]) -> None:
        count = sum(len(failure.events) for failure in failures)
        super().__init__(f"{count} events were not delivered; the first cause: {failures[0].error}")
        self.failures = failures


class Writer:
    """Sends events in the order they were added. Any number of threads may share it."""

    def __init__(
        self,
        post: Callable[[bytes, str, Json], Json],
        batch_rows: int,
        max_delay_s: float,
        max_buffered: int,
        on_failure: Callable[[Failure], object] | None,
    ) -> None:
        if not 1 <= batch_rows <= max_buffered or not max_delay_s >= 0:
            raise Invalid("batch_rows must be from 1 to max_buffered, and max_delay_s at least 0")
        self.learned = 0
        self._post, self._on_failure = post, on_failure
        self._batch_rows, self._max_buffered = batch_rows, max_buffered
        self._max_delay_s = max_delay_s
        self._lines: deque[bytes] = deque()
        self._failures: list[Failure] = []
        self._added = self._settled = self._flushed_to = 0
        self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._work, name="rillet-writer", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def add(self, event: Event) -> None:
        """Waits while the buffer is full. Undelivered is about earlier events, not this one."""
        if not is_one_event(event):
            raise Invalid(f"a writer takes one dict at a time; received a {type(event).__name__}")
        line = to_json(event)
        with self._changed:
            self._changed.wait_for(lambda: len(self._lines) < self._max_buffered or self._closed)
            if self._closed or not self._thread.is_alive():
                raise RuntimeError("the writer is closed, or was made by another process")
            self._lines.append(line)
            self._added += 1
            if len(self._lines) in (1, self._batch_rows):
                self._changed.notify_all()
            self._raise_failures()

    def flush(self) -> None:
        """Returns once every event added so far is learned, or raises Undelivered."""
        with self._changed:
            self._flushed_to = added = self._added
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._settled >= added or not self._thread.is_alive())
            self._raise_failures()

    def close(self) -> None:
        with self._changed:
            self._closed = True
        try:
            self.flush()
        finally:
            atexit.unregister(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _raise_failures(self) -> None:
        if self._failures:
            failures, self._failures = self._failures, []
            raise Undelivered(failures)

    def _is_due(self) -> bool:
        is_full = len(self._lines) >= self._batch_rows
        return is_full or self._closed or self._flushed_to > self._settled

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._lines or self._closed)
                if not self._lines:
                    return
                self._changed.wait_for(self._is_due, self._max_delay_s)
                count = min(len(self._lines), self._batch_rows)
                lines = [self._lines.popleft() for _ in range(count)]
                self._changed.notify_all()
            self._deliver(lines)
            with self._changed:
                self._settled += count
                self._changed.notify_all()

    def _deliver(self, lines: list[bytes]) -> None:
        data = b"\n".join(lines)
        try:
            reply = self._post(data, JSON_LINES, {"on_error": "skip"})
        except Exception as error:
            if isinstance(error, TooLarge | Invalid) and len(lines) > 1:
                # A refusal of the whole request may be due to one event, or to its size.
                self._deliver(lines[: len(lines) // 2])
                self._deliver(lines[len(lines) // 2 :])
            else:
                self._fail(error, lines)
            return
        self.learned += reply["learned"]
        for skipped in reply["skipped"]:
            refusal = Invalid(skipped["detail"], field=skipped.get("field"))
            self._fail(refusal, [lines[skipped["row"] - 1]])

    def _fail(self, error: Exception, lines: list[bytes]) -> None:
        failure = Failure(error, [json.loads(line) for line in lines])
        if self._on_failure:
            try:
                self._on_failure(failure)
                return
            except Exception:
                logger.exception("The writer's on_failure raised")
        with self._changed:
            self._failures.append(failure)
