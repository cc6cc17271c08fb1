"""Clusterers that keep a bounded set of micro-clusters, and now and then partition those."""

from abc import abstractmethod
from typing import ClassVar, TypeVar

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, I64
from rillet.learners.base import Json, Outputs
from rillet.learners.cluster import stream
from rillet.learners.cluster.base import NOT_READY, Clusterer
from rillet.learners.cluster.spec import ClustererSpec
from rillet.learners.cluster.stream import DUE, EVENTS, SIZE, Answers, Places, Progress, absorb
from rillet.learners.cluster.sums import Sums, cost_within, group_means, pooled
from rillet.learners.cluster.ward import ward_groups
from rillet.learners.partition import lasting_numbers
from rillet.learners.roots import narrowed
from rillet.learners.scaling import MIN_VARIANCE, Moments, Scaling, fit_scaling
from rillet.learners.schedule import solves_are_slow
from rillet.learners.slots import MAX_SLOTS, Rows, Slots
from rillet.learners.state import grown, roomy

MicroSpec = TypeVar("MicroSpec", bound=ClustererSpec)

MAX_CELLS = 1 << 22
"""Micro-clusters times slots; a cell takes 20 bytes."""
CROWDED, THINNED = 7 / 8, 3 / 4
"""A solve that finds this share of the micro-clusters in use merges them down to that."""
OPENING_PRICE = 0.5
"""As a share of the sum of squares within an average micro-cluster."""
FADED = 1e-12
"""Micro-clusters with under this share of the weight are dropped."""
ORDINARY_DISTANCE = 1.1
"""Squared, as a multiple of the mean from an event to its prototype."""
TOLERATED_SHARE = 0.008
TOLERATED_EVENTS = 6
"""Surprise brings a solve forward at the ordinary distance of this share of all events, plus so
many more."""
USUAL_GROWTH = 1 / 8
"""The share by which the stream grows between solves."""
SOLVES_PER_HALF_LIFE = 4
MAX_SOLVE_GAP = 32_768
FIXED_SOLVE_S, CELL_S = 0.001, 2e-8
"""Roughly what a solve takes besides its partition: in any case, and for each cell."""


class MicroClusterer(Clusterer[MicroSpec]):
    """An event's cluster is that of the nearest prototype, which subclasses choose."""

    sample_rows = 40
    min_capacity: ClassVar[int]
    capacity_per_cluster: ClassVar[int]
    min_fading_gap: ClassVar[int]
    """However short the half-life, it alone sets off no more than one solve in so many events."""

    def __init__(self, spec: MicroSpec) -> None:
        super().__init__(spec)
        capacity = max(self.min_capacity, self.capacity_per_cluster * spec.k)
        self.slots = Slots(min(MAX_SLOTS, MAX_CELLS // capacity))
        table, labels = np.zeros((capacity, 0)), np.zeros(capacity, np.int64)
        self.micro = Sums(np.zeros(capacity), table, table, labels, np.zeros(0))
        self.solved_size = 0
        """Micro-clusters at the last solve. Later ones have no say in the clusters' numbers."""
        self.scaling = Scaling.empty()
        self.unit = 1.0
        """Positions are in this unit, the stream's spread, so that single precision holds them."""
        nowhere = np.zeros((0, 0)), self.scaling.absent_is_zero
        self.anchors = Places.of(*nowhere, capacity, np.float32)
        self.prototypes = Places.of(*nowhere, 0, np.float64)
        """Followed by the mean of all events."""
        self.prototype_labels = np.zeros(0, np.int64)
        self.progress = Progress(np.array([0, 0, 1]), np.zeros(stream.TOLERANCE + 1))
        self.progress.levels[stream.BOOST] = 1
        self.progress.levels[stream.GROWTH] = 2 ** (1 / (spec.half_life or np.inf))

    @abstractmethod
    def _partition(self, points: F64, sums: Sums, random: np.random.Generator) -> I64:
        """A label below k for each micro-cluster."""

    @abstractmethod
    def _partition_s(self, size: int, width: int) -> float:
        """Roughly how long it takes to partition so many points of so many dimensions."""

    def _ordinary_distance(self, points: F64, prototypes: Sums) -> float:
        """Squared. An event beyond it from every prototype is a sign of a new or moved cluster."""
        return ORDINARY_DISTANCE * self._cost(prototypes) / float(prototypes.weights.sum())

    def _solve_growth(self, events: int) -> float:
        return USUAL_GROWTH

    def _prototypes(self, sums: Sums) -> Sums:
        return sums

    def is_slow(self, rows: int) -> bool:
        """Any event can bring a solve forward, so the next one counts as due."""
        events, width = int(self.progress.counts[EVENTS]), self.slots.table.size
        size = min(int(self.progress.counts[SIZE]) + rows, len(self.micro.weights))
        solve_s = FIXED_SOLVE_S + CELL_S * size * width + self._partition_s(size, min(size, width))
        return solves_are_slow(events + rows, events + 1, self._solve_growth(events), solve_s)

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        rows = self.slots.learn(batch)
        self._make_room()
        return self._absorb(rows, batch.fields)

    def merge(self, other: Sums, events: int, fields: list[str]) -> None:
        """Takes in the micro-clusters of so many other events, given in this model's slots."""
        self._make_room()
        self.micro.labels[self.solved_size :] = NOT_READY
        own = self._in_use(len(other.squares))
        by_cluster = map(np.concatenate, zip(own[:-1], other[:-1], strict=True))
        sums = self._compacted(Sums._make([*by_cluster, own.squares + other.squares]), fields)
        self._store(sums)
        self.solved_size = len(sums.weights)
        self.progress.counts[EVENTS] += events
        self._solve(fields, len(other.squares))

    def _make_room(self) -> None:
        if self.slots.table.size > len(self.micro.squares):
            weights, held, sums, labels, squares = self.micro
            width = roomy(self.slots.table.size)
            held, sums = grown(held, 0, width), grown(sums, 0, width)
            self.micro = Sums(weights, held, sums, labels, grown(squares, width))

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._absorb(self.slots.translate(batch), batch.fields)

    def warm(self, batch: Batch) -> None:
        ward_groups(np.eye(2), np.ones(2), 1)

    def _absorb(self, rows: Rows, fields: list[str]) -> Outputs:
        size, capacity = len(rows.weights), len(self.micro.weights)
        answers = Answers(np.full(size, NOT_READY), np.empty(size), np.full(size, np.nan))
        scratch = np.zeros(capacity, np.float32), np.empty(capacity)
        row = 0
        while row < size:
            model = self.micro, self.anchors, self.prototypes, self.prototype_labels
            frame = self.scaling, self.slots.by_slot.origins, self.unit, self.spec.scale
            row = absorb(*model, *frame, self.progress, rows, row, answers, *scratch)
            if self.progress.counts[EVENTS] == self.progress.counts[DUE]:
                self._solve(fields, int(rows.widths[row - 1]))
        return answers._asdict()

    def _in_use(self, width: int) -> Sums:
        """A copy of the micro-clusters, in which the latest event has its own weight."""
        weights, held, sums, labels, squares = self.micro
        fade = 1 / self.progress.levels[stream.BOOST]
        kept = weights > FADED * weights.sum()
        by_row = weights[kept], held[kept, :width], sums[kept, :width]
        for array in by_row:
            array *= fade
        return Sums(*by_row, labels[kept], squares[:width] * fade)

    def _points(self, sums: Sums) -> F64:
        points = group_means(sums, self.slots.by_slot.origins, self.scaling)
        points -= self.scaling.shifts
        points *= self.scaling.factors
        return points.clip(-stream.MAX_COORDINATE, stream.MAX_COORDINATE, out=points)

    def _cost(self, sums: Sums) -> float:
        return cost_within(sums, self.slots.by_slot.origins, self.scaling)

    def _compacted(self, sums: Sums, fields: list[str]) -> Sums:
        """Fits the scaling to these micro-clusters, and thins them if they are crowded."""
        capacity = len(self.micro.weights)
        self._rescale(fields, sums.moments())
        if len(sums.weights) > CROWDED * capacity:
            count = int(THINNED * capacity)
            sums = pooled(sums, ward_groups(self._points(sums), sums.weights, count), count)
        return sums

    def _store(self, sums: Sums) -> None:
        for stored, solved in zip(self.micro, sums, strict=True):
            stored[len(solved) :] = 0
            stored[tuple(map(slice, solved.shape))] = solved

    def _solve(self, fields: list[str], width: int) -> None:
        self.micro.labels[self.solved_size :] = NOT_READY
        sums, capacity = self._compacted(self._in_use(width), fields), len(self.micro.weights)
        points, events = self._points(sums), int(self.progress.counts[EVENTS])
        random = np.random.default_rng([self.spec.seed, events])
        narrow_points = narrowed(points)
        labels = self._partition(narrow_points, sums, random)
        sums.labels[:] = lasting_numbers(labels, sums.labels, sums.weights, self.spec.k)[labels]

        self._store(sums)
        prototypes, absent_is_zero = self._prototypes(sums), self.scaling.absent_is_zero
        self.anchors = Places.of(points, absent_is_zero, capacity, np.float32)
        self.prototype_labels = prototypes.labels
        everything = pooled(prototypes, np.zeros_like(prototypes.labels), 1)
        positions = np.concatenate([self._points(prototypes), self._points(everything)])
        self.prototypes = Places.of(positions, absent_is_zero, len(positions), np.float64)
        self._plan(sums, self._ordinary_distance(narrow_points, prototypes))

    def _plan(self, sums: Sums, ordinary_distance: float) -> None:
        """Sets what opens a micro-cluster, and what sets off the next solve."""
        events, half_life = int(self.progress.counts[EVENTS]), self.spec.half_life or np.inf
        fading_gap = max(half_life / SOLVES_PER_HALF_LIFE, self.min_fading_gap)
        gap = int(min(self._solve_growth(events) * events, fading_gap, MAX_SOLVE_GAP))
        self.solved_size = len(sums.weights)
        self.progress.counts[[SIZE, DUE]] = self.solved_size, events + max(gap, 1)
        levels = self.progress.levels
        levels[[stream.BOOST, stream.DEBT, stream.SURPRISE]] = 1, 0, 0
        levels[stream.PRICE] = OPENING_PRICE * self._cost(sums) / len(self.micro.weights)
        levels[stream.ALLOWANCE] = ordinary_distance
        tolerated = TOLERATED_SHARE + TOLERATED_EVENTS / min(events, half_life)
        levels[stream.TOLERANCE] = tolerated * sums.weights.sum() * levels[stream.ALLOWANCE]

    def _rescale(self, fields: list[str], moments: Moments) -> None:
        scaling = fit_scaling(self.slots, fields, moments, self.spec.scale)
        origins = self.slots.by_slot.origins[: len(moments.held)]
        scatter = moments.scatter(origins, scaling.absent_is_zero)
        variance = float((scatter * scaling.factors**2).sum() / moments.weight)
        self.unit = variance**0.5 if variance > MIN_VARIANCE else 1.0
        self.scaling = scaling._replace(factors=scaling.factors / self.unit)

    def _clusters(self, sums: Sums) -> Sums:
        used, groups = np.unique(sums.labels, return_inverse=True)
        return pooled(sums, groups, len(used))

    def summary(self, fields: list[str]) -> Json:
        width = len(self.scaling.factors)
        sums = self._in_use(width)
        if not len(sums.weights):
            return {"clusters": [], "cost": 0.0, "slots_full": False}
        clusters = self._clusters(sums)
        slots, names = self.slots.number_fields(fields, width)
        centres = group_means(clusters, self.slots.by_slot.origins, self.scaling)[:, slots].tolist()
        described = zip(clusters.labels.tolist(), clusters.weights.tolist(), centres, strict=True)
        return {
            "clusters": [
                {"cluster": label, "size": size, "centre": dict(zip(names, centre, strict=True))}
                for label, size, centre in described
            ],
            "cost": self._cost(clusters) * self.unit**2,
            "slots_full": self.slots.is_full,
        }
