"""Ridge regression on random features (Rahimi and Recht, 2007), from running sums of products.

It equals the batch fit, in whatever order the events came. The features are the inputs and
rectified random projections of them (Cho and Saul, 2009), half of which read only a few fields.
Classes are fitted as indicators. The penalty follows the evidence (MacKay, 1992).
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, F64, U64, as_int, inner_kernel, kernel
from rillet.learners.common.running import difference
from rillet.learners.supervised.encoding import Examples
from rillet.learners.supervised.layer import Inputs, weigh
from rillet.state.arrays import grown
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import Records, Stateful, Stored, require

LINEAR, RANDOM, RANDOM_FOR_ONE_SCORE = 32, 480, 256
"""Features, the first of which is a constant. Many classes gain the most from more of them."""
FEATURES = LINEAR + RANDOM
FRAME_FIELDS = "center inverse_scale"
FRAME = uniform_record(np.float64, FRAME_FIELDS)
"""A number's scale when it was first known. Sums hold only while it stays the same."""
_TOTALS_FIELDS = "weight squares solved_weight penalty inputs"
PROJECTIONS = 512
"""Inputs share so many. One more row holds each unit's bias."""
_FIELDS_READ = np.inf, np.inf, 4, 2
_BIAS_SPREAD, _CONSTANT = 0.7, 3.0
_OUTLIER_SCALES, _LARGEST_INPUT, _LINEAR_UP_TO = 12.0, 1e6, 3.0
_FIRST_PENALTY, _LEAST_PENALTY, _MOST_PENALTY = 0.1, 0.003, 100.0
_ROUNDING = 5e-5
"""Of sums in single precision, which could otherwise make the system indefinite."""
_SOLVE_GROWTH = 1 / 10


class Sums(NamedTuple):
    """Empty until the ridge has started."""

    frames: RecordArray
    pool: F32
    products: F32
    """The lower triangle, row by row."""
    targets: F64
    """Features times the target, or times each class's indicator."""
    weights: F32
    totals: RecordArray


@kernel
def _fill_uniform(seed: np.uint64, values: F64) -> None:
    for at in range(len(values)):
        values[at] = mix(mix(seed) + np.uint64(at)) / 2.0**64


@functools.lru_cache(64)
def projections(seed: int, inputs: float, units: int) -> F32:
    """The projections for rows of about so many inputs."""
    draws = np.empty(2 * (PROJECTIONS + 1) * units)
    _fill_uniform(np.uint64(seed), draws)
    values, chances = draws.reshape(2, -1, units)
    values = (2 * values - 1) * math.sqrt(3 / units)
    read = np.resize(np.minimum(_FIELDS_READ, inputs), units)
    values[:-1] *= (chances[:-1] < read / inputs) / np.sqrt(read)
    values[-1] *= _BIAS_SPREAD
    return values.astype(np.float32)


@inner_kernel(inline="llvm", reorders_sums=True)
def read_features(
    sums: Sums, scales: RecordArray, rows: Examples, row: int, inputs: Inputs, features: F32
) -> None:
    frames, pool, numbers = sums.frames, sums.pool, rows.numbers
    share, count = 1 / math.sqrt(sums.totals[0].inputs), as_int(1)
    inputs.slots[0], inputs.values[0] = PROJECTIONS, 1
    linear, units = features[:LINEAR], features[LINEAR : sums.targets.shape[1]]
    for at in range(LINEAR):
        linear[at] = 0
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column, number = as_int(numbers.columns[at]), numbers.values[at]
        if column >= len(frames) or not frames[column].inverse_scale:
            continue
        # One absurd value would stay in the sums for good.
        center, inverse_scale = scales[column].center, scales[column].inverse_scale
        if abs(number - center) * inverse_scale > _OUTLIER_SCALES:
            number = center + math.copysign(_OUTLIER_SCALES / inverse_scale, number - center)
        value = difference(number, frames[column].center) * frames[column].inverse_scale
        value = min(max(value, -_LARGEST_INPUT), _LARGEST_INPUT)
        linear[1 + column % (LINEAR - 1)] += share * value
        if abs(value) > _LINEAR_UP_TO:
            value = math.copysign(_LINEAR_UP_TO * (1 + math.log(abs(value) / _LINEAR_UP_TO)), value)
        inputs.slots[count], inputs.values[count] = column % PROJECTIONS, value
        count += 1
    keys: U64 = rows.lookups.keys
    for at in range(rows.tokens.starts[row], rows.tokens.starts[row + 1]):
        bits = as_int(keys[at] >> np.uint64(1))
        sign = 1.0 if bits & 1 else -1.0
        linear[1 + (bits >> 20) % (LINEAR - 1)] += share * sign
        inputs.slots[count], inputs.values[count] = (bits >> 1) % PROJECTIONS, sign
        count += 1
    weigh(pool, inputs, count, units)
    for at in range(len(units)):
        units[at] = max(units[at], np.float32(0))
    linear[0] = _CONSTANT


@inner_kernel(reorders_sums=True)
def ridge_scores(weights: F32, features: F32, scores: F32) -> None:
    for output in range(len(scores)):
        own, total = weights[output], np.float32(0)
        for at in range(len(own)):
            total += own[at] * features[at]
        scores[output] = total


@inner_kernel(reorders_sums=True)
def add_event(sums: Sums, features: F32, output: int, target: float, weight: float) -> None:
    start = 0
    for at in range(sums.targets.shape[1]):
        if features[at]:
            row, factor = sums.products[start:], np.float32(weight) * features[at]
            for other in range(np.uint64(at + 1)):
                row[other] += factor * features[other]
            sums.targets[output, at] += factor * target
        start += at + 1
    sums.totals[0].weight += weight
    sums.totals[0].squares += weight * target * target


@kernel
def _unpack(products: F32, used: Any, gram: F32) -> None:
    for row, feature in enumerate(used):
        start = feature * (feature + 1) // 2
        for column in range(row + 1):
            gram[row, column] = products[start + used[column]]


class Ridge(Stateful):
    stored = Stored(
        {
            "frames": Records("*", FRAME_FIELDS),
            "products": "*",
            "targets": "* features",
            "weights": "* features",
            "totals": Records("", _TOTALS_FIELDS),
        }
    )

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.frames, self.products = np.zeros(0, FRAME), np.zeros(0, np.float32)
        self.targets, self.weights = np.zeros((1, 0)), np.zeros((1, 0), np.float32)
        self.totals = np.zeros(1, uniform_record(np.float64, _TOTALS_FIELDS))
        self.totals["penalty"], self.totals["inputs"] = _FIRST_PENALTY, 1

    def loaded(self) -> None:
        size = self.targets.shape[1]
        is_sized = (not size or LINEAR < size <= FEATURES) and len(self.products) == size * (
            size + 1
        ) // 2
        require(is_sized and self.totals["inputs"].item() >= 1, "ridge's sums")

    def sums(self) -> Sums:
        pool = (
            projections(self._seed, self.totals["inputs"].item(), self.targets.shape[1] - LINEAR)
            if len(self.products)
            else self.weights
        )
        return Sums(self.frames, pool, self.products, self.targets, self.weights, self.totals)

    def widen(self, targets: int, scores: int) -> None:
        self.targets = grown(self.targets, targets)
        if scores > len(self.weights):
            self.weights = grown(self.weights, scores)
            if len(self.weights) == 3:
                self.weights[:2] = np.outer([-0.5, 0.5], self.weights[0])

    def start(self, inputs: float) -> None:
        # Rounded, so that models share their pools.
        self.totals["inputs"] = round(2 ** (round(2 * math.log2(max(inputs, 1))) / 2))
        size = LINEAR + (RANDOM if len(self.weights) > 1 else RANDOM_FOR_ONE_SCORE)
        self.products = np.zeros(size * (size + 1) // 2, np.float32)
        self.targets, self.weights = grown(self.targets, 0, size), grown(self.weights, 0, size)

    def fix_frames(self, scales: RecordArray, least_rows: int) -> None:
        self.frames = grown(self.frames, len(scales))
        is_known = (scales["rows"] >= least_rows) & (self.frames["inverse_scale"] == 0)
        for field in FRAME_FIELDS.split():
            self.frames[field][is_known] = scales[field][is_known]

    def fade(self, kept: float) -> None:
        self.products *= np.float32(kept)
        self.targets *= kept
        for total in "weight", "squares", "solved_weight":
            self.totals[total] *= kept

    def is_due(self) -> bool:
        totals = self.totals[0]
        return bool(totals["weight"] > (1 + _SOLVE_GROWTH) * totals["solved_weight"] + 1)

    def solve(self) -> None:
        # SciPy is slow to import, and only a model that has had some events needs it.
        from scipy.linalg import lapack

        totals, places = self.totals[0], np.arange(self.targets.shape[1])
        squares = self.products[places * (places + 3) // 2].astype(np.float64)
        used = np.flatnonzero(squares)
        penalties = totals["penalty"] + _ROUNDING * squares[used]
        gram, targets = np.zeros((len(used), len(used)), np.float32), self.targets[:, used].T
        _unpack(self.products, used, gram)
        gram[np.diag_indices_from(gram)] += penalties
        totals["solved_weight"] = totals["weight"]
        factor, failed = lapack.spotrf(gram.T, overwrite_a=True, clean=False)
        if failed:
            totals["penalty"] = min(4 * totals["penalty"], _MOST_PENALTY)
            return
        weights, _ = lapack.spotrs(factor, targets)
        weights = weights.astype(np.float64)
        inverse, _ = lapack.strtri(factor, overwrite_c=True)
        freedom = len(used) - penalties @ np.einsum("ij,ij->i", inverse, inverse)
        sizes = np.einsum("ij,ij->i", weights, weights)
        errors = totals["squares"] - np.vdot(weights, targets) - penalties @ sizes
        if sizes.any():
            noise = max(errors, 0) / max(totals["weight"] - freedom, 1)
            totals["penalty"] = np.clip(
                freedom * noise / sizes.sum(), _LEAST_PENALTY, _MOST_PENALTY
            )
        is_binary = len(self.targets) > len(self.weights)
        self.weights[:, used] = np.diff(weights).T if is_binary else weights.T
