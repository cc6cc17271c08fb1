"""Clusterers that keep a bounded set of micro-clusters, and now and then partition those.

The two phases are CluStream's (Aggarwal and others, 2003).
"""

from abc import abstractmethod
from typing import ClassVar, TypeVar

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, I64, Bools
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.learners.cluster import stream
from rillet.learners.cluster.base import NOT_READY, Clusterer
from rillet.learners.cluster.categories import CategoryNames
from rillet.learners.cluster.outliers import outliers, without
from rillet.learners.cluster.profiles import Groups, Profiles
from rillet.learners.cluster.skew import Skew, with_knees
from rillet.learners.cluster.spec import ClustererSpec
from rillet.learners.cluster.stream import Assignments, LogScales, Positions, absorb
from rillet.learners.cluster.sums import Sums, cost_within, group_means, pooled
from rillet.learners.cluster.ward import ward_groups
from rillet.learners.common.linalg import isometric_embedding
from rillet.learners.common.partition import lasting_numbers
from rillet.learners.common.scaling import MIN_VARIANCE, Moments, Scaling, fit_scaling
from rillet.learners.common.schedule import solves_are_slow
from rillet.learners.common.vectors import MAX_SLOTS, Rows, Vectorizer
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import (
    FIXED,
    FRESH,
    PART,
    At,
    Count,
    Records,
    State,
    Stored,
    require,
    within,
)

MicroSpec = TypeVar("MicroSpec", bound=ClustererSpec)

MAX_CELLS = 1 << 22
"""Micro-clusters times slots; a cell takes 28 bytes."""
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
SEARCH_S = 2e-10
"""For each value and micro-cluster."""


def _add_plain_sums(state: State) -> State:
    if not isinstance(sums := state.get("micro.sums"), np.ndarray):
        return state
    return state | {"micro.plain": sums.copy(), "skew": FRESH, "names": FRESH}


class MicroClusterer(Clusterer[MicroSpec]):
    """An event's cluster is that of the nearest prototype, which subclasses choose."""

    sample_rows = 40
    min_capacity: ClassVar[int]
    capacity_per_cluster: ClassVar[int]
    min_fading_gap: ClassVar[int]
    """However short the half-life, it alone sets off no more than one solve in so many events."""

    stored = Stored(
        {
            "{slots,skew,names}": PART,
            "micro.{weights,labels}": FIXED,
            "micro.{held,sums,plain}": "= width",
            "micro.squares": "width",
            "solved_size": Count,
            "scaling.{shifts,factors,absent_is_zero}": "scaled",
            "unit": float,
            "anchors.coordinates": "scaled =",
            "anchors.sparse_squares": FIXED,
            "prototypes.coordinates": "scaled prototypes",
            "prototypes.sparse_squares": "prototypes",
            "prototype_labels": "*",
            "progress.counts": At("counts", Records("", stream.COUNTS_FIELDS)),
            "progress.levels": At("levels", Records("", stream.LEVELS_FIELDS)),
        },
        name="micro",
        upgrades=[_add_plain_sums],
    )

    def __init__(self, spec: MicroSpec) -> None:
        super().__init__(spec)
        capacity = max(self.min_capacity, self.capacity_per_cluster * spec.k)
        self.slots = Vectorizer(min(MAX_SLOTS, MAX_CELLS // capacity))
        table, labels = np.zeros((capacity, 0)), np.zeros(capacity, np.int64)
        self.micro = Sums(np.zeros(capacity), table, table, table, labels, np.zeros(0))
        self.skew, self.names = Skew(), CategoryNames()
        self.solved_size = 0
        """Micro-clusters at the last solve. Later ones have no say in the clusters' numbers."""
        self.scaling = Scaling.empty()
        self.unit = 1.0
        """Positions are in this unit, the stream's spread, so that single precision holds them."""
        nowhere = np.zeros((0, 0)), self.scaling.absent_is_zero
        self.anchors = Positions.of(*nowhere, capacity, np.float32)
        self.prototypes = Positions.of(*nowhere, 0, np.float64)
        """Followed by the mean of all events."""
        self.prototype_labels = np.zeros(0, np.int64)
        self.counts, self.levels = np.zeros(1, stream.COUNTS), np.zeros(1, stream.LEVELS)
        self.counts["due"] = self.levels["boost"] = 1
        self.levels["growth"] = 2 ** (1 / (spec.half_life or np.inf))

    def loaded(self) -> None:
        capacity, prototypes = len(self.micro.weights), len(self.prototype_labels)
        require(self.solved_size <= self.size < capacity, "micro-clusters")
        require(0 <= self.events < self.counts["due"].item(), "counts of events")
        require(
            len(self.scaling.factors) <= self.slots.table.size <= len(self.micro.squares), "slots"
        )
        require(len(self.prototypes.sparse_squares) == prototypes + bool(prototypes), "prototypes")
        require(
            prototypes < capacity and within(self.prototype_labels, 0, self.spec.k), "prototypes"
        )
        require(within(self.micro.labels, NOT_READY, self.spec.k), "clusters")
        require(all(slot < self.slots.table.size for slot, _ in self.names.pairs), "categories")
        require(len(self.skew.knees) in (0, len(self.micro.squares)), "log scales")
        self._widen_parts()

    @property
    def size(self) -> int:
        """Micro-clusters in use."""
        return int(self.counts["used"].item())

    @property
    def events(self) -> int:
        return int(self.counts["events"].item())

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

    def _solve_s(self, rows: int, width: int) -> float:
        size = min(self.size + rows, len(self.micro.weights))
        return FIXED_SOLVE_S + CELL_S * size * width + self._partition_s(size, min(size, width))

    def is_slow(self, rows: int) -> bool:
        """Any event can bring a solve forward, so the next one counts as due."""
        events, solve_s = self.events, self._solve_s(rows, self.slots.table.size)
        return solves_are_slow(events + rows, events + 1, self._solve_growth(events), solve_s)

    def cost(self, extent: Extent) -> Cost:
        width = min(max(self.slots.table.size, extent.columns), self.slots.table.limit)
        solves = (
            extent.rows / self._longest_gap()
            + np.log1p(extent.rows / (self.events + 1)) / USUAL_GROWTH
        )
        seconds = solves * self._solve_s(extent.rows, width) + SEARCH_S * extent.values * len(
            self.micro.weights
        )
        return Cost(super().cost(extent).seconds + seconds)

    def _longest_gap(self) -> float:
        fading = max((self.spec.half_life or np.inf) / SOLVES_PER_HALF_LIFE, self.min_fading_gap)
        return min(fading, MAX_SOLVE_GAP)

    def start_branch(self) -> None:
        weights, held, sums, plain, _, squares = self.micro
        for table in weights, held, sums, plain, squares, self.skew.magnitudes:
            table[:] = 0

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        rows = self.slots.learn(batch)
        self.make_room()
        self.names.learn(batch, rows, self.slots)
        return self._absorb(rows, batch.fields)

    def add_micro_clusters(self, other: Sums, events: int, fields: list[str]) -> None:
        """Takes in the micro-clusters of so many other events, given in this model's slots."""
        self.micro.labels[self.solved_size :] = NOT_READY
        own = self._in_use(len(other.squares))
        by_cluster = map(np.concatenate, zip(own[:-1], other[:-1], strict=True))
        sums = self._compacted(Sums._make([*by_cluster, own.squares + other.squares]), fields)
        self._store(sums)
        self.solved_size = len(sums.weights)
        self.counts["events"] += events
        self._solve(fields, len(other.squares))

    def make_room(self) -> None:
        if self.slots.table.size > len(self.micro.squares):
            weights, *tables, labels, squares = self.micro
            width = roomy(self.slots.table.size)
            held, sums, plain = (grown(table, 0, width) for table in tables)
            self.micro = Sums(weights, held, sums, plain, labels, grown(squares, width))
            self._widen_parts()

    def _widen_parts(self) -> None:
        self.names.make_room(len(self.micro.squares))
        if self.spec.scale and self.spec.log_skewed:
            self.skew.make_room(len(self.micro.squares))

    def refit_skew(self, is_dense: Bools) -> None:
        if len(self.skew.knees):
            before, origins = self.skew.refit(is_dense), self.slots.by_slot.origins
            self.micro = with_knees(self.micro, origins, before, self.skew.knees)

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._absorb(self.slots.translate(batch), batch.fields)

    def warm(self, batch: Batch) -> None:
        ward_groups(np.eye(2), np.ones(2), 1)

    def _absorb(self, rows: Rows, fields: list[str]) -> Outputs:
        size, capacity = len(rows.weights), len(self.micro.weights)
        answers = Assignments(np.full(size, NOT_READY), np.empty(size), np.full(size, np.nan))
        scratch = np.zeros(capacity, np.float32), np.empty(capacity)
        sent = rows.values
        logs = LogScales(self.skew.knees, self.skew.magnitudes, sent, sent.view(np.int64))
        rows, row = rows._replace(values=sent.copy()) if len(logs.knees) else rows, 0
        while row < size:
            model = self.micro, self.anchors, self.prototypes, self.prototype_labels
            frame = self.scaling, self.slots.by_slot.origins, self.unit, self.spec.scale
            progress = self.counts, self.levels
            row = absorb(*model, *frame, *progress, logs, rows, row, answers, *scratch)
            if self.events == self.counts["due"].item():
                self._solve(fields, int(rows.widths[row - 1]))
        return answers._asdict()

    def _in_use(self, width: int) -> Sums:
        """A copy of the micro-clusters, in which the latest event has its own weight."""
        weights, held, sums, plain, labels, squares = self.micro
        fade = 1 / self.levels["boost"].item()
        kept = weights > FADED * weights.sum()
        by_row = weights[kept], held[kept, :width], sums[kept, :width], plain[kept, :width]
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

    def _fit_scaling(self, sums: Sums, fields: list[str]) -> Bools:
        """Returns which micro-clusters are outliers, and so had no say in it."""
        self._rescale(fields, sums.moments())
        events = min(self.events, self.spec.half_life or np.inf)
        apart = outliers(sums, self.slots.by_slot.origins, self.scaling, events)
        if apart.any():
            self._rescale(fields, without(sums, apart).moments())
        return apart

    def _compacted(self, sums: Sums, fields: list[str]) -> Sums:
        """Thins the micro-clusters if they are crowded."""
        capacity = len(self.micro.weights)
        if len(sums.weights) > CROWDED * capacity:
            self._fit_scaling(sums, fields)
            count = int(THINNED * capacity)
            sums = pooled(sums, ward_groups(self._points(sums), sums.weights, count), count)
        return sums

    def _store(self, sums: Sums) -> None:
        for stored, solved in zip(self.micro, sums, strict=True):
            stored[len(solved) :] = 0
            stored[tuple(map(slice, solved.shape))] = solved

    def _solve(self, fields: list[str], width: int) -> None:
        self.micro.labels[self.solved_size :] = NOT_READY
        self.refit_skew(~self.scaling.absent_is_zero)
        sums, capacity = self._compacted(self._in_use(width), fields), len(self.micro.weights)
        apart = self._fit_scaling(sums, fields)
        kept, points = without(sums, apart), self._points(sums)
        random = np.random.default_rng([self.spec.seed, self.events])
        narrow_points = isometric_embedding(points[~apart])
        labels = self._partition(narrow_points, kept, random)
        kept.labels[:] = lasting_numbers(labels, kept.labels, kept.weights, self.spec.k)[labels]
        sums.labels[apart], sums.labels[~apart] = NOT_READY, kept.labels

        self._store(sums)
        self.solved_size = self.counts["used"] = len(sums.weights)
        prototypes, absent_is_zero = self._prototypes(kept), self.scaling.absent_is_zero
        self.anchors = Positions.of(points, absent_is_zero, capacity, np.float32)
        self.prototype_labels = prototypes.labels
        everything = pooled(prototypes, np.zeros_like(prototypes.labels), 1)
        positions = np.concatenate([self._points(prototypes), self._points(everything)])
        self.prototypes = Positions.of(positions, absent_is_zero, len(positions), np.float64)
        self._plan(kept, self._ordinary_distance(narrow_points, prototypes))

    def _plan(self, sums: Sums, ordinary_distance: float) -> None:
        """Sets what opens a micro-cluster, and what sets off the next solve."""
        events, levels = self.events, self.levels[0]
        gap = int(min(self._solve_growth(events) * events, self._longest_gap()))
        self.counts["due"] = events + max(gap, 1)
        levels["boost"], levels["debt"], levels["surprise"] = 1, 0, 0
        levels["price"] = OPENING_PRICE * self._cost(sums) / len(self.micro.weights)
        levels["allowance"] = ordinary_distance
        tolerated = TOLERATED_SHARE + TOLERATED_EVENTS / min(events, self.spec.half_life or np.inf)
        levels["tolerance"] = tolerated * sums.weights.sum() * ordinary_distance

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

    def _choices(self, sums: Sums) -> Json:
        """What the summary says of other numbers of clusters."""
        return {}

    def summary(self, fields: list[str]) -> Json:
        width = len(self.scaling.factors)
        sums = self._in_use(width)
        if not len(sums.weights):
            return {"clusters": [], "cost": 0.0, "outliers": 0.0, "slots_full": False}
        apart = sums.labels == NOT_READY
        kept = without(sums, apart)
        clusters = self._clusters(kept)
        both = clusters, pooled(clusters, np.zeros_like(clusters.labels), 1)
        plain, origins = [one._replace(sums=one.plain) for one in both], self.slots.by_slot.origins
        overall = group_means(plain[1], origins, self.scaling)
        means = group_means(plain[0], origins, self.scaling._replace(shifts=overall[0]))
        groups = Groups(np.vstack([means, overall]), np.vstack([*map(self._points, both)]))
        profiles = Profiles(groups, self.slots, fields, dict(self.names.pairs))
        sizes = zip(clusters.labels.tolist(), clusters.weights.tolist(), strict=True)
        logged = self.slots.by_slot.columns[np.flatnonzero(self.skew.knees)]
        return {
            "clusters": [
                {"cluster": label, "size": size} | profiles.of(row)
                for row, (label, size) in enumerate(sizes)
            ],
            "cost": self._cost(clusters) * self.unit**2,
            "outliers": float(sums.weights[apart].sum()),
            "log_scaled": [fields[column] for column in logged.tolist()],
            "slots_full": self.slots.is_full,
        } | self._choices(kept)
