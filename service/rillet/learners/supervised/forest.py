"""Trees that grow as events come, and whose leaves are trained together on one loss.

As in gradient boosting (Chen and Guestrin, 2016), a split is judged by sums of the loss's first
and second derivatives. As in extremely randomised trees (Geurts and others, 2006), a leaf tries
only some splits, at random values, so no number needs a scale. A leaf's value has a variance, and
is updated by assumed density filtering (Opper, 1998).
"""

from typing import NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, I32, as_int, inner_kernel
from rillet.learners.common.running import NOISE
from rillet.learners.supervised.encoding import Examples, row_entries
from rillet.learners.supervised.layer import with_class
from rillet.state.arrays import grown
from rillet.state.records import RecordArray, record, uniform_record
from rillet.state.stateful import Records, Stateful, Stored, require, within

TREES, MAX_DEPTH, MAX_LEAVES = 32, 9, 128
CATEGORIES = 2048
"""Categories and words share so many of a row's places, which its numbers follow."""
CANDIDATES, _ADDED_PER_EVENT, _TRY_EVERY = 32, 4, 8
_LEAST_GAIN = 3.0
_FIRST_VARIANCE, _SPLIT_VARIANCE = 2.0 / TREES, 0.5 / TREES
_FIRST_STEP = 0.05
"""Of the Newton step that a split's own sums ask for, since many trees find the same split."""
_OWN_SHARE = 0.6
"""How far a leaf takes each event as evidence about itself alone, and so settles sooner."""
_CLASSES_AT_FULL_SIZE, _EVENTS_PER_LEAF = 32, 64
"""Bounds on the leaves, whose candidates are most of a young model's memory."""
_ABSENT = np.float32(-np.inf)

_NODE = record(threshold=np.float32, place=np.uint16, child=np.uint16)
"""Small, so that all trees stay in the cache."""
_END_FIELDS = "leaf depth"
_LEAF_FIELDS = "variance events candidates"
_TRIAL_FIELDS = "threshold gradient curvature gradient_above curvature_above"


class Trees(NamedTuple):
    """By tree. A node's children are `child` and the next; a leaf's node is its own child."""

    nodes: RecordArray
    ends: RecordArray
    """For each node that is a leaf."""
    sizes: I32
    """Leaves in use."""
    leaves: RecordArray
    values: F32
    lagged: F32
    """The values as they were when the lagged experts last changed."""
    averaged: F32
    """Of what `lagged` has been."""
    places: I32
    trials: RecordArray
    """For each leaf, the candidate splits on `places`, with sums since each was taken up."""


class Route(NamedTuple):
    """Where one row went."""

    row: F32
    """By place; between rows, all absent."""
    nodes: I32
    leaves: I32
    gains: F32

    @staticmethod
    def room_for(columns: int) -> "Route":
        nodes, leaves = np.zeros((2, TREES), np.int32)
        row = np.full(CATEGORIES + columns, _ABSENT)
        return Route(row, nodes, leaves, np.zeros(CANDIDATES, np.float32))


@inner_kernel(inline="llvm")
def _place(rows: Examples, row: int, entry: int) -> int:
    """Of one of the row's numbers and then tokens."""
    at = rows.numbers.starts[row] + entry
    past = at - rows.numbers.starts[row + 1]
    if past < 0:
        return CATEGORIES + as_int(rows.numbers.columns[at])
    return as_int(rows.lookups.keys[rows.tokens.starts[row] + past] % np.uint64(CATEGORIES))


@inner_kernel(inline="llvm")
def spread_row(rows: Examples, row: int, is_present: bool, values: F32) -> None:
    """Puts the row's values in their places, or takes them away again."""
    numbers = rows.numbers
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        place = CATEGORIES + as_int(numbers.columns[at])
        if place < len(values):
            # The margin keeps rounding errors around a single-precision boundary on one side.
            values[place] = numbers.values[at] * (1 + NOISE) if is_present else _ABSENT
    for key in rows.lookups.keys[rows.tokens.starts[row] : rows.tokens.starts[row + 1]]:
        values[key % np.uint64(CATEGORIES)] = 1 if is_present else _ABSENT


@inner_kernel(inline="llvm")
def descend_trees(trees: Trees, route: Route) -> None:
    """All trees take each step together and without branches, so that their loads overlap."""
    nodes, row, at = trees.nodes, route.row, route.nodes
    for tree in range(TREES):
        at[tree] = 0
    for _ in range(MAX_DEPTH):
        for tree in range(TREES):
            node = nodes[np.uint64(tree), np.uint32(at[tree])]
            at[tree] = node.child + (row[node.place] > node.threshold)
    for tree in range(TREES):
        route.leaves[tree] = trees.ends[np.uint64(tree), np.uint32(at[tree])].leaf


@inner_kernel(inline="llvm")
def add_leaves(values: F32, leaves: I32, scores: F32) -> None:
    if len(scores) == 1:
        total = scores[0]
        for tree in range(len(values)):
            total += values[tree, np.uint32(leaves[tree]), 0]
        scores[0] = total
        return
    for tree in range(len(values)):
        own = values[tree, leaves[tree]]
        for output in range(len(scores)):
            scores[output] += own[output]


@inner_kernel(inline="llvm")
def leaf_variance(trees: Trees, leaves: I32) -> float:
    total = np.float32(0)
    for tree in range(len(trees.leaves)):
        total += trees.leaves[tree, np.uint32(leaves[tree])].variance
    return float(total)


@inner_kernel(inline="llvm")
def train_leaves(trees: Trees, leaves: I32, steps: F32, curvature: float, damping: float) -> None:
    """`steps` is the damped gradient."""
    evidence = np.float32(curvature * (_OWN_SHARE + (1 - _OWN_SHARE) * damping))
    for tree in range(len(trees.leaves)):
        at = np.uint32(leaves[tree])
        leaf = trees.leaves[tree, at]
        if len(steps) == 1:
            trees.values[tree, at, 0] -= leaf.variance * steps[0]
        else:
            own = trees.values[tree, at]
            for output in range(len(steps)):
                own[output] -= leaf.variance * steps[output]
        leaf.variance /= np.float32(1) + leaf.variance * evidence


@inner_kernel
def _take_up(
    trees: Trees, tree: int, at: int, rows: Examples, row: int, values: F32, bits: np.uint64
) -> None:
    """Adds candidates at some of the row's own values."""
    leaf, trial = trees.leaves[tree, at], trees.trials[tree, at]
    entries = row_entries(rows, row)
    for _ in range(min(_ADDED_PER_EVENT, CANDIDATES - int(leaf.candidates)) if entries else 0):
        bits = mix(bits + np.uint64(1))
        place, new = _place(rows, row, as_int(bits % np.uint64(entries))), int(leaf.candidates)
        trees.places[tree, at, new] = place
        trial.threshold[new] = values[place] if place >= CATEGORIES else 0
        trial.gradient[new] = trial.curvature[new] = 0
        trial.gradient_above[new] = trial.curvature_above[new] = 0
        leaf.candidates += 1


@inner_kernel(inline="llvm")
def _newton_steps(trial: RecordArray, at: int, penalty: float) -> tuple[float, float, float]:
    """For the events below a candidate, those above it, and all."""
    gradient, curvature = trial.gradient[at], trial.curvature[at] + np.float32(penalty)
    gradient_above, curvature_above = trial.gradient_above[at], trial.curvature_above[at]
    below = (gradient - gradient_above) / max(curvature - curvature_above, np.float32(penalty))
    return below, gradient_above / (curvature_above + np.float32(penalty)), gradient / curvature


@inner_kernel
def _fill_gains(trial: RecordArray, count: int, penalty: float, gains: F32) -> int:
    """Returns the best candidate."""
    best = 0
    for at in range(count):
        below, above, whole = _newton_steps(trial, at, penalty)
        gains[at] = trial.gradient[at] * (below - whole) + trial.gradient_above[at] * (
            above - below
        )
    for at in range(count):
        best = at if gains[at] > gains[best] else best
    return best


@inner_kernel
def _drop_weak(places: I32, trial: RecordArray, gains: F32) -> int:
    """Keeps the candidates whose gain is above the mean, and returns their count."""
    mean, kept = gains.sum() / len(gains), 0
    for at in range(len(gains)):
        if gains[at] > mean:
            places[kept], trial.threshold[kept] = places[at], trial.threshold[at]
            trial.gradient[kept], trial.curvature[kept] = trial.gradient[at], trial.curvature[at]
            trial.gradient_above[kept] = trial.gradient_above[at]
            trial.curvature_above[kept] = trial.curvature_above[at]
            kept += 1
    return kept


@inner_kernel
def _split(
    trees: Trees, tree: int, parent: int, best: int, output: int, step: float, penalty: float
) -> None:
    node, end, added = trees.nodes[tree, parent], trees.ends[tree, parent], trees.sizes[tree]
    trial, leaf = trees.trials[tree, end.leaf], trees.leaves[tree, end.leaf]
    node.place, node.child = trees.places[tree, end.leaf, best], 2 * added - 1
    node.threshold = trial.threshold[best]
    trees.sizes[tree] += 1
    leaf.variance = min(leaf.variance + _SPLIT_VARIANCE, _FIRST_VARIANCE)
    leaf.events = leaf.candidates = 0
    trees.leaves[tree, added] = leaf
    for values in trees.values, trees.lagged, trees.averaged:
        for score in range(values.shape[2]):
            values[tree, added, score] = values[tree, end.leaf, score]
    below, above, whole = _newton_steps(trial, best, penalty)
    for side in range(2):
        at = as_int(node.child) + side
        child, own = trees.nodes[tree, at], trees.ends[tree, at]
        child.threshold, child.place, child.child = np.inf, 0, at
        own.leaf, own.depth = added if side else end.leaf, end.depth + 1
        trees.values[tree, own.leaf, output] -= step * ((above if side else below) - whole)


@inner_kernel
def grow_trees(
    trees: Trees,
    route: Route,
    rows: Examples,
    row: int,
    gradients: F32,
    curvatures: F32,
    penalty: float,
    unit: float,
    bits: np.uint64,
) -> None:
    """Each tree chooses its splits for one of the scores. `unit` turns a step into a value."""
    for tree in range(len(trees.nodes)):
        parent, at, output = (
            as_int(route.nodes[tree]),
            as_int(route.leaves[tree]),
            tree % len(gradients),
        )
        is_full = trees.sizes[tree] == trees.leaves.shape[1]
        if is_full or trees.ends[tree, parent].depth == MAX_DEPTH:
            continue
        leaf, trial, places = trees.leaves[tree, at], trees.trials[tree, at], trees.places[tree, at]
        gradient, curvature = gradients[output], curvatures[output]
        for one in range(CANDIDATES):
            route.gains[one] = route.row[np.uint32(places[one])] > trial.threshold[one]
        for one in range(CANDIDATES):
            trial.gradient[one] += gradient
            trial.curvature[one] += curvature
            trial.gradient_above[one] += gradient * route.gains[one]
            trial.curvature_above[one] += curvature * route.gains[one]
        if leaf.candidates < CANDIDATES:
            _take_up(trees, tree, at, rows, row, route.row, mix(bits + np.uint64(tree)))
        leaf.events += 1
        tries, since = divmod(int(leaf.events), _TRY_EVERY)
        if since or not leaf.candidates:
            continue
        best = _fill_gains(trial, int(leaf.candidates), penalty, route.gains)
        if route.gains[best] > _LEAST_GAIN:
            step = _FIRST_STEP * len(gradients) ** 0.5 * unit
            _split(trees, tree, parent, best, output, step, penalty)
        elif leaf.candidates == CANDIDATES and not tries & (tries - 1):
            leaf.candidates = _drop_weak(places, trial, route.gains)


class Forest(Stateful):
    """It has no trees until it is planted."""

    stored = Stored(
        {
            "trees.nodes": Records("trees nodes", "threshold place child"),
            "trees.ends": Records("trees nodes", _END_FIELDS),
            "trees.sizes": "trees",
            "trees.leaves": Records("trees leaves", _LEAF_FIELDS),
            "trees.{values,lagged,averaged}": "trees leaves scores",
            "trees.places": "trees leaves",
            "trees.trials": Records("trees leaves", _TRIAL_FIELDS),
        }
    )

    def __init__(self) -> None:
        self.trees = self._planted(0, 1)

    @staticmethod
    def _planted(count: int, width: int) -> Trees:
        leaves = np.zeros((count, 1), uniform_record(np.float32, _LEAF_FIELDS))
        leaves["variance"] = _FIRST_VARIANCE
        values = np.zeros((count, 1, width), np.float32)
        return Trees(
            np.full((count, 2), np.array((np.inf, 0, 0), _NODE)),
            np.zeros((count, 2), uniform_record(np.int32, _END_FIELDS)),
            np.ones(count, np.int32),
            leaves,
            values,
            values.copy(),
            values.copy(),
            np.zeros((count, 1, CANDIDATES), np.int32),
            np.zeros((count, 1), uniform_record((np.float32, CANDIDATES), _TRIAL_FIELDS)),
        )

    def check(self, columns: int) -> None:
        nodes, ends, sizes, leaves, *_, places, _ = self.trees
        room = leaves.shape[1]
        is_sized = len(nodes) in (0, TREES) and nodes.shape[1] == 2 * room
        is_linked = within(nodes["child"] + (nodes["threshold"] < np.inf), 0, 2 * room)
        is_linked &= within(ends["leaf"], 0, room) and within(sizes, 1, room + 1)
        is_placed = all(
            within(array, 0, CATEGORIES + columns) for array in (nodes["place"], places)
        )
        is_counted = within(leaves["candidates"], 0, CANDIDATES + 1)
        require(is_sized and is_linked and is_placed and is_counted, "trees")

    @property
    def width(self) -> int:
        return int(self.trees.values.shape[2])

    def plant(self) -> None:
        self.trees = self._planted(TREES, self.width)

    def add_class(self) -> None:
        trees, room, width = self.trees.values.shape
        values, lagged, averaged = (
            with_class(array.reshape(-1, width)).reshape(trees, room, max(width + 1, 3))
            for array in (self.trees.values, self.trees.lagged, self.trees.averaged)
        )
        self.trees = self.trees._replace(values=values, lagged=lagged, averaged=averaged)

    def follow(self, rate: float) -> None:
        self.trees.lagged[:] = self.trees.values
        self.trees.averaged[:] += np.float32(rate) * (self.trees.values - self.trees.averaged)

    def fade(self, kept: float) -> None:
        """Keeps this share of the evidence about each leaf."""
        variances = self.trees.leaves["variance"]
        variances[:] = np.minimum(variances / kept, _FIRST_VARIANCE)

    def make_room(self, events: float) -> None:
        old, room = self.trees, self.trees.leaves.shape[1]
        most = MAX_LEAVES * _CLASSES_AT_FULL_SIZE // max(self.width, _CLASSES_AT_FULL_SIZE)
        most = min(most, max(int(events) // _EVENTS_PER_LEAF, 2))
        if len(old.sizes) and 4 * old.sizes.max() >= 3 * room and 2 * room <= most:
            nodes, ends, sizes, *by_leaf = old
            by_node = grown(nodes, 0, 4 * room), grown(ends, 0, 4 * room)
            self.trees = Trees._make([*by_node, sizes, *(grown(a, 0, 2 * room) for a in by_leaf)])
