"""The answer of `auto` that needs no recent label: a blend that is judged as it is used.

Its experts are averages of the linear layer and the network (Polyak and Juditsky, 1992), a ridge
regression, and a boosted model of additive terms, crosses of categories and trees. The blend is
fitted to what they said some time before each label, since that is when predictions are made. So
an expert gets no credit for following the last few events, and on a steady stream all converge.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, as_int, inner_kernel
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import unit
from rillet.learners.supervised.change import CHANGE, CHANGE_FIELDS, lasting_rise
from rillet.learners.supervised.encoding import (
    Examples,
    Vocabulary,
    category_row,
    category_slot,
    cross_key,
    row_entries,
)
from rillet.learners.supervised.forest import (
    Forest,
    Route,
    Trees,
    add_leaves,
    descend_trees,
    grow_trees,
    leaf_variance,
    spread_row,
    train_leaves,
)
from rillet.learners.supervised.layer import (
    BIAS,
    AveragedLayer,
    Inputs,
    LaggedLayer,
    Table,
    clear_slot,
    weigh,
)
from rillet.learners.supervised.loss import MEAN_TOLERANCE, Lesson, judge
from rillet.learners.supervised.network import Net, forward
from rillet.learners.supervised.ridge import (
    FEATURES,
    Ridge,
    Sums,
    add_event,
    read_features,
    ridge_scores,
)
from rillet.learners.supervised.sgd import scaled_target
from rillet.learners.supervised.stack import Stack, blend, fade, refit
from rillet.learners.supervised.views import Sizes
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import FIXED, PART, Records, Stateful, Stored, require

STATUS_FIELDS = (
    "events age due changed entries typical_miss mean_square center inverse_scale"
    " last_error error_products error_squares"
)
"""`age` is the events that the experts rest on, and `due` the age at which the lagged ones are
updated. `changed` is how many have come since a drift that has just been found. `center` and
`inverse_scale` are the frame of a regression's target, and the errors are its lagged ones."""
OPINIONS = 6
CROSSED_CATEGORIES = 8
MAX_CROSSES = CROSSED_CATEGORIES * (CROSSED_CATEGORIES - 1) // 2
START_AGE = 16
"""The ridge and the trees start once scales are known."""
FULL_RATE_AGE, LEAST_RATE = 16_384, 1 / 32
"""Past this age the costly steps are taken on a falling share of events, chiefly the surprising."""
_LAG_SHARE, _LONGEST_LAG = 1 / 32, 8192
_AVERAGING_RATE, _AVERAGE_PAYS_AGE = 0.125, 20_000
_BLEND_MEMORY = 1 / 2
"""As a share of the age. Young experts rank differently from old ones."""
_CROSSED_FROM_COUNT, _CROSSED_FROM_SHARE = 30, 0.01
_TERM_VARIANCE, _BIAS_VARIANCE, _VALUE_VARIANCE = 0.2, 2.0, 0.1
"""Priors in log odds, and a regression's against those."""
_RIDGE_SHARE, _RIDGE_GAIN, _BINARY_RIDGE_GAIN = 0.4, 8.0, 3.0
_LEEWAY, _MOST_CORRELATION = 0.3, 0.99
_SPLIT_PENALTY = 2.0
_LARGEST_VALUE, _LEAST_SQUARE, _MISS_RATE = 1e6, 1e-4, 0.002
_LEAST_KEPT_AGE, _LOST_FRAME = 200, 1e3


class Experts(NamedTuple):
    status: RecordArray
    change: RecordArray
    wide: F32
    net: Net
    terms: Table
    """Its energies are the precision that each weight has gained."""
    lagged_terms: F32
    averaged_terms: F32
    trees: Trees
    ridge: Sums
    stack: Stack


class SteadyWork(NamedTuple):
    """What scoring a row leaves for learning it."""

    wide: F32
    deep: F32
    boosted: F32
    fitted: F32
    """The ridge's scores."""
    averaged: F32
    """The boosted model's, like `lagged`."""
    lagged: F32
    lagged_blend: F32
    scores: F32
    gradients: F32
    curvatures: F32
    opinions: F32
    projected: Inputs
    features: F32
    route: Route
    stack: F64

    @staticmethod
    def room_for(width: int, columns: int, entries: int) -> "SteadyWork":
        wide, deep, boosted, fitted, averaged, *more = np.zeros((10, width), np.float32)
        lagged, lagged_blend, scores, gradients, curvatures = more
        return SteadyWork(
            *(wide, deep, boosted, fitted, averaged),
            *(lagged, lagged_blend, scores, gradients, curvatures),
            np.zeros((OPINIONS, width), np.float32),
            Inputs.room_for(1 + entries),
            np.zeros(FEATURES, np.float32),
            Route.room_for(columns),
            np.zeros((2, OPINIONS)),
        )


@inner_kernel(inline="llvm")
def add_crosses(
    experts: Experts, known: Vocabulary, wide: Inputs, sizes: Sizes, learning: bool
) -> int:
    """Adds pairs of common categories after the wide view. Returns the count of all inputs."""
    count = sizes.wide
    if sizes.wide - sizes.first_token > CROSSED_CATEGORIES:
        return count
    least = max(_CROSSED_FROM_COUNT, _CROSSED_FROM_SHARE * experts.status[0].events)
    for first in range(sizes.first_token, sizes.wide):
        one = category_slot(as_int(wide.slots[first]))
        for second in range(sizes.first_token, first if known.counts[one] >= least else 0):
            other = category_slot(as_int(wide.slots[second]))
            if known.counts[other] < least or known.columns[one] == known.columns[other]:
                continue
            key = cross_key(known.ids.hashes[one], known.ids.hashes[other])
            found = category_row(
                known, as_int(known.columns[one]), key, as_int(NONE), learning, learning
            )
            if found != NONE:
                wide.slots[count], wide.values[count] = category_slot(found), 1
                count += 1
    return count


@inner_kernel
def clear_term(experts: Experts, slot: int) -> None:
    clear_slot(experts.terms, slot)
    for output in range(experts.wide.shape[1]):
        experts.wide[slot, output] = experts.lagged_terms[slot, output] = 0
        experts.averaged_terms[slot, output] = 0


@inner_kernel(inline="llvm")
def _rescaled(status: RecordArray, target_scale: RecordArray, score: float) -> float:
    """From the target's frame to its running scale."""
    value = status.center + (score / status.inverse_scale if status.inverse_scale else 0.0)
    return scaled_target(target_scale, value)


@inner_kernel(inline="llvm")
def _averaged_share(status: RecordArray) -> float:
    """A young model improves too fast for its average to keep up."""
    return float(status.age / (status.age + _AVERAGE_PAYS_AGE))


@inner_kernel(inline="llvm")
def _blend(
    experts: Experts,
    boosted: F32,
    target_scale: RecordArray,
    is_regression: bool,
    work: SteadyWork,
    scores: F32,
) -> None:
    status, width = experts.status[0], len(scores)
    anchor, toward_deep, toward_boosted, toward_average, toward_ridge, offset = work.opinions
    is_solved, ridge_share = experts.ridge.totals[0].solved_weight > 0, _RIDGE_SHARE
    if is_solved and width == 1 and not is_regression:
        # A fit to the indicator of a rare class is far from its log odds.
        first, second = experts.ridge.targets[0, 0], experts.ridge.targets[1, 0]
        ridge_share *= min(3 * min(first, second) / (first + second), 1.0)
    for at in range(width):
        own, averaged = float(boosted[at]), float(work.averaged[at])
        if is_regression:
            own, averaged = (
                _rescaled(status, target_scale, own),
                _rescaled(status, target_scale, averaged),
            )
        # Each of the boosted model's many terms corrects its level, which therefore wanders.
        toward_average[at] = averaged - own
        own += _averaged_share(status) * toward_average[at]
        mean = (work.wide[at] + work.deep[at] + 2 * own) / 4
        toward_ridge[at] = work.fitted[at] - mean if is_solved else 0
        anchor[at] = mean + ridge_share * toward_ridge[at]
        toward_deep[at], toward_boosted[at] = work.deep[at] - work.wide[at], own - mean
        offset[at] = width == 1
    blend(experts.stack.weights, work.opinions, scores)


@inner_kernel(inline="llvm")
def score_steadily(
    experts: Experts,
    scales: RecordArray,
    target_scale: RecordArray,
    rows: Examples,
    row: int,
    wide: Inputs,
    deep: Inputs,
    sizes: Sizes,
    terms: int,
    is_regression: bool,
    work: SteadyWork,
) -> int:
    """Returns the count of the averaged network's active units."""
    weigh(experts.wide, wide, sizes.wide, work.wide)
    on = forward(experts.net, deep, sizes.deep, work.deep)
    weigh(experts.terms.weights, wide, terms, work.boosted)
    weigh(experts.averaged_terms, wide, terms, work.averaged)
    if len(experts.trees.nodes):
        spread_row(rows, row, True, work.route.row)
        descend_trees(experts.trees, work.route)
        spread_row(rows, row, False, work.route.row)
        add_leaves(experts.trees.values, work.route.leaves, work.boosted)
        add_leaves(experts.trees.averaged, work.route.leaves, work.averaged)
        read_features(experts.ridge, scales, rows, row, work.projected, work.features)
        ridge_scores(experts.ridge.weights, work.features, work.fitted)
        if is_regression:
            work.fitted[0] = _rescaled(experts.status[0], target_scale, work.fitted[0])
        else:
            for at in range(len(work.fitted)):
                work.fitted[at] *= _RIDGE_GAIN if len(work.fitted) > 1 else _BINARY_RIDGE_GAIN
    _blend(experts, work.boosted, target_scale, is_regression, work, work.scores)
    return on


@inner_kernel
def sample_rate(status: RecordArray) -> float:
    return float(min(max(FULL_RATE_AGE / (status.age + 1), LEAST_RATE), 1.0))


@inner_kernel
def is_even_sample(status: RecordArray, bits: np.uint64) -> bool:
    """Whether the event would have been sampled however small its miss."""
    return sample_rate(status) == 1 or bool(bits < sample_rate(status) / 2 * 2.0**64)


@inner_kernel(inline="llvm")
def sample_weight(status: RecordArray, miss: float, bits: np.uint64) -> float:
    """0 for an event that the costly steps leave out, and else its weight in them."""
    status.typical_miss += max(1 / (status.age + 1), _MISS_RATE) * (miss - status.typical_miss)
    rate = sample_rate(status)
    if rate == 1:
        return 1.0
    chance = min(rate * (1 + miss / status.typical_miss) / 2, 1.0) if status.typical_miss else rate
    return rate / chance if bits < chance * 2.0**64 else 0.0


@inner_kernel
def _independent_share(status: RecordArray, error: float) -> float:
    """Errors that come in runs are less evidence than their number: the effective sample size."""
    rate = max(1 / (status.age + 2), _MISS_RATE)
    status.error_products += rate * (error * status.last_error - status.error_products)
    status.error_squares += rate * (error * error - status.error_squares)
    status.last_error = error
    correlation = status.error_products / status.error_squares if status.error_squares else 0.0
    correlation = min(max(correlation, 0.0), _MOST_CORRELATION)
    return float((1 - correlation) / (1 + correlation))


@inner_kernel
def _constrain(weights: F64, status: RecordArray) -> None:
    """Keeps the blend near a mean of the experts (Breiman, "Stacked Regressions", 1996).

    One that plays them against each other fits an episode, and is far off once that ends.
    """
    lowest = -_LEEWAY, -0.5, -1.0, -_averaged_share(status), -_RIDGE_SHARE, -_LEEWAY
    spans = 2 * _LEEWAY, 1.0, 2.0, 1.0, 1.0, 2 * _LEEWAY
    for at in range(OPINIONS):
        weights[at] = min(max(weights[at], lowest[at]), lowest[at] + spans[at])


@inner_kernel
def judge_lagged(
    experts: Experts,
    target_scale: RecordArray,
    wide: Inputs,
    terms: int,
    lesson: Lesson,
    weight: float,
    work: SteadyWork,
) -> float:
    """Fits the blend to the lagged experts, and returns its loss."""
    status, lagged = experts.status[0], work.lagged
    weigh(experts.lagged_terms, wide, terms, lagged)
    add_leaves(experts.trees.lagged, work.route.leaves, lagged)
    _blend(experts, lagged, target_scale, lesson.is_regression, work, work.lagged_blend)
    trust = weight
    if lesson.is_regression:
        judge(work.lagged_blend, lesson, 2.0)
        trust *= _independent_share(status, float(lesson.gradient[0]))
    loss = refit(experts.stack, work.opinions, work.lagged_blend, lesson, trust, 0.0, work.stack)
    if lesson.is_regression:
        _constrain(experts.stack.weights, status)
    return loss


@inner_kernel(inline="llvm")
def watch_loss(experts: Experts, loss: float, is_regression: bool) -> bool:
    """Returns whether the stream has drifted, in which case `Steady.advance` is due."""
    status = experts.status[0]
    status.changed = lasting_rise(experts.change[0], loss, status.age, is_regression)
    if status.changed:
        status.due = status.age
    return bool(status.changed)


@inner_kernel(reorders_sums=True)
def _term_variances(precisions: F32, wide: Inputs, terms: int) -> float:
    """Sets each input's step to its weight's variance, and returns that of the score."""
    slots, values, variances = wide
    for at in range(terms):
        variances[at] = precisions[slots[at]]
    total = np.float32(0)
    for at in range(1, terms):
        variances[at] = np.float32(1) / (np.float32(1 / _TERM_VARIANCE) + variances[at])
        total += variances[at] * values[at] * values[at]
    variances[BIAS] = 1 / (1 / _BIAS_VARIANCE + variances[BIAS])
    return float(total + variances[BIAS])


@inner_kernel(inline="llvm")
def _train_terms(table: Table, wide: Inputs, terms: int, steps: F32, evidence: float) -> None:
    slots, values, variances = wide
    for at in range(terms):
        slot, gain = slots[at], variances[at] * values[at]
        table.energies[slot] += np.float32(evidence) * values[at] * values[at]
        if len(steps) == 1:
            table.weights[slot, 0] -= gain * steps[0]
        else:
            for output in range(len(steps)):
                table.weights[slot, output] -= gain * steps[output]


@inner_kernel(inline="llvm")
def _derivatives(status: RecordArray, lesson: Lesson, work: SteadyWork) -> float:
    """Of the boosted model's loss, with its score in `work.lagged`. Returns a step's curvature."""
    gradients, curvatures, width = work.gradients, work.curvatures, len(work.gradients)
    if lesson.is_regression:
        # Variances are relative to the target's, and errors to their own usual size.
        mean_square = max(status.mean_square, _LEAST_SQUARE)
        limit = MEAN_TOLERANCE * math.sqrt(mean_square)
        error = min(max(work.lagged[0] - lesson.target, -limit), limit)
        curvatures[0] = _VALUE_VARIANCE / mean_square
        gradients[0] = curvatures[0] * error / math.sqrt(_VALUE_VARIANCE)
        rate = max(1 / (status.age + 2), _MISS_RATE)
        status.mean_square += rate * (error * error - status.mean_square)
        return float(curvatures[0])
    wrong = judge(work.boosted, lesson, 0.0).size
    for at in range(width):
        chance, gradients[at] = lesson.probabilities[at - width], lesson.gradient[at]
        curvatures[at] = max(chance * (1 - chance), gradients[at] * gradients[at] / 2)
    return wrong * max(1 - wrong, 0.25)


@inner_kernel(inline="llvm")
def train_steadily(
    experts: Experts,
    target_scale: RecordArray,
    rows: Examples,
    row: int,
    wide: Inputs,
    terms: int,
    lesson: Lesson,
    weight: float,
    sampled_weight: float,
    bits: np.uint64,
    work: SteadyWork,
) -> None:
    """Every event trains the boosted model's weights, and the sample its trees and the ridge."""
    status, trees, route, step_unit = experts.status[0], experts.trees, work.route, 1.0
    if lesson.is_regression:
        if not len(experts.ridge.products) or not status.inverse_scale:
            status.center, status.inverse_scale = (
                target_scale[0].center,
                target_scale[0].inverse_scale,
            )
        work.lagged[0] = _rescaled(status, target_scale, work.boosted[0])
        frame_unit = min(unit(target_scale, as_int(0)) * status.inverse_scale, _LARGEST_VALUE)
        step_unit = math.sqrt(_VALUE_VARIANCE) * frame_unit
    curvature = weight * _derivatives(status, lesson, work)
    variance = _term_variances(experts.terms.energies, wide, terms)
    damping = 1 / (1 + curvature * (variance + leaf_variance(trees, route.leaves)))
    steps = lesson.gradient
    for at in range(len(steps)):
        steps[at] = weight * damping * step_unit * work.gradients[at]
        work.gradients[at] *= sampled_weight
        work.curvatures[at] *= sampled_weight
    # With many classes, an event is evidence about two of them.
    evidence = curvature * min(2 / len(steps), 1.0)
    _train_terms(experts.terms, wide, terms, steps, evidence * damping)
    train_leaves(trees, route.leaves, steps, evidence, damping)
    status.events += 1
    status.age += 1
    status.entries += row_entries(rows, row)
    if not (sampled_weight and len(experts.ridge.products)):
        return
    penalty = _SPLIT_PENALTY * (curvature / weight if lesson.is_regression else 0.25)
    spread_row(rows, row, True, route.row)
    grow_trees(trees, route, rows, row, work.gradients, work.curvatures, penalty, step_unit, bits)
    spread_row(rows, row, False, route.row)
    output, target = (0, 0.0) if lesson.is_regression else (int(lesson.target), 1.0)
    if lesson.is_regression:
        value = target_scale[0].center + lesson.target * unit(target_scale, as_int(0))
        target = min(
            max((value - status.center) * status.inverse_scale, -_LARGEST_VALUE), _LARGEST_VALUE
        )
    add_event(experts.ridge, work.features, output, target, sampled_weight)


class Steady(Stateful):
    stored = Stored(
        {
            "{terms,forest,ridge}": PART,
            "status": Records("", STATUS_FIELDS),
            "change": Records("", CHANGE_FIELDS),
            "stack.{weights,covariance}": FIXED,
        }
    )

    def __init__(self, seed: int, is_regression: bool) -> None:
        self._seed, self._is_regression = seed, is_regression
        self.status = np.zeros(1, uniform_record(np.float64, STATUS_FIELDS))
        self._start()

    def _start(self) -> None:
        self.terms, self.forest, self.ridge = AveragedLayer(1, False), Forest(), Ridge(self._seed)
        self.stack, self.change = Stack.of(OPINIONS), np.zeros(1, CHANGE)
        events, self.status[:] = self.status["events"].item(), 0
        self.status["events"] = events
        self.status["due"] = self.status["mean_square"] = 1

    def fit(self, width: int, front: int, categories: int) -> None:
        """Makes every table as large as the rest of the model's."""
        while self.terms.width < width:
            self.terms.add_class()
            self.forest.add_class()
        self.terms.reserve(front, categories)
        self.ridge.widen(1 if self._is_regression else max(width, 2), width)

    def check(self, width: int, columns: int) -> None:
        self.forest.check(columns)
        widths = {self.terms.width, self.forest.width, len(self.ridge.weights)}
        is_due_later = 0 <= self.status["age"].item() < self.status["due"].item()
        is_started = {bool(len(self.forest.trees.nodes)), bool(len(self.ridge.products))}
        require(len(is_started) == 1 and widths == {width} and is_due_later, "steady experts")
        require(len(self.ridge.frames) <= columns, "ridge's scales")

    def experts(self, wide: F32, net: Net) -> Experts:
        terms = self.terms
        return Experts(
            self.status,
            self.change,
            wide,
            net,
            terms.table,
            terms.lagged,
            terms.averaged,
            self.forest.trees,
            self.ridge.sums(),
            self.stack,
        )

    def is_due(self, after: int = 0) -> bool:
        return bool(self.status["age"].item() + after >= self.status["due"].item())

    def _has_lost_frame(self, target_scale: RecordArray) -> bool:
        """Whether the target's scale has moved too far for sums in single precision."""
        ratio = self.status["inverse_scale"].item() / (target_scale["inverse_scale"].item() or 1)
        return bool(ratio and not _LOST_FRAME**-1 < ratio < _LOST_FRAME**2)

    def _forget(self, events: float) -> None:
        """Keeps every weight, but takes them to rest on only so many events."""
        status = self.status[0]
        kept = min(events / status["age"], 1.0)
        status["age"], status["entries"] = round(kept * status["age"]), kept * status["entries"]
        self.terms.table.energies[:] *= kept
        self.forest.fade(kept)
        self.ridge.fade(kept)
        fade(self.stack, -math.log(kept))

    def advance(
        self,
        averaged: list[LaggedLayer],
        scales: RecordArray,
        target_scale: RecordArray,
        may_forget: bool,
    ) -> None:
        """Brings the lagged experts up to date. After a restart, `fit` must follow."""
        status = self.status[0]
        forgets = may_forget and status["changed"]
        if forgets:
            self._forget(max(status["changed"], _LEAST_KEPT_AGE))
        age = status["age"]
        rate = 1.0 if forgets or age < START_AGE else _AVERAGING_RATE
        for layer in averaged:
            layer.follow(rate)
        if self._has_lost_frame(target_scale):
            self._start()
            return
        if age >= START_AGE:
            if not len(self.ridge.products):
                self.ridge.start(status["entries"] / age)
                self.forest.plant()
            self.ridge.fix_frames(scales, START_AGE // 2)
            self.forest.make_room(age)
            if self.ridge.is_due():
                self.ridge.solve()
        self.terms.follow(rate)
        self.forest.follow(rate)
        lag = min(max(int(_LAG_SHARE * age), 1), _LONGEST_LAG)
        fade(self.stack, lag / (_BLEND_MEMORY * age))
        status["due"], status["changed"] = age + lag, 0
