"""Logistic, softmax and linear regression by stochastic gradient descent on scaled fields."""

from typing import Any, NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F32, F64, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import CLIP, SAMPLE_EVERY, is_young, scaled, unit
from rillet.learners.supervised.encoding import (
    Examples,
    Vocabulary,
    category_slot,
    count_categories,
    fetch_tokens,
    has_room,
    longest_row,
    observe_numbers,
    token_row,
)
from rillet.learners.supervised.layer import (
    BIAS,
    Inputs,
    Table,
    clear_slot,
    descend,
    finish_batch,
    level,
    weigh,
)
from rillet.learners.supervised.loss import (
    aim_at,
    class_miss,
    likeliest,
    to_probabilities,
    value_miss,
)
from rillet.learners.supervised.sgd import (
    IS_STEADY,
    LAGGED_VALUE,
    SPREAD,
    VALUE,
    Settings,
    SgdClassifier,
    SgdModel,
    SgdOutputs,
    SgdRegressor,
    begin_event,
    effect_entry,
    observe_target,
    pace_at,
    scaled_target,
)
from rillet.learners.supervised.spec import SgdClassifierSpec, SgdRegressorSpec, SgdSpec
from rillet.learners.supervised.trend import (
    carry_input,
    carry_output,
    follow_number,
    follow_target,
    numbers_trend,
    target_trends,
)
from rillet.state.records import RecordArray
from rillet.state.stateful import FIXED, Stored

FIRST_NUMBER = BIAS + 1
_SHIFTED_BIAS = 0.1
_ERROR_RATE = 0.01
_ERROR_CLIP = 10.0
"""An error counts as at most so many typical errors, or as far as the target's scale reaches."""
_MEDIAN_TOLERANCE = 0.2


class _State(NamedTuple):
    scales: RecordArray
    known: Vocabulary
    target_scale: RecordArray
    progress: RecordArray
    typical_error: F64
    table: Table


@inner_kernel(inline="llvm")
def _read_numbers(
    scales: RecordArray, numbers: Sparse, row: int, inputs: Inputs
) -> tuple[int, bool]:
    """Returns the count of inputs, and whether any column's scale is still young."""
    first, last = numbers.starts[row], numbers.starts[row + 1]
    columns, values, has_young = numbers.columns[first:last], numbers.values[first:last], False
    for at in range(len(columns)):
        column: Any = np.uint32(columns[at])  # Unsigned indices need no test for wrapping.
        if column < len(scales):
            inputs.slots[at + 1] = FIRST_NUMBER + column
            inputs.values[at + 1] = scaled(scales, column, values[at])
            has_young |= is_young(scales, column)
        else:
            inputs.slots[at + 1], inputs.values[at + 1] = BIAS, 0
    return 1 + len(columns), has_young


@inner_kernel
def _follow_trend(state: _State, rows: Examples, row: int, sampled: bool) -> None:
    weights, numbers = state.table.weights, rows.numbers
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column = as_int(numbers.columns[at])
        move = follow_number(state.scales, column, numbers.values[at], sampled)
        carry_input(weights, FIRST_NUMBER + column, move)
    carry_output(weights, follow_target(state.target_scale, rows.targets[row]))


@inner_kernel
def _observe_beside_bias(
    target_scale: RecordArray, weights: F32, target: float, events: int
) -> float:
    """Observes the target, and returns the change to the bias."""
    bias = weights[BIAS, 0]
    level = target_scale[0].center + bias * unit(target_scale, as_int(0))
    observe_target(target_scale, target, events)
    if abs(bias) > _SHIFTED_BIAS:
        # The bias has already followed a shift, so the centre must not add it again.
        weights[BIAS, 0] = scaled_target(target_scale, level)
    return weights[BIAS, 0] - bias  # type: ignore[no-any-return]


@kernel
def _run(
    state: _State,
    settings: Settings,
    rows: Examples,
    start: int,
    inputs: Inputs,
    scores: F32,
    out: SgdOutputs,
) -> int:
    scales, known, target_scale, progress, typical_error, table = state
    numbers, tokens = rows.numbers, rows.tokens
    inputs.slots[0], inputs.values[0] = BIAS, 1
    for row in range(start, len(out.values)):
        first_token, last_token = tokens.starts[row], tokens.starts[row + 1]
        if len(rows.targets) and not has_room(known.ids, last_token - first_token):
            return row
        weight = begin_event(progress, rows, row)
        learning = weight > 0
        count, has_young = _read_numbers(scales, numbers, row, inputs)
        first_category = count
        fetch_tokens(known, table, rows, row + 1)
        for at in range(first_token, last_token):
            found = token_row(known, rows, at, learning)
            inputs.slots[count], inputs.values[count] = category_slot(found), found != NONE
            if learning and known.counts[found] == 0:
                clear_slot(table, category_slot(found))
            count += 1

        weigh(table.weights, inputs, count, scores)
        answer, score, scale = out.values[row], scores[0], 1.0
        if settings.is_regression:
            scale = unit(target_scale, 0)
            answer[VALUE], answer[SPREAD] = target_scale[0].center + score * scale, 1
            answer[IS_STEADY], answer[LAGGED_VALUE] = False, np.nan
        else:
            to_probabilities(scores, answer)
        if len(out.effects):
            aim_at(likeliest(answer, len(scores)), scores)
            for at in range(count - 1):
                entry = effect_entry(rows, row, at)
                for output in range(len(scores)):
                    part = table.weights[inputs.slots[at + 1], output] * inputs.values[at + 1]
                    out.effects[entry] += scale * scores[output] * part
        if not learning:
            continue

        events, gradient = int(progress[0].events), scores
        count_categories(known.counts, inputs, first_category, count)
        sampled, trends = events % SAMPLE_EVERY == 0, False
        if settings.is_regression:
            label = rows.targets[row]
            if has_young or sampled:
                trends = target_trends(target_scale, label, float(score))
                trends = trends and numbers_trend(scales, numbers, row, sampled)
            if not trends:
                score += _observe_beside_bias(target_scale, table.weights, label, events)
            error = score - scaled_target(target_scale, label)
            limit = max(_ERROR_CLIP * typical_error[0], CLIP)
            typical_error[0] += _ERROR_RATE * (min(abs(error), limit) - typical_error[0])
            if settings.is_median:
                limit = _MEDIAN_TOLERANCE * typical_error[0] or limit
            miss = value_miss(error, limit, gradient)
        else:
            miss = class_miss(answer, int(rows.targets[row]), gradient)
            level(table, inputs, gradient, miss, pace_at(settings, events, weight), events)
        descend(table, inputs, count, gradient, miss, pace_at(settings, events, weight))
        if trends:
            _follow_trend(state, rows, row, sampled)
        elif has_young or sampled:
            observe_numbers(scales, numbers, row, sampled)
        if settings.batch_size > 1 and events % settings.batch_size == 0:
            finish_batch(table)
    return len(out.values)


class Linear(SgdModel):
    stored = Stored({"typical_error": FIXED})

    def __init__(self, spec: SgdSpec, is_regression: bool) -> None:
        super().__init__(spec, is_regression)
        self.typical_error = np.zeros(1)
        self.reserve(0, 0)

    def sized(self, columns: int, scores: int) -> tuple[float, float, int]:
        return 5e-7 + 2e-8 * scores, 2e-8 + 5e-10 * scores, columns * (44 + 4 * scores)

    def reserve(self, columns: int, new_categories: int) -> None:
        encoder = self.encoder
        encoder.reserve(columns, new_categories)
        self.linear.reserve(FIRST_NUMBER + len(encoder.scales), encoder.categories.capacity)

    def advance(
        self, spec: SgdSpec, settings: Settings, rows: Examples, start: int, out: SgdOutputs
    ) -> int:
        scales, known = self.encoder.scales, self.encoder.vocabulary()
        state = _State(
            scales, known, self.target_scale, self.progress, self.typical_error, self.linear.table
        )
        inputs = Inputs.room_for(1 + longest_row(rows.numbers.starts, rows.tokens.starts))
        return _run(state, settings, rows, start, inputs, np.empty(self.width, np.float32), out)

    def column_effects(self) -> tuple[F64, F64]:
        encoder, weights = self.encoder, self.linear.table.weights.astype(np.float64)
        columns, used = len(encoder.scales), encoder.categories.used
        slopes = weights[FIRST_NUMBER:][:columns]
        shares = encoder.category_counts[:used] / max(self.events, 1)
        squares = np.square(weights[::-1][:used]).mean(axis=1)
        of_categories = np.bincount(encoder.category_columns[:used], shares * squares, columns)
        return slopes, np.square(slopes).mean(axis=1) + of_categories


class LinearClassifier(SgdClassifier):
    algorithm = "linear"
    spec_type = SgdClassifierSpec
    model_type = Linear
    merge = "rillet.learners.merging.linear:merge"


class LinearRegressor(SgdRegressor):
    algorithm = "linear"
    spec_type = SgdRegressorSpec
    model_type = Linear
    merge = "rillet.learners.merging.linear:merge"
