"""Principal component analysis (Hotelling, 1933): the leading eigenvectors of the covariance.

They are exact, from running sums of products, or for wide data come from a sketch.
"""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from rillet.events.batch import Batch
from rillet.kernels import F64, kernel
from rillet.learners.base import Cost, Extent, Json
from rillet.learners.common.scaling import Moments, Scaling, fit_scaling, ratio, scaled
from rillet.learners.common.schedule import NARROW_WIDTH, solves_are_slow
from rillet.learners.common.vectors import Rows, stop_after
from rillet.learners.decompose.base import (
    MAX_COMPONENTS,
    Decomposition,
    Projections,
    combined,
    keyed,
)
from rillet.learners.decompose.covariance import Covariance
from rillet.learners.decompose.sketch import Sketch
from rillet.learners.spec import Spec
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import PART, Stored, require

DEFAULT_VARIANCE = 0.99
MAX_EXACT_WIDTH = 512
SPARE_AXES = 24
"""Beyond half as many again as are used, a sketch keeps so many directions that may yet rise."""
MAX_SKETCHED_COUNT = 128
"""Components that `variance` can ask of a sketch."""
NARROW_GROWTH, WIDE_GROWTH = 1 / 32, 1 / 12
"""A solve falls each time the stream has grown by this share."""
SPARSE_GROWTH = 1 / 4
"""A solve pays for the slots that events leave empty too. So it waits for an event for each of
those, or until the stream has grown by this share."""
MAX_GAP_PER_SLOT = 32
MAX_GAP = 16_384
PRODUCT_S = 1e-9
FIXED_SOLVE_S, CELL_S = 0.0004, 1e-7
"""Roughly what a solve takes: in any case, and for each slot times each direction kept."""


class PcaSpec(Spec):
    k: int | None = Field(None, ge=1, le=MAX_COMPONENTS, description="Number of components.")
    variance: float | None = Field(
        None, gt=0, le=1, description="Share of the variance to retain, instead of k; 0.99."
    )
    scale: bool = Field(True, description="Gives every field the same variance.")

    @model_validator(mode="before")
    @classmethod
    def _default_variance(cls, given: Json) -> Json:
        if given.get("k") is None and given.get("variance") is None:
            return given | {"variance": DEFAULT_VARIANCE}
        return given

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.k and self.variance:
            raise ValueError("give k or variance, not both")
        return self


@kernel
def _project(
    scaling: Scaling,
    means: F64,
    basis: F64,
    empty: F64,
    rows: Rows,
    first: int,
    answers: Projections,
) -> None:
    """`empty` is the projection of an event that holds nothing, and then its squared length."""
    count = basis.shape[1]
    for answer in range(len(answers.error)):
        row, components, squares = first + answer, answers.components[answer], float(empty[count])
        for axis in range(count):
            components[axis] = empty[axis]
        for at in range(rows.starts[row], rows.starts[row + 1]):
            slot = rows.slots[at]
            if slot < len(means):
                value, loadings = scaled(scaling, slot, rows.values[at]), basis[slot]
                squares += value * (value - 2 * means[slot])
                for axis in range(count):
                    components[axis] += value * loadings[axis]
        answers.baseline_error[answer] = np.sqrt(max(squares, 0.0))
        for axis in range(count):
            squares -= components[axis] ** 2
        answers.error[answer], answers.ready[answer] = np.sqrt(max(squares, 0.0)), True


@kernel
def _count(
    weight: float, sums: F64, origins: F64, rows: Rows, first: int, stop: int
) -> tuple[float, int]:
    """Adds to the sums of each slot's powers 0, 1 and 2. Returns the weight and events added."""
    events = 0
    for row in range(first, stop):
        if rows.weights[row] > 0:
            weight += rows.weights[row]
            events += 1
            for at in range(rows.starts[row], rows.starts[row + 1]):
                slot, term = rows.slots[at], rows.weights[row]
                for power in range(3):
                    sums[slot, power] += term
                    term *= rows.values[at] - origins[slot]
    return weight, events


class Pca(Decomposition[PcaSpec]):
    kind = "pca"
    spec_type = PcaSpec
    examples = ({}, {"k": 2, "scale": False})
    merge = "rillet.learners.merging.vectors:merge_pca"

    stored = Stored(
        {
            "{covariance,sketch}": PART,
            "power_sums": "*",
            "is_wide": bool,
            "scaling.{shifts,factors,absent_is_zero}": "solved",
            "means": "solved",
            "basis": "solved components",
            "variances": "components",
            "empty_projection": "*",
            "total_variance": float,
        }
    )

    def __init__(self, spec: PcaSpec) -> None:
        super().__init__(spec)
        self.power_sums = np.zeros((0, 3))
        self.covariance = Covariance()
        self.sketch = Sketch()
        self.is_wide = False
        self.scaling = Scaling.empty()
        self.means = np.zeros(0)
        """Of scaled events, so 0 where the scaling shifts."""
        self.basis = np.zeros((0, 0))
        """A column for each component; none until ready."""
        self.empty_projection = np.zeros(1)
        self.variances = np.zeros(0)
        self.total_variance = 0.0

    def loaded(self) -> None:
        super().loaded()
        is_projected = len(self.empty_projection) == len(self.variances) + 1
        require(is_projected and len(self.means) <= self.slots.table.size, "components")

    def cost(self, extent: Extent) -> Cost:
        width = max(self.slots.table.size, extent.columns)
        directions = min(width, MAX_EXACT_WIDTH)
        solves = extent.rows / min(MAX_GAP_PER_SLOT * max(width, 1), MAX_GAP)
        solving_s = solves * (FIXED_SOLVE_S + CELL_S * width * directions)
        seconds = super().cost(extent).seconds + extent.values * directions * PRODUCT_S
        return Cost(seconds + solving_s, 44 * directions * (width - self.slots.table.size))

    def is_slow(self, rows: int) -> bool:
        width = self.slots.table.size
        directions = self.sketch.probes.shape[1] if self.is_wide else width
        solve_s = FIXED_SOLVE_S + CELL_S * width * directions
        # Any event can make an exact model wide, which sets off a solve.
        due = self.due if self.is_wide or width <= NARROW_WIDTH else self.events + 1
        return solves_are_slow(self.events + rows, due, _growth(width), solve_s)

    def warm(self, batch: Batch) -> None:
        Sketch().add(self.slots.translate(batch), 0, batch.size, self.slots.by_slot.origins, False)

    def _answer(self, rows: Rows, first: int, stop: int) -> Projections:
        answers = Projections.blank(stop - first, self.basis.shape[1])
        if self.basis.size:
            model = self.scaling, self.means, self.basis, self.empty_projection
            _project(*model, rows, first, answers)
        if self.spec.scale:
            # An event that outweighs all before it is measured in a scale that it will overturn.
            reach = (self.due * self.total_variance) ** 0.5
            answers.baseline_error[answers.baseline_error > reach] = np.nan
        return answers

    def _rebuilt(self, components: F64) -> F64:
        rebuilt = combined(components, self.basis) + self.means
        return rebuilt / self.scaling.factors + self.scaling.shifts

    def _next_stop(self, rows: Rows, first: int) -> int:
        stop = stop_after(rows.weights, first, self.due - self.events)
        if self.is_wide or rows.widths[stop - 1] <= MAX_EXACT_WIDTH:
            return stop
        return max(int(np.searchsorted(rows.widths, MAX_EXACT_WIDTH, "right")), first + 1)

    def _absorb(
        self, rows: Rows, first: int, stop: int, answers: Projections, fields: list[str]
    ) -> None:
        width, origins = int(rows.widths[stop - 1]), self.slots.by_slot.origins
        if width > MAX_EXACT_WIDTH and not self.is_wide:
            self._widen(fields)
        if width > len(self.power_sums):
            self.power_sums = grown(self.power_sums, roomy(width))
        self.weight, events = _count(self.weight, self.power_sums, origins, rows, first, stop)
        self.events += events
        if self.is_wide:
            self.sketch.add(rows, first, stop, origins, bool(self.scaling.absent_is_zero.all()))
        else:
            self.covariance.add(rows, first, stop, origins)
        if self.events == self.due:
            self._solve(fields, width, sketch_next=self.is_wide)

    def solve(self, fields: list[str]) -> None:
        """Finds the components of exact sums that were added to from outside."""
        self._solve(fields, self.slots.table.size, sketch_next=False)

    def _widen(self, fields: list[str]) -> None:
        if self.events:
            self._solve(fields, int(np.count_nonzero(self.power_sums[:, 0])), sketch_next=True)
        self.is_wide, self.covariance, self.due = True, Covariance(), self.events + 1

    def _solve(self, fields: list[str], width: int, sketch_next: bool) -> None:
        moments = Moments(self.weight, *self.power_sums[:width].T)
        origins = self.slots.by_slot.origins[:width]
        self.scaling = fit_scaling(self.slots, fields, moments, self.spec.scale)
        _, factors, absent_is_zero = self.scaling
        self.means = (
            (moments.sums + origins * moments.held) / self.weight * factors * absent_is_zero
        )
        total = float((moments.scatter(origins, absent_is_zero) * factors * factors).sum())
        if self.is_wide:
            values, axes = self.sketch.axes(self.weight, factors)
        else:
            scatter = self.covariance.scatter(moments, origins, absent_is_zero)
            values, axes = np.linalg.eigh(scatter * factors * factors[:, None])
            values, axes = values[::-1].clip(0), axes[:, ::-1]
        count = self._component_count(values, total, width)
        if sketch_next:
            kept = min(count * 3 // 2 + SPARE_AXES, np.count_nonzero(values))
            random = np.random.default_rng([self.spec.seed, self.events])
            frame = self.weight, self.means, self.scaling
            self.sketch.restart(values[:kept], axes[:, :kept], *frame, random)

        count *= self.events > count
        self.basis = _oriented(grown(axes[:, :count], 0, count), grown(self.basis, width))
        self.empty_projection = np.append(-self.means @ self.basis, self.means @ self.means)
        self.variances = grown(values[:count], count) / self.weight
        self.total_variance = total / self.weight
        self.due = self.events + self._gap(moments)

    def _gap(self, moments: Moments) -> int:
        """Events until the next solve."""
        width = len(moments.held)
        empty_slots = width - moments.held.sum() / moments.weight
        sparse_gap = min(empty_slots - NARROW_WIDTH, SPARSE_GROWTH * self.events)
        gap = max(_growth(width) * self.events, sparse_gap)
        return max(int(min(gap, MAX_GAP_PER_SLOT * width, MAX_GAP)), 1)

    def _component_count(self, values: F64, total: float, width: int) -> int:
        if self.spec.variance is None:
            return min(self.spec.k or width, width)
        wanted = self.spec.variance * total * (1 - np.finfo(np.float32).eps.item())
        enough = int(np.searchsorted(values.cumsum(), wanted)) + 1
        return min(enough, max(len(values), 1), MAX_SKETCHED_COUNT if self.is_wide else width)

    def summary(self, fields: list[str]) -> Json:
        layout = self._layout(fields, len(self.means))
        shares = ratio(self.variances, self.total_variance)
        described = zip(self.variances.tolist(), shares.tolist(), self.basis.T, strict=True)
        return {
            "ready": bool(self.basis.size),
            "exact": not self.is_wide,
            "k": len(shares),
            "retained_variance": min(float(shares.sum()), 1.0),
            "mean": keyed(self._rebuilt(np.zeros((1, len(shares))))[0], layout),
            "components": [
                {"variance": variance, "share": share, "loadings": keyed(loadings, layout)}
                for variance, share, loadings in described
            ],
            "slots_full": self.slots.is_full,
        }


def _growth(width: int) -> float:
    return NARROW_GROWTH if width <= NARROW_WIDTH else WIDE_GROWTH


def _oriented(axes: F64, previous: F64) -> F64:
    """Each axis points the way that it did before; a new one has its largest loading positive."""
    if not axes.size:
        return np.zeros(axes.shape)
    known = min(axes.shape[1], previous.shape[1])
    new = axes[:, known:]
    agreements = np.einsum("sk,sk->k", axes[:, :known], previous[:, :known])
    largest = new[np.abs(new).argmax(axis=0), np.arange(new.shape[1])]
    return np.multiply(axes, np.where(np.append(agreements, largest) < 0, -1.0, 1.0), order="C")
