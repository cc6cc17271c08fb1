"""The work done on each event: find its cluster, and add it to a micro-cluster.

A new micro-cluster opens each time the squared distances of events to their nearest have added up
to a price. This is Meyerson's online facility location (2001) with a running total for a coin.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, I64, Array, Bools, inner_kernel, kernel
from rillet.learners.cluster.skew import count_magnitude, log_scaled
from rillet.learners.cluster.sums import Sums
from rillet.learners.common.scaling import Scaling, scaled
from rillet.learners.common.vectors import Rows
from rillet.state.records import RecordArray, uniform_record

MAX_COORDINATE = 1e15
"""Keeps squared distances within single precision."""
ROUNDING = 1e-6
"""Squared distances below this share of the sparse slots' squares are rounding errors."""

OUTLIER_SURPRISE = 3.0
"""The most that an outlier's distance counts for, as a multiple of the allowance."""

COUNTS_FIELDS = "used events due"
COUNTS = uniform_record(np.int64, COUNTS_FIELDS)
"""Micro-clusters in use, events learned, and the count of events at the next solve."""
LEVELS_FIELDS = "boost growth debt price surprise allowance tolerance"
LEVELS = uniform_record(np.float64, LEVELS_FIELDS)
"""`boost` multiplies an event's weight and rises by `growth`, which is how older events fade.
`debt` adds up squared distances from micro-clusters; at `price` another opens. `surprise` adds up
those from clusters, beyond `allowance`; at `tolerance` a solve is due."""


class Assignments(NamedTuple):
    cluster: I64
    distance: F64
    baseline_distance: F64
    """To the mean of all events. NaN marks an event that the scaling does not fit yet."""


class LogScales(NamedTuple):
    knees: F64
    magnitudes: I64
    """Empty for a model that uses no log scale."""
    values: F64
    """The rows' values as they were sent. Their own are rewritten as each row is reached."""
    bits: I64
    """A view of those."""


class Positions(NamedTuple):
    """Scaled positions that stand still between solves."""

    coordinates: Array
    """A column for each position, so that the search runs in vector lanes."""
    sparse_squares: Array
    """Each position's squared distance from an event that holds nothing."""

    @staticmethod
    def of(points: F64, absent_is_zero: Bools, room: int, dtype: type) -> "Positions":
        places = Positions(np.zeros((points.shape[1], room), dtype), np.zeros(room, dtype))
        places.coordinates[:, : len(points)] = points.T
        places.sparse_squares[: len(points)] = np.square(points) @ absent_is_zero
        return places


@kernel
def _coordinate(scaling: Scaling, slot: int, value: float) -> float:
    return min(max(scaled(scaling, slot, value), -MAX_COORDINATE), MAX_COORDINATE)


@kernel
def _measure(
    places: Positions, count: int, scaling: Scaling, rows: Rows, row: int, distances: Array
) -> None:
    """Squared distances to the first positions. Unknown numbers do not count."""
    for place in range(count):
        distances[place] = places.sparse_squares[place]
    for at in range(rows.starts[row], rows.starts[row + 1]):
        slot = rows.slots[at]
        if slot >= len(scaling.factors):
            continue
        value = distances.dtype.type(_coordinate(scaling, slot, rows.values[at]))
        coordinates = places.coordinates[slot]
        if scaling.absent_is_zero[slot]:
            for place in range(count):
                distances[place] += value * (value - coordinates[place] - coordinates[place])
        else:
            for place in range(count):
                gap = value - coordinates[place]
                distances[place] += gap * gap


@kernel
def _nearest(distances: Array, count: int) -> tuple[int, float]:
    nearest, lowest = 0, distances[0]
    for place in range(1, count):
        if distances[place] < lowest:
            nearest, lowest = place, distances[place]
    return nearest, max(np.float64(lowest), 0.0)


@kernel
def _open(anchors: Positions, micro: int, scaling: Scaling, rows: Rows, row: int) -> None:
    for at in range(rows.starts[row], rows.starts[row + 1]):
        slot = rows.slots[at]
        if slot < len(scaling.factors):
            value = _coordinate(scaling, slot, rows.values[at])
            anchors.coordinates[slot, micro] = value
            anchors.sparse_squares[micro] += value * value * scaling.absent_is_zero[slot]


@inner_kernel
def _micro_cluster(
    anchors: Positions,
    scaling: Scaling,
    rows: Rows,
    row: int,
    weight: float,
    counts: RecordArray,
    levels: RecordArray,
    scratch: F32,
) -> tuple[int, bool]:
    """The nearest, or a new one at `counts.used`; and whether the event is apart from all."""
    _measure(anchors, counts.used, scaling, rows, row, scratch)
    micro, gap = _nearest(scratch, counts.used)
    is_apart = gap > ROUNDING * anchors.sparse_squares[micro]
    levels.debt += weight * gap
    if counts.used == 0 or (is_apart and levels.debt > levels.price):
        micro, levels.debt = counts.used, 0
        _open(anchors, micro, scaling, rows, row)
    return micro, is_apart


@inner_kernel(inline="llvm")
def _rescale(logs: LogScales, origins: F64, rows: Rows, row: int) -> None:
    for at in range(rows.starts[row], rows.starts[row + 1]):
        slot = rows.slots[at]
        if rows.weights[row]:
            count_magnitude(logs.magnitudes, slot, logs.bits[at])
        if logs.knees[slot]:
            rows.values[at] = log_scaled(logs.values[at], logs.knees[slot], origins[slot])


@inner_kernel(inline="llvm")
def _add(
    sums: Sums, micro: int, origins: F64, rows: Rows, plain: F64, row: int, weight: float
) -> None:
    sums.weights[micro] += weight
    for at in range(rows.starts[row], rows.starts[row + 1]):
        slot = rows.slots[at]
        offset = rows.values[at] - origins[slot]
        sums.held[micro, slot] += weight
        sums.sums[micro, slot] += weight * offset
        sums.plain[micro, slot] += weight * (plain[at] - origins[slot])
        sums.squares[slot] += weight * offset * offset


@kernel
def absorb(
    sums: Sums,
    anchors: Positions,
    prototypes: Positions,
    prototype_labels: I64,
    scaling: Scaling,
    origins: F64,
    unit: float,
    is_scaled: bool,
    all_counts: RecordArray,
    all_levels: RecordArray,
    logs: LogScales,
    rows: Rows,
    first: int,
    answers: Assignments,
    anchor_scratch: F32,
    scratch: F64,
) -> int:
    """Assigns rows and learns those with weight, until a solve is due. Returns the next row."""
    counts, levels, count = all_counts[0], all_levels[0], len(prototype_labels)
    for row in range(first, len(answers.cluster)):
        if len(logs.magnitudes):
            _rescale(logs, origins, rows, row)
        distance = 0.0
        if count:
            _measure(prototypes, count + 1, scaling, rows, row, scratch)
            nearest, distance = _nearest(scratch, count)
            answers.cluster[row], from_mean = prototype_labels[nearest], max(scratch[count], 0.0)
            # An event that outweighs all before it is measured in a scale that it will overturn.
            if not is_scaled or from_mean <= counts.events:
                answers.baseline_distance[row] = unit * np.sqrt(from_mean)
        answers.distance[row] = unit * np.sqrt(distance)
        if rows.weights[row] == 0:
            continue
        levels.boost *= levels.growth
        weight = rows.weights[row] * levels.boost
        micro, is_apart = _micro_cluster(
            anchors, scaling, rows, row, weight, counts, levels, anchor_scratch
        )
        if micro == counts.used:
            sums.labels[micro] = answers.cluster[row]
            counts.used += 1
        elif sums.labels[micro] < 0:
            distance = min(distance, OUTLIER_SURPRISE * levels.allowance)
        _add(sums, micro, origins, rows, logs.values, row, weight)
        counts.events += 1
        levels.surprise = max(levels.surprise + weight * (distance - levels.allowance), 0.0)
        if counts.used == len(sums.weights) or (is_apart and levels.surprise > levels.tolerance):
            counts.due = counts.events
        if counts.events == counts.due:
            return row + 1
    return len(answers.cluster)
