"""The work done on each event: find its cluster, and add it to a micro-cluster.

A new micro-cluster opens each time the squared distances of events to their nearest have added up
to a price. This is Meyerson's online facility location (2001) with a running total for a coin.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, I64, Array, Bools, tight_kernel
from rillet.learners.cluster.sums import Sums
from rillet.learners.scaling import Scaling, scaled
from rillet.learners.slots import Rows

MAX_COORDINATE = 1e15
"""Keeps squared distances within single precision."""
ROUNDING = 1e-6
"""Squared distances below this share of the sparse slots' squares are rounding errors."""

# Positions in Progress.
SIZE, EVENTS, DUE = range(3)
BOOST, GROWTH, DEBT, PRICE, SURPRISE, ALLOWANCE, TOLERANCE = range(7)


class Progress(NamedTuple):
    counts: I64
    """SIZE: micro-clusters in use. EVENTS: learned so far. DUE: the count at the next solve."""
    levels: F64
    """BOOST multiplies an event's weight and rises by GROWTH, which is how older events fade.
    SURPRISE adds up the squared distances beyond ALLOWANCE; at TOLERANCE a solve is due."""


class Answers(NamedTuple):
    cluster: I64
    distance: F64
    baseline_distance: F64
    """To the mean of all events. NaN marks an event that the scaling does not fit yet."""


class Places(NamedTuple):
    """Scaled positions that stand still between solves."""

    coordinates: Array
    """A column for each position, so that the search runs in vector lanes."""
    sparse_squares: Array
    """Each position's squared distance from an event that holds nothing."""

    @staticmethod
    def of(points: F64, absent_is_zero: Bools, room: int, dtype: type) -> "Places":
        places = Places(np.zeros((points.shape[1], room), dtype), np.zeros(room, dtype))
        places.coordinates[:, : len(points)] = points.T
        places.sparse_squares[: len(points)] = np.square(points) @ absent_is_zero
        return places


@tight_kernel
def _coordinate(scaling: Scaling, slot: int, value: float) -> float:
    return min(max(scaled(scaling, slot, value), -MAX_COORDINATE), MAX_COORDINATE)


@tight_kernel
def _measure(
    places: Places, count: int, scaling: Scaling, rows: Rows, row: int, distances: Array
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


@tight_kernel
def _nearest(distances: Array, count: int) -> tuple[int, float]:
    nearest, lowest = 0, distances[0]
    for place in range(1, count):
        if distances[place] < lowest:
            nearest, lowest = place, distances[place]
    return nearest, max(np.float64(lowest), 0.0)


@tight_kernel
def _open(anchors: Places, micro: int, scaling: Scaling, rows: Rows, row: int) -> None:
    for at in range(rows.starts[row], rows.starts[row + 1]):
        slot = rows.slots[at]
        if slot < len(scaling.factors):
            value = _coordinate(scaling, slot, rows.values[at])
            anchors.coordinates[slot, micro] = value
            anchors.sparse_squares[micro] += value * value * scaling.absent_is_zero[slot]


@tight_kernel
def absorb(
    sums: Sums,
    anchors: Places,
    prototypes: Places,
    prototype_labels: I64,
    scaling: Scaling,
    origins: F64,
    unit: float,
    is_scaled: bool,
    progress: Progress,
    rows: Rows,
    first: int,
    answers: Answers,
    anchor_scratch: F32,
    prototype_scratch: F64,
) -> int:
    """Answers rows and learns those with weight, until a solve is due. Returns the next row."""
    counts, levels = progress
    clusters, distances, baseline_distances = answers
    for row in range(first, len(clusters)):
        distance = 0.0
        if len(prototype_labels):
            count = len(prototype_labels)
            _measure(prototypes, count + 1, scaling, rows, row, prototype_scratch)
            nearest, distance = _nearest(prototype_scratch, count)
            from_mean = max(prototype_scratch[count], 0.0)
            # An event that outweighs all before it is measured in a scale that it will overturn.
            if not is_scaled or from_mean <= counts[EVENTS]:
                baseline_distances[row] = unit * np.sqrt(from_mean)
            clusters[row] = prototype_labels[nearest]
        distances[row] = unit * np.sqrt(distance)
        if rows.weights[row] == 0:
            continue
        levels[BOOST] *= levels[GROWTH]
        weight = rows.weights[row] * levels[BOOST]
        _measure(anchors, counts[SIZE], scaling, rows, row, anchor_scratch)
        micro, gap = _nearest(anchor_scratch, counts[SIZE])
        is_apart = gap > ROUNDING * anchors.sparse_squares[micro]
        levels[DEBT] += weight * gap
        if counts[SIZE] == 0 or (is_apart and levels[DEBT] > levels[PRICE]):
            micro, levels[DEBT] = counts[SIZE], 0
            counts[SIZE] += 1
            sums.labels[micro] = clusters[row]
            _open(anchors, micro, scaling, rows, row)
        sums.weights[micro] += weight
        for at in range(rows.starts[row], rows.starts[row + 1]):
            slot = rows.slots[at]
            offset = rows.values[at] - origins[slot]
            sums.held[micro, slot] += weight
            sums.sums[micro, slot] += weight * offset
            sums.squares[slot] += weight * offset * offset
        counts[EVENTS] += 1
        levels[SURPRISE] = max(levels[SURPRISE] + weight * (distance - levels[ALLOWANCE]), 0.0)
        if counts[SIZE] == len(sums.weights) or (is_apart and levels[SURPRISE] > levels[TOLERANCE]):
            counts[DUE] = counts[EVENTS]
        if counts[EVENTS] == counts[DUE]:
            return row + 1
    return len(clusters)
