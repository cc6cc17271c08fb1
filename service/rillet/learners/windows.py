"""Each key's recent count, sum and mean, from its earlier events, in buckets of time.

A bucket knows when its first and last event came. Where it straddles an end of the window, its
other events are taken to be spread evenly, so a count is exact if it holds at most two.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.events.timestamps import DAY_S
from rillet.kernels import F64, I64, U64, Bools, inner_kernel, kernel
from rillet.learners.base import Extent, Json
from rillet.learners.common.ids import NONE, IdTable, Index, claim, find
from rillet.learners.spec import Window
from rillet.state.records import RecordArray, Table, record
from rillet.state.stateful import FIXED, PART, Count, State, Stateful, Stored, require, take

BUCKETS, BUCKETS_IN_WINDOW = 8, 6
"""One more is partly in the window, and another serves events that come out of order."""
_BUCKET = record(
    first=np.float64, last=np.float64, total=np.float64, events=np.uint32, measured=np.uint32
)
KEY_BYTES = BUCKETS * _BUCKET.itemsize + 24
_COUNT, _SINCE_LAST, _SUM, _MEAN, _RATIO = range(5)
_TIMES_KEPT = _LOGGED_AT = 3
"""The clock holds the latest times of events, and then when the last of them was logged."""
_LARGEST = 1e100
_NO_NUMBERS = np.zeros(0)
_NONE_COUNTED = np.zeros(0, np.bool_)


class _Rows(NamedTuple):
    keys: U64
    has_key: Bools
    times: F64
    amounts: F64
    counted: Bools
    """These three can be empty."""


@inner_kernel(inline="llvm")
def _horizon(clock: F64, seconds: float) -> tuple[float, float]:
    """The latest credible time, and the time past which one is taken for a mistake."""
    older, old, latest = clock[0], clock[1], clock[2]
    median = max(min(older, old), min(max(older, old), latest))
    limit = median + seconds + DAY_S
    return (latest if median <= latest <= limit else median), limit


@inner_kernel(inline="llvm")
def _read(buckets: RecordArray, start: float, time: float, amount: float, values: F64) -> None:
    count = measured = total = 0.0
    latest = -np.inf
    for bucket in buckets:
        first, last = bucket.first, bucket.last
        if not bucket.events or first > time:
            continue
        latest = max(latest, last if last <= time else first)
        if last <= start:
            continue
        share = 1.0
        if first <= start or last > time:
            between = (min(last, time) - max(first, start)) / (last - first)
            ends = 1.0 * (first > start) + 1.0 * (last <= time)
            share = (ends + (bucket.events - 2.0) * between) / bucket.events
        count += share * bucket.events
        measured += share * bucket.measured
        total += share * bucket.total
    values[_COUNT], values[_SUM] = count, total
    if latest > -np.inf:
        values[_SINCE_LAST] = time - latest
    if measured:
        values[_MEAN] = total / measured
    if measured and abs(amount) < _LARGEST * abs(total / measured):
        values[_RATIO] = amount / (total / measured)


@inner_kernel(inline="llvm")
def _add(buckets: RecordArray, width: float, limit: float, time: float, amount: float) -> bool:
    """False if the event's bucket has already made way for a later one."""
    period = np.floor(time / width)
    bucket = buckets[int(period % BUCKETS) % BUCKETS]
    held = np.floor(bucket.first / width)
    if bucket.events and held > period and bucket.first <= limit:
        return False
    if not bucket.events or held != period:
        bucket.first = bucket.last = time
        bucket.total = bucket.events = bucket.measured = 0
    bucket.first, bucket.last = min(bucket.first, time), max(bucket.last, time)
    bucket.events += 1
    if not np.isnan(amount):
        bucket.total += min(max(amount, -_LARGEST), _LARGEST)
        bucket.measured += 1
    return True


@kernel(holds_gil=True)
def _run(
    index: Index,
    buckets: RecordArray,
    clock: F64,
    seconds: float,
    stamp: float,
    rows: _Rows,
    values: F64,
) -> int:
    """Returns how many events came too late to be counted."""
    too_late = 0
    for row in range(len(values)):
        is_counted = len(rows.counted) > 0 and rows.counted[row]
        time = rows.times[row] if len(rows.times) else np.nan
        if is_counted and not np.isnan(time):
            for at in range(_TIMES_KEPT - 1):
                clock[at] = clock[at + 1] if clock[_LOGGED_AT] else time
            clock[_TIMES_KEPT - 1], clock[_LOGGED_AT] = time, stamp
        now, limit = _horizon(clock, seconds)
        if np.isnan(time):
            time = now + (stamp - clock[_LOGGED_AT])
        values[row] = np.nan
        if not rows.has_key[row]:
            continue
        amount = rows.amounts[row] if len(rows.amounts) else np.nan
        place, is_new = (
            claim(index, rows.keys[row]) if is_counted else (find(index, rows.keys[row]), False)
        )
        if is_new:
            for bucket in buckets[place]:
                bucket.events = 0
        values[row, _COUNT] = values[row, _SUM] = 0
        if place != NONE:
            _read(buckets[place], time - seconds, time, amount, values[row])
        if is_counted:
            limit += stamp - clock[_LOGGED_AT]
            too_late += not _add(buckets[place], seconds / BUCKETS_IN_WINDOW, limit, time, amount)
    return too_late


@kernel(holds_gil=True)
def _append(numbers: Sparse, first_column: int, values: F64, places: I64, out: Sparse) -> None:
    """`places` holds a window and one of its values for each new column."""
    to = 0
    for row in range(len(numbers.starts) - 1):
        for at in range(numbers.starts[row], numbers.starts[row + 1]):
            out.columns[to], out.values[to] = numbers.columns[at], numbers.values[at]
            to += 1
        for column in range(len(places)):
            value = values[places[column, 0], row, places[column, 1]]
            if np.isfinite(value):
                out.columns[to], out.values[to] = first_column + column, value
                to += 1
        out.starts[row + 1] = to


class Aggregates(Stateful):
    """Of one window."""

    stored = Stored({"{keys,buckets}": PART, "clock": FIXED, "too_late": Count})

    def __init__(self, window: Window, is_timed: bool) -> None:
        self.window, self.is_timed = window, is_timed
        self._by, *of = (role.name for role in window.roles())
        self._of = of[0] if of else ""
        self.keys = IdTable(window.max_keys)
        self.buckets = Table(_BUCKET, BUCKETS)
        self.clock = np.zeros(_TIMES_KEPT + 1)
        self.too_late = 0

    def loaded(self) -> None:
        require(len(self.buckets) >= self.keys.capacity, "windows")

    def run(self, batch: Batch, stamp: float, counted: Bools, values: F64) -> None:
        ids, amounts = batch.ids[self._by], batch.amounts
        times = amounts["time"] if self.is_timed else _NO_NUMBERS
        rows = _Rows(
            ids.hashes(), ids.present(), times, amounts.get(self._of, _NO_NUMBERS), counted
        )
        if len(counted) and self.keys.size + batch.size > self.keys.capacity:
            self.keys.reserve(self.keys.count_unknown(rows.keys[counted & rows.has_key]))
            self.buckets.grow(self.keys.capacity)
        tables = self.keys.index, self.buckets.rows(), self.clock
        self.too_late += _run(*tables, float(self.window.seconds), stamp, rows, values)

    def added_bytes(self, extent: Extent) -> int:
        return KEY_BYTES * min(extent.distinct(self._by), self.keys.limit - self.keys.size)

    def forget(self, key: int) -> None:
        rows = self.keys.find(np.array([key], np.uint64))
        if rows[0] != NONE:
            self.keys.release(rows)
            self.buckets.data[rows] = 0

    def summary(self) -> Json:
        counts = {"keys": self.keys.size, "evicted": self.keys.evicted, "too_late": self.too_late}
        return self.window.model_dump() | counts


class Windows:
    """Those of all a model's variants. They belong to the stream, and outlast a rollback."""

    def __init__(self) -> None:
        self.all: list[Aggregates] = []
        self.keep([])

    def keep(self, wanted: Iterable[tuple[Window, bool]]) -> None:
        """Those that are new start empty."""
        held = {(one.window, one.is_timed): one for one in self.all}
        self.all = [held.get(key) or Aggregates(*key) for key in dict.fromkeys(wanted)]
        places: dict[str, tuple[int, int]] = {}
        for index, one in enumerate(self.all):
            for at, name in enumerate(one.window.features()):
                places.setdefault(name, (index, at))
        self._names, self._places = [*places], np.array([*places.values()], np.int64)

    def state(self, prefix: str) -> State:
        if not self.all:
            return {}
        state: State = {f"{prefix}all": [[a.window.model_dump(), a.is_timed] for a in self.all]}
        for index, one in enumerate(self.all):
            state |= one.state(f"{prefix}{index}.")
        return state

    def load(self, state: State) -> None:
        listed = msgspec.convert(state.pop("all", []), list[tuple[Json, bool]])
        self.all = []
        self.keep((Window.model_validate(window), is_timed) for window, is_timed in listed)
        for index, one in enumerate(self.all):
            one.load(take(state, f"{index}."))
        require(not state, "windows")

    def read(self, batch: Batch, stamp: float) -> Batch:
        """The batch with each row's values as more features. Changes nothing."""
        return self.count(batch, stamp, _NONE_COUNTED)

    def count(self, batch: Batch, stamp: float, counted: Bools | None = None) -> Batch:
        """As `read`, but each row, or each that is `counted`, is then an earlier event."""
        if not self.all:
            return batch
        counted = np.ones(batch.size, np.bool_) if counted is None else counted
        values = np.empty((len(self.all), batch.size, _RATIO + 1))
        for one, own in zip(self.all, values, strict=True):
            one.run(batch, stamp, counted, own)
        room = len(batch.numbers.values) + batch.size * len(self._names)
        out = Sparse(np.zeros(batch.size + 1, np.int64), np.empty(room, np.int32), np.empty(room))
        _append(batch.numbers, len(batch.fields), values, self._places, out)
        end = out.starts[-1]
        numbers = Sparse(out.starts, out.columns[:end], out.values[:end])
        return replace(batch, fields=batch.fields + self._names, numbers=numbers)

    def forget(self, field: str, key: int) -> None:
        for one in self.all:
            if one.window.by == field:
                one.forget(key)
