"""Logistic, softmax and linear regression by stochastic gradient descent on scaled fields."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, tight_kernel
from rillet.learners.ids import NONE
from rillet.learners.supervised.encoding import (
    Rows,
    Vocabulary,
    category_row,
    category_slot,
    has_room,
    observe_numbers,
)
from rillet.learners.supervised.interval import followed_size
from rillet.learners.supervised.layer import (
    BIAS,
    Inputs,
    Table,
    add_outputs,
    clear_slot,
    descend,
    finish_batch,
    size_steps,
)
from rillet.learners.supervised.loss import class_gradient, explained_direction, to_probabilities
from rillet.learners.supervised.scaling import (
    CENTER,
    INVERSE_SCALE,
    SAMPLE_EVERY,
    is_young,
    observe,
    scaled,
    unit,
)
from rillet.learners.supervised.sgd import (
    EVENTS,
    TYPICAL_ERROR,
    Answers,
    Model,
    Settings,
    SgdClassifier,
    SgdRegressor,
    begin_event,
    pace_at,
)
from rillet.learners.supervised.spec import SgdClassifierSpec, SgdRegressorSpec, SgdSpec

FIRST_NUMBER = BIAS + 1
_ERROR_RATE = 0.01
_ERROR_CLIP = 10.0
"""An error counts as at most so many typical errors, or one unit of the target's scale."""


class _State(NamedTuple):
    scales: F64
    known: Vocabulary
    target_scale: F64
    progress: F64
    table: Table


@tight_kernel
def _run(
    state: _State,
    settings: Settings,
    rows: Rows,
    start: int,
    inputs: Inputs,
    scores: F32,
    out: Answers,
) -> int:
    scales, known, target_scale, progress, table = state
    numbers, tokens, learning = rows.numbers, rows.tokens, len(rows.targets) > 0
    inputs.slots[0], inputs.values[0] = BIAS, 1
    for row in range(start, len(out.values)):
        first_token, last_token = tokens.starts[row], tokens.starts[row + 1]
        if learning and not has_room(known.index, last_token - first_token):
            return row
        count = 1
        for at in range(numbers.starts[row], numbers.starts[row + 1]):
            column = numbers.columns[at]
            if column < len(scales):
                inputs.slots[count] = FIRST_NUMBER + column
                inputs.values[count] = scaled(scales, column, numbers.values[at])
            else:
                inputs.slots[count], inputs.values[count] = BIAS, 0
            count += 1
        for at in range(first_token, last_token):
            found = category_row(known, tokens.columns[at], tokens.values[at], learning)
            inputs.slots[count], inputs.values[count] = category_slot(found), found != NONE
            if learning and known.counts[found] == 0:
                clear_slot(table, category_slot(found))
            count += 1

        for at in range(len(scores)):
            scores[at] = 0
        add_outputs(table.weights, inputs, count, scores)
        answer, score, scale = out.values[row], scores[0], 1.0
        if settings.is_regression:
            scale = unit(target_scale, 0)
            answer[0], answer[1] = target_scale[0, CENTER] + score * scale, 1
        else:
            to_probabilities(scores, answer)
        if len(out.effects):
            explained_direction(answer, scores)
            for at in range(1, count):
                entry = numbers.starts[row] + at - 1
                if entry >= numbers.starts[row + 1]:
                    entry += len(numbers.values) + first_token - numbers.starts[row + 1]
                for output in range(len(scores)):
                    weight = table.weights[inputs.slots[at], output]
                    out.effects[entry] += scale * scores[output] * weight * inputs.values[at]
        weight = begin_event(progress, rows, row) if learning else 0.0
        if not weight:
            continue

        events, gradient = int(progress[EVENTS]), scores
        sampled = events % SAMPLE_EVERY == 0
        observe_numbers(scales, numbers, row, sampled)
        if settings.is_regression:
            if sampled or is_young(target_scale, 0) or not scale:
                observe(target_scale, 0, rows.targets[row])
            deviation = rows.targets[row] - target_scale[0, CENTER]
            error = score - deviation * target_scale[0, INVERSE_SCALE]
            limit = max(_ERROR_CLIP * progress[TYPICAL_ERROR], 1.0)
            gradient[0] = error = min(max(error, -limit), limit)
            size = min(abs(error), _ERROR_CLIP)
            progress[TYPICAL_ERROR] = followed_size(progress[TYPICAL_ERROR], size, _ERROR_RATE)
            energy = curvature = 1.0
        else:
            wrong = class_gradient(answer, int(rows.targets[row]), gradient)
            energy, curvature = wrong * wrong, wrong * (1 - wrong / 2) / 2
        pace = pace_at(settings, events)
        reach = size_steps(table.energies, inputs, count, weight * energy, pace)
        descend(table, inputs, count, gradient, weight / (1 + weight * curvature * reach), pace)
        if settings.batch_size > 1 and events % settings.batch_size == 0:
            finish_batch(table)
    return len(out.values)


class Linear(Model):
    def __init__(self, spec: SgdSpec, is_regression: bool) -> None:
        super().__init__(spec, is_regression)
        self.reserve(0, 0)

    def reserve(self, columns: int, new_categories: int) -> None:
        encoder = self.encoder
        encoder.reserve(columns, new_categories)
        self.linear.reserve(FIRST_NUMBER + len(encoder.scales), encoder.categories.capacity)

    def advance(
        self, spec: SgdSpec, settings: Settings, rows: Rows, start: int, out: Answers
    ) -> int:
        scales, known = self.encoder.scales, self.encoder.vocabulary()
        state = _State(scales, known, self.target_scale, self.progress, self.linear.table)
        inputs = Inputs.room_for(1 + len(rows.numbers.values) + len(rows.tokens.values))
        return _run(state, settings, rows, start, inputs, np.empty(self.width, np.float32), out)

    def number_weights(self, columns: int) -> F64:
        return self.linear.table.weights[FIRST_NUMBER:][:columns].astype(np.float64)


class LinearClassifier(SgdClassifier):
    algorithm = "linear"
    spec_type = SgdClassifierSpec
    model_type = Linear


class LinearRegressor(SgdRegressor):
    algorithm = "linear"
    spec_type = SgdRegressorSpec
    model_type = Linear
