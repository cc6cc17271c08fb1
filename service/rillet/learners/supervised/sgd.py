"""What the learners on compiled gradient steps share: running a kernel, and its two faces."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import source_field
from rillet.kernels import F64, I64, as_int, inner_kernel
from rillet.learners.base import Json, Outputs
from rillet.learners.state import Stateful
from rillet.learners.supervised.base import NO_TARGETS, Classifier, Regressor
from rillet.learners.supervised.encoding import Encoder, Rows
from rillet.learners.supervised.explain import strongest
from rillet.learners.supervised.interval import LARGEST
from rillet.learners.supervised.layer import Layer, Pace
from rillet.learners.supervised.scaling import (
    CENTER,
    CLIP,
    INVERSE_SCALE,
    SAMPLE_EVERY,
    STATISTICS,
    is_young,
    observe,
    unit,
)
from rillet.learners.supervised.spec import SgdClassifierSpec, SgdRegressorSpec, SgdSpec

# Positions in Model.progress.
EVENTS, MEAN_WEIGHT = range(2)
_WEIGHT_WINDOW = 10_000
_TARGET_CLIP = 100.0
_SUMMARY_FIELDS = 100
EXAMPLES: tuple[Json, ...] = ({}, {"batch_size": 7, "l2": 0.001, "decay": 0.001})


class Settings(NamedTuple):
    learning_rate: float
    decay: float
    l2: float
    batch_size: int
    seed: int
    is_regression: bool


class Answers(NamedTuple):
    values: F64
    """For each row, the probability of each class, or the value and its spread."""
    effects: F64
    """For each number, then each token, then each row's recent labels; empty if not asked for."""


@inner_kernel
def begin_event(progress: F64, rows: Rows, row: int) -> float:
    """Counts the event and returns its relative weight, or 0 if it is not to be learned."""
    weight = min(rows.weights[row], LARGEST) if len(rows.weights) else 1.0
    if weight < 1 / LARGEST or not len(rows.targets):
        return 0.0
    progress[EVENTS] += 1
    if len(rows.weights):
        window = min(progress[EVENTS], _WEIGHT_WINDOW)
        progress[MEAN_WEIGHT] += (weight - progress[MEAN_WEIGHT]) / window
        weight /= max(progress[MEAN_WEIGHT], weight / _WEIGHT_WINDOW)
    return weight


@inner_kernel
def effect_entry(rows: Rows, row: int, at: int) -> int:
    """From a place among a row's numbers and then tokens to the place in `Answers.effects`."""
    entry: int = rows.numbers.starts[row] + at
    if entry >= rows.numbers.starts[row + 1]:
        entry += len(rows.numbers.values) + rows.tokens.starts[row] - rows.numbers.starts[row + 1]
    return entry


@inner_kernel
def pace_at(settings: Settings, events: float, weight: float) -> Pace:
    rate = settings.learning_rate / (1 + settings.decay * events)
    return Pace(rate, settings.l2, 1 / settings.batch_size, weight)


@inner_kernel
def scaled_target(target_scale: F64, target: float) -> float:
    deviation = (target - target_scale[0, CENTER]) * target_scale[0, INVERSE_SCALE]
    return min(max(deviation, -_TARGET_CLIP), _TARGET_CLIP)


@inner_kernel
def observe_target(target_scale: F64, target: float, events: int) -> None:
    column = as_int(0)
    is_far = abs(scaled_target(target_scale, target)) > CLIP
    is_unsettled = is_young(target_scale, column) or not unit(target_scale, column)
    if events % SAMPLE_EVERY == 0 or is_far or is_unsettled:
        observe(target_scale, column, target)


class Model(Stateful, ABC):
    """Scores rows, for two classes until more are added, or for a regression."""

    def __init__(self, spec: SgdSpec, is_regression: bool) -> None:
        self._is_regression = is_regression
        self.encoder = Encoder(spec.max_categories)
        self.target_scale = np.zeros((1, STATISTICS))
        self.progress = np.zeros(2)
        self.linear = Layer(1, spec.batch_size > 1)

    @property
    def width(self) -> int:
        """The number of scores."""
        return int(self.linear.table.weights.shape[1])

    @abstractmethod
    def advance(self, spec: Any, settings: Settings, rows: Rows, start: int, out: Answers) -> int:
        """Runs the kernel from row `start`, and returns the row where it ran out of room."""

    @abstractmethod
    def reserve(self, columns: int, new_categories: int) -> None:
        """Makes room in every table."""

    @abstractmethod
    def column_effects(self) -> tuple[F64, F64]:
        """Each column's slope for each score, and the variance that it gives the scores."""

    def add_class(self) -> None:
        self.linear.add_class()
        self.encoder.limit_for(self.width)

    def run(self, spec: SgdSpec, batch: Batch, targets: F64, detail: bool) -> Answers:
        weighted = len(targets) and "weight" in batch.amounts
        weights = batch.weights() if weighted else NO_TARGETS
        lookups = self.encoder.look_up(batch.tokens)
        rows = Rows(batch.numbers, batch.tokens, lookups, targets, weights, batch.late)
        settings = Settings(
            float(spec.learning_rate),
            float(spec.decay),
            float(spec.l2),
            spec.batch_size,
            spec.seed,
            self._is_regression,
        )
        entries = len(batch.numbers.values) + len(batch.tokens.values) + batch.size
        out = Answers(
            np.empty((batch.size, max(self.width, 2))), np.zeros(entries) if detail else NO_TARGETS
        )
        if len(targets) and len(batch.fields) > len(self.encoder.scales):
            self.reserve(len(batch.fields), 0)
        row = 0
        while (row := self.advance(spec, settings, rows, row, out)) < batch.size:
            held = (t.starts[row + 1] - t.starts[row] for t in (batch.numbers, batch.tokens))
            self.reserve(len(batch.fields), int(sum(held)))
        return out

    def feature_weights(self, fields: list[str], sign: int, keys: list[str]) -> list[Json]:
        """The strongest fields, with each number's slope in the user's units."""
        slopes, variances = self.column_effects()
        described: dict[str, Json] = {}
        scale = unit(self.target_scale, 0) if self._is_regression else 1.0
        for column, name in enumerate(fields[: len(variances)]):
            source = source_field(name)
            entry = described.setdefault(source, {"field": source, "importance": 0.0})
            entry["importance"] = np.hypot(entry["importance"], scale * variances[column] ** 0.5)
            if name == source and (step := unit(self.encoder.scales, column)):
                per_unit = (sign * slopes[column] * min(scale / step, LARGEST)).tolist()
                by_class = dict(zip(keys, per_unit, strict=False))
                entry["weight"] = per_unit[0] if self.width == 1 else by_class
        ranked = sorted(described.values(), key=lambda entry: -entry["importance"])
        return [e | {"importance": float(e["importance"])} for e in ranked[:_SUMMARY_FIELDS]]


class SgdClassifier(Classifier[SgdClassifierSpec]):
    model_type: ClassVar[type[Model]]
    examples = EXAMPLES

    def __init__(self, spec: SgdClassifierSpec) -> None:
        super().__init__(spec)
        self.model = self.model_type(spec, is_regression=False)

    def class_added(self) -> None:
        if len(self.classes) > 2:
            self.model.add_class()

    def learn_classes(self, batch: Batch, truth: I64, detail: bool) -> Outputs:
        return self._run(batch, truth.astype(np.float64), detail)

    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        return self._run(batch, NO_TARGETS, detail)

    def _sign(self) -> int:
        """A single score favours the second class, but users are told of the positive one."""
        return -1 if self.positive_class() == 0 else 1

    def _run(self, batch: Batch, targets: F64, detail: bool) -> Outputs:
        probabilities, effects = self.model.run(self.spec, batch, targets, detail)
        if len(self.classes) < 2:
            probabilities, effects = np.ones((batch.size, len(self.classes))), 0 * effects
        explained = strongest(batch, self._sign() * effects) if detail else {}
        return {"probabilities": probabilities} | explained

    def summary(self, fields: list[str]) -> Json:
        weights = self.model.feature_weights(fields, self._sign(), self.classes.keys)
        return super().summary(fields) | {"weights": weights}


class SgdRegressor(Regressor[SgdRegressorSpec]):
    model_type: ClassVar[type[Model]]
    examples = EXAMPLES

    def __init__(self, spec: SgdRegressorSpec) -> None:
        super().__init__(spec)
        self.model = self.model_type(spec, is_regression=True)

    def learn_values(self, batch: Batch, targets: F64, detail: bool) -> Outputs:
        answers, effects = self.model.run(self.spec, batch, targets, detail)
        value, spread = np.ascontiguousarray(answers.T)
        return {"value": value, "spread": spread} | (strongest(batch, effects) if detail else {})

    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        return self.learn_values(batch, NO_TARGETS, detail)

    def summary(self, fields: list[str]) -> Json:
        return {"weights": self.model.feature_weights(fields, 1, [])}
