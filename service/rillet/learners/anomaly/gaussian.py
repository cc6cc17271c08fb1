"""Each numeric field as a normal distribution, alone or correlated with the others.

The score is the Mahalanobis distance. Moments follow West (1979), and are plain sufficient
statistics: those of two streams can be merged exactly.
"""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.kernels import F64, I32, I64, inner_kernel, kernel
from rillet.learners.anomaly.base import Detector
from rillet.learners.anomaly.correlation import (
    PAIR_MOMENTS,
    Workspace,
    attribute,
    enlist,
    factorise,
    forget_pairs,
    learn_pairs,
    pair_count,
    solve,
)
from rillet.learners.anomaly.findings import MAX_SCORE, Baselines, Findings, attribute_parts
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.anomaly.spreads import change_of_constant
from rillet.learners.anomaly.watched import MAX_MAGNITUDE, WatchedFields, capped, is_measurement
from rillet.learners.base import Json
from rillet.learners.common.running import difference
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import PART, Stored, require

MAX_FIELDS, MAX_KEYED_FIELDS = 32_768, 256
GLITCH_SIGMAS = 1e4
"""One event this far out would blind its field for good, so it is learned only if it lasts."""
GLITCH_PATIENCE = 10
GLITCH_HISTORY = 2 * GLITCH_PATIENCE
"""The weight that a field needs to know a glitch on sight. Until then it looks back for one."""
ROUNDING = 1e-12
MIN_HISTORY = 5
"""The weight that a field needs before its values are scored."""

WEIGHT, MEAN, SQUARES = range(3)
FIELD_MOMENTS = 3


class Moments(NamedTuple):
    fields: F64
    """By baseline and slot: weight, mean, and the sum of squared deviations."""
    pairs: F64
    """By baseline and pair of correlated slots."""
    glitches: I64
    """By baseline: how many of the latest events in a row were glitches."""


@inner_kernel
def _standardise(fields: F64, slots: I32, values: F64, deviations: F64) -> bool:
    """Fills in z-scores, NaN for fields that are too new. Tells whether one is a glitch."""
    is_glitch = False
    for at in range(len(slots)):
        weight, squares = fields[slots[at], WEIGHT], fields[slots[at], SQUARES]
        offset = difference(capped(values[at]), fields[slots[at], MEAN])
        if weight < MIN_HISTORY:
            deviations[at] = math.nan
        elif squares > 0:
            deviations[at] = min(max(offset / math.sqrt(squares / weight), -MAX_SCORE), MAX_SCORE)
            is_glitch |= abs(deviations[at]) > GLITCH_SIGMAS and weight > GLITCH_HISTORY
        else:
            mean = fields[slots[at], MEAN]
            deviations[at] = change_of_constant(weight, offset, mean) if offset else 0.0
    return is_glitch


@inner_kernel
def _holds_glitch(field: F64, value: float, weight: float) -> bool:
    """Whether a young field's moments are those of one absurd event among values like this one."""
    if not (GLITCH_PATIENCE < field[WEIGHT] <= GLITCH_HISTORY and field[SQUARES]):
        return False
    offset = abs(value - field[MEAN])
    # How many events must lie far off, if all the others are at this value.
    far_off = field[WEIGHT] / weight / (1 + field[SQUARES] / (field[WEIGHT] * offset * offset))
    # A flag that was raised once fits exactly. Under weights or fading, nothing fits closely.
    fits = ROUNDING < abs(far_off - 1) < 1 / GLITCH_SIGMAS
    is_dwarfed = 0 < abs(value) * GLITCH_SIGMAS < offset
    return bool(fits or (is_dwarfed and round(far_off) <= 1))


@inner_kernel
def _drop_early_glitches(
    fields: F64, pairs: F64, slots: I32, values: F64, weight: float, correlated: int
) -> None:
    for at in range(len(slots)):
        if _holds_glitch(fields[slots[at]], values[at], weight):
            fields[slots[at]].fill(0)
            forget_pairs(pairs, slots[at], correlated)


@inner_kernel
def _learn_fields(fields: F64, slots: I32, values: F64, weight: float, decay: float) -> None:
    for at in range(len(slots)):
        field = fields[slots[at]]
        offset = difference(values[at], field[MEAN])
        earlier = field[WEIGHT] * decay
        field[WEIGHT] = earlier + weight
        share = weight / field[WEIGHT]
        field[MEAN] += share * offset
        field[SQUARES] = field[SQUARES] * decay + earlier * share * offset * offset


@kernel
def _measure(
    moments: Moments,
    numbers: Sparse,
    columns: I32,
    baselines: Baselines,
    findings: Findings,
    work: Workspace,
    decay: float,
    learn: bool,
) -> None:
    for row in range(len(baselines.rows)):
        key = baselines.rows[row]
        start, stop = numbers.starts[row], numbers.starts[row + 1]
        slots, values = numbers.columns[start:stop], numbers.values[start:stop]
        if not baselines.seen[row]:
            if not learn:
                continue
            moments.fields[key].fill(0)
            moments.pairs[key].fill(0)
            moments.glitches[key] = 0
        fields, pairs = moments.fields[key], moments.pairs[key]
        is_glitch = _standardise(fields, slots, values, work.deviations)
        count, _ = enlist(slots, work)
        factorise(pairs, slots, count, work, work.factor)
        squared = solve(work.factor, len(slots), count, work)
        findings.scores[row] = min(math.sqrt(squared), MAX_SCORE)
        attribute(work.factor, count, work)
        overflows = False
        for at in range(len(slots)):
            overflows |= abs(values[at]) > MAX_MAGNITUDE
            work.expected[at] = fields[slots[at], MEAN]
        attribute_parts(findings, row, columns, slots, work.parts, 1.0, values, work.expected)
        weight = baselines.weights[row]
        if weight and not overflows:
            moments.glitches[key] = moments.glitches[key] + 1 if is_glitch else 0
            if not 0 < moments.glitches[key] <= GLITCH_PATIENCE:
                _drop_early_glitches(fields, pairs, slots, values, weight, len(work.factor))
                _learn_fields(fields, slots, values, weight, decay)
                learn_pairs(pairs, slots, values, weight, decay, len(work.factor))


class GaussianDetector(Detector[AnomalySpec]):
    algorithm = "gaussian"
    merge = "rillet.learners.merging.gaussian:merge"
    ordered_keys = ("key_field", "half_life", "target")
    max_correlated: ClassVar[tuple[int, int]] = 0, 0
    """How many fields are watched in pairs, without keys and with them."""

    stored = Stored(
        {"numbers": PART, "moments.{fields,pairs}": "baselines *", "moments.glitches": "baselines"}
    )

    def __init__(self, spec: AnomalySpec) -> None:
        super().__init__(spec)
        self.numbers = WatchedFields(
            MAX_KEYED_FIELDS if spec.key_field else MAX_FIELDS, is_measurement
        )
        self.moments = Moments(
            np.zeros((1, 0, FIELD_MOMENTS)), np.zeros((1, 0, PAIR_MOMENTS)), np.zeros(1, np.int64)
        )
        self._correlated = self.max_correlated[bool(spec.key_field)]

    def loaded(self) -> None:
        super().loaded()
        width, (fields, pairs, _) = self.numbers.used, self.moments
        has_pairs = pairs.shape[1] >= pair_count(min(width, self._correlated))
        require(fields.shape[1] >= width and has_pairs, "baselines")

    def measure(self, batch: Batch, baselines: Baselines, findings: Findings, learn: bool) -> None:
        numbers = self.numbers.place(batch.numbers, batch.fields, learn)
        width = self.numbers.used
        correlated = min(width, self._correlated)
        fields, pairs, glitches = self.moments
        if learn and (len(fields) < self.capacity or fields.shape[1] < width or correlated):
            self.moments = Moments(
                grown(fields, self.capacity, roomy(width)),
                grown(pairs, self.capacity, pair_count(correlated)),
                grown(glitches, self.capacity),
            )
        work = Workspace.sized(width, correlated)
        columns, decay = self.numbers.columns, self.spec.decay()
        _measure(self.moments, numbers, columns, baselines, findings, work, decay, learn)

    def erase(self, rows: I64) -> None:
        for table in self.moments:
            table[rows] = 0

    def describe(self, fields: list[str]) -> Json:
        names = self.numbers.names(fields)
        if self.spec.key_field:
            return {"watched": names}
        moments = zip(names, self.moments.fields[0].tolist(), strict=False)
        return {
            "watched": names,
            "normal": {
                name: {"mean": mean, "std": math.sqrt(squares / weight)}
                for name, (weight, mean, squares) in moments
                if weight
            },
        }
