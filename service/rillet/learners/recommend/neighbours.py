"""For each item, the items that users touch around it: a bounded, set-associative table.

Entries hold hashes rather than rows, so reusing a row cannot redirect them.
"""

import math

import numpy as np

from rillet.kernels import as_int, inner_kernel
from rillet.learners.common.ids import NONE, Index, find
from rillet.learners.common.prefetch import prefetch
from rillet.learners.recommend.history import STRENGTH_UNIT, VISIT_GAP_S
from rillet.state.records import RecordArray, record

SETS = 14
WAYS = 8
"""An item can only be among the WAYS entries of the set that its hash picks."""
NEIGHBOURS = record(items=("<u8", WAYS), weights=("<f4", WAYS))

WINDOW = 8
"""An event is paired with so many of the user's others."""
REACH = 3 * WINDOW
"""Those are looked for among so many entries, since impressions lie between them."""
ADJACENT = 0.4 ** np.arange(WINDOW)
NEARBY = 0.85 ** np.arange(WINDOW)
"""The two parts of a pair's weight, by the number of items between them."""
BACKWARD_SHARE = 0.3
"""What "b followed a" says for a following b."""
OTHER_VISIT_SHARE = 0.3
FIRST_AGEING = 0.06
LEAST_AGEING = 0.004
"""What a full set loses to each newcomer, so that old neighbours give way."""
SETTLING_INTEREST = 200.0
"""Ageing has halved by this much interest: a popular item meets newcomers far more often."""
EVENTS_PER_WEIGHT = 0.15
SHRINKAGE = 2.0
"""Keeps an item that has been touched once from speaking as surely as one touched often."""


@inner_kernel
def _set_of(item: np.uint64) -> int:
    # The low bits already choose the item's place in hash tables.
    return int(as_int(item >> np.uint64(32)) % SETS)


@inner_kernel(inline="llvm")
def weight_between(neighbours: RecordArray, row: int, item: np.uint64) -> float:
    entries = neighbours[row, _set_of(item)]
    for way in range(WAYS):
        if entries.items[way] == item:
            return float(entries.weights[way])
    return 0.0


@inner_kernel
def reach(neighbours: RecordArray, row: int) -> float:
    """What the item's weights are divided by, so that a popular item says less with each."""
    total = 0.0
    for at in range(neighbours.shape[1]):
        in_set = np.float32(0)
        for way in range(WAYS):
            in_set += neighbours[row, at].weights[way]
        total += float(in_set)
    return math.sqrt(EVENTS_PER_WEIGHT * total + SHRINKAGE)


@inner_kernel(inline="llvm")
def _strengthen(entries: RecordArray, item: np.uint64, weight: float, interest: float) -> None:
    items, weights = entries.items, entries.weights
    weakest, least = 0, weights[0]
    for way in range(WAYS):
        if items[way] == item:
            weights[way] += weight
            return
        is_weaker = weights[way] < least
        weakest, least = (way if is_weaker else weakest), min(least, weights[way])
    if least > 0:
        ageing = max(FIRST_AGEING / (1 + interest / SETTLING_INTEREST), LEAST_AGEING)
        kept = np.float32(1 - ageing * min(weight, 1))
        for way in range(WAYS):
            weights[way] *= kept
    if least < weight:
        items[weakest], weights[weakest] = item, weight


@inner_kernel(inline="llvm")
def fetch_pairs(
    neighbours: RecordArray,
    items: RecordArray,
    item_ids: Index,
    item: np.uint64,
    others: RecordArray,
) -> None:
    """Starts loading what `link` will change in pairing the item with these entries."""
    row = find(item_ids, item)
    for at in range(len(others)):
        other_row = find(item_ids, others[at].item)
        prefetch(items, other_row)
        prefetch(neighbours[other_row], _set_of(item))
        prefetch(neighbours[row], _set_of(others[at].item))


@inner_kernel
def link(
    neighbours: RecordArray,
    items: RecordArray,
    item_ids: Index,
    row: int,
    history: RecordArray,
    position: int,
    gain: float,
) -> None:
    """Pairs the item in `row`, which stands at `position` in a history, with those around it."""
    own = history[position]
    for step in 1, -1:
        at, between = position + step, 0
        while 0 <= at < len(history) and between < WINDOW and abs(at - position) <= REACH:
            other = history[at]
            at += step
            other_row = find(item_ids, other.item) if other.strength else NONE
            if other_row == NONE:
                continue
            weight = math.sqrt(gain * other.strength * STRENGTH_UNIT)
            if abs(as_int(own.time) - as_int(other.time)) > VISIT_GAP_S:
                weight *= OTHER_VISIT_SHARE
            adjacent, nearby = ADJACENT[between], NEARBY[between]
            between += 1
            forward, backward = nearby + adjacent, nearby + BACKWARD_SHARE * adjacent
            if step < 0:
                forward, backward = backward, forward
            to_own, to_other = _set_of(own.item), _set_of(other.item)
            theirs, its = items[other_row].interest, items[row].interest
            _strengthen(neighbours[other_row, to_own], own.item, weight * forward, theirs)
            _strengthen(neighbours[row, to_other], other.item, weight * backward, its)


@inner_kernel
def reset_neighbours(neighbours: RecordArray, row: int) -> None:
    for at in range(neighbours.shape[1]):
        for way in range(WAYS):
            neighbours[row, at].items[way] = 0
            neighbours[row, at].weights[way] = 0
