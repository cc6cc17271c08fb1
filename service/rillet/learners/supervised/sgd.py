"""What the learners on compiled gradient steps share: running a kernel, and its two faces."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import source_field
from rillet.kernels import F64, I64, Bools, as_int, inner_kernel
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import (
    CLIP,
    MAX_MAGNITUDE,
    SAMPLE_EVERY,
    SCALE,
    SCALE_FIELDS,
    is_young,
    observe,
    relative_weight,
    unit,
)
from rillet.learners.supervised.base import NO_TARGETS, Classifier, Regressor
from rillet.learners.supervised.encoding import Encoder, Examples
from rillet.learners.supervised.explain import strongest
from rillet.learners.supervised.forgetting import Forgets, Value
from rillet.learners.supervised.layer import Layer, StepSize
from rillet.learners.supervised.ranges import Ranges
from rillet.learners.supervised.spec import SgdClassifierSpec, SgdRegressorSpec, SgdSpec
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import FRESH, PART, Records, Stateful, Stored, require

PROGRESS = uniform_record(np.float64, "events mean_weight")
_COPIED_BYTES_PER_S = 2e9
_TARGET_CLIP = 100.0
_SUMMARY_FIELDS = 100
EXAMPLES: tuple[Json, ...] = ({}, {"batch_size": 7, "l2": 0.001, "decay": 0.001})
VALUE, SPREAD, IS_STEADY, LAGGED_VALUE = range(4)
"""The columns of a regression's answer; see `Interval`."""


class Settings(NamedTuple):
    learning_rate: float
    decay: float
    l2: float
    batch_size: int
    seed: int
    is_regression: bool
    is_median: bool


class SgdOutputs(NamedTuple):
    values: F64
    """For each row, the probability of each class, or the value and its spread."""
    effects: F64
    """For each number, then each token, then each row's recent labels; empty if not asked for."""
    drifted: Bools
    """The rows at which the model took a jump in its loss for drift."""


@inner_kernel(inline="llvm")
def is_learned(rows: Examples, row: int) -> bool:
    return len(rows.targets) > 0 and (
        not len(rows.weights) or rows.weights[row] >= 1 / MAX_MAGNITUDE
    )


@inner_kernel
def begin_event(progress: RecordArray, rows: Examples, row: int) -> float:
    """Counts the event and returns its relative weight, or 0 if it is not to be learned."""
    if not is_learned(rows, row):
        return 0.0
    weight = min(rows.weights[row], MAX_MAGNITUDE) if len(rows.weights) else 1.0
    own = progress[0]
    own.events += 1
    if len(rows.weights):
        weight, own.mean_weight = relative_weight(own.mean_weight, weight, own.events)
    return weight


@inner_kernel
def effect_entry(rows: Examples, row: int, at: int) -> int:
    """From a place among a row's numbers and then tokens to the place in `SgdOutputs.effects`."""
    entry: int = rows.numbers.starts[row] + at
    if entry >= rows.numbers.starts[row + 1]:
        entry += len(rows.numbers.values) + rows.tokens.starts[row] - rows.numbers.starts[row + 1]
    return entry


@inner_kernel
def pace_at(settings: Settings, events: float, weight: float) -> StepSize:
    rate = settings.learning_rate / (1 + settings.decay * events)
    return StepSize(rate, settings.l2, 1 / settings.batch_size, weight)


@inner_kernel
def scaled_target(target_scale: RecordArray, target: float) -> float:
    deviation = (target - target_scale[0].center) * target_scale[0].inverse_scale
    return min(max(deviation, -_TARGET_CLIP), _TARGET_CLIP)


@inner_kernel
def observe_target(target_scale: RecordArray, target: float, events: int) -> None:
    column = as_int(0)
    is_far = abs(scaled_target(target_scale, target)) > CLIP
    is_unsettled = is_young(target_scale, column) or not unit(target_scale, column)
    if events % SAMPLE_EVERY == 0 or is_far or is_unsettled:
        observe(target_scale, column, target)


class SgdModel(Stateful, ABC):
    """Scores rows, for two classes until more are added, or for a regression."""

    stored = Stored(
        {
            "{encoder,linear}": PART,
            "target_scale": Records("=", SCALE_FIELDS),
            "progress": Records("", "events mean_weight"),
        }
    )

    def __init__(self, spec: SgdSpec, is_regression: bool) -> None:
        self._is_regression = is_regression
        self.encoder = Encoder(spec.max_categories)
        self.target_scale = np.zeros(1, SCALE)
        self.progress = np.zeros(1, PROGRESS)
        self.linear = Layer(1, spec.batch_size > 1)

    def loaded(self) -> None:
        size = self.array_bytes()
        self.reserve(0, 0)
        require(self.array_bytes() == size and 0 <= self.events < 2**62, "tables of weights")

    @property
    def width(self) -> int:
        """The number of scores."""
        return self.linear.width

    @property
    def events(self) -> float:
        return float(self.progress["events"][0])

    @abstractmethod
    def sized(self, columns: int, scores: int) -> tuple[float, float, int]:
        """Rough seconds for a row and for a value, and bytes, at this size."""

    def is_slow(self, rows: int) -> bool:
        return False

    def cost(self, extent: Extent, scores: int) -> Cost:
        known, width = len(self.encoder.scales), self.width
        scores = max(scores, width)
        row_s, value_s, size = self.sized(max(extent.columns, known), scores)
        size += 4 * self.encoder.categories.capacity * (scores - width)
        # Each new class has every table copied.
        copying_s = (scores - width) * size / _COPIED_BYTES_PER_S
        seconds = extent.rows * row_s + extent.values * value_s + copying_s
        return Cost(seconds, size - self.sized(known, width)[2])

    @abstractmethod
    def advance(
        self, spec: Any, settings: Settings, rows: Examples, start: int, out: SgdOutputs
    ) -> int:
        """Runs the kernel from row `start`, and returns the row where it ran out of room."""

    @abstractmethod
    def reserve(self, columns: int, new_categories: int) -> None:
        """Makes room in every table."""

    @abstractmethod
    def column_effects(self) -> tuple[F64, F64]:
        """Each column's slope for each score, and the variance that it gives the scores."""

    def forget(self, value: Value, column: int, words_column: int | None) -> None:
        self.clear_categories(self.encoder.forget(value, column, words_column))

    def clear_categories(self, rows: I64) -> None:
        self.linear.clear(NONE - rows)

    def add_class(self) -> None:
        self.linear.add_class()
        self.encoder.limit_for(self.width)

    def run(self, spec: SgdSpec, batch: Batch, targets: F64, detail: bool) -> SgdOutputs:
        weighted = len(targets) and "weight" in batch.amounts
        weights = batch.weights() if weighted else NO_TARGETS
        lookups = self.encoder.look_up(batch.tokens)
        rows = Examples(batch.numbers, batch.tokens, lookups, targets, weights, batch.late)
        settings = Settings(
            float(spec.learning_rate),
            float(spec.decay),
            float(spec.l2),
            spec.batch_size,
            spec.seed,
            self._is_regression,
            isinstance(spec, SgdRegressorSpec) and spec.objective == "median",
        )
        entries = len(batch.numbers.values) + len(batch.tokens.values) + batch.size
        out = SgdOutputs(
            np.empty((batch.size, LAGGED_VALUE + 1 if self._is_regression else max(self.width, 2))),
            np.zeros(entries) if detail else NO_TARGETS,
            np.zeros(batch.size, np.bool_),
        )
        if len(targets):
            if len(batch.fields) > len(self.encoder.scales):
                self.reserve(len(batch.fields), 0)
            self.encoder.scale_waves(batch.fields)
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
                per_unit = (sign * slopes[column] * min(scale / step, MAX_MAGNITUDE)).tolist()
                by_class = dict(zip(keys, per_unit, strict=False))
                entry["weight"] = per_unit[0] if self.width == 1 else by_class
        ranked = sorted(described.values(), key=lambda entry: -entry["importance"])
        return [e | {"importance": float(e["importance"])} for e in ranked[:_SUMMARY_FIELDS]]


def _scores_for(classes: int) -> int:
    return classes if classes > 2 else 1


class SgdClassifier(Classifier[SgdClassifierSpec], Forgets):
    model_type: ClassVar[type[SgdModel]]
    examples = EXAMPLES

    stored = Stored(
        {"{model,ranges}": PART}, name="sgd", upgrades=[lambda state: state | {"ranges": FRESH}]
    )

    def __init__(self, spec: SgdClassifierSpec) -> None:
        super().__init__(spec)
        self.ranges = Ranges()
        self.model = self.model_type(spec, is_regression=False)

    def loaded(self) -> None:
        require(self.model.width == _scores_for(len(self.classes)), "classes")

    def is_slow(self, rows: int) -> bool:
        return self.model.is_slow(rows)

    def forget(self, value: Value, column: int, words_column: int | None) -> None:
        self.model.forget(value, column, words_column)

    def cost(self, extent: Extent) -> Cost:
        return self.model.cost(extent, _scores_for(self.answer_size(extent.outline, False)))

    def class_added(self) -> None:
        if len(self.classes) > 2:
            self.model.add_class()

    def learn_classes(self, batch: Batch, truth: I64, detail: bool) -> Outputs:
        return self._run(batch, truth.astype(np.float64), detail)

    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        return self._run(batch, NO_TARGETS, detail)

    def _run(self, batch: Batch, targets: F64, detail: bool) -> Outputs:
        batch = self.ranges.held(batch, len(targets) > 0)
        probabilities, effects, drifted = self.model.run(self.spec, batch, targets, detail)
        if len(self.classes) < 2:
            probabilities, effects = np.ones((batch.size, len(self.classes))), 0 * effects
        explained = strongest(batch, effects) if detail else {}
        return {"probabilities": probabilities, "drifted": drifted} | explained

    def summary(self, fields: list[str]) -> Json:
        # A single score favours the second class, but users are told of the positive one.
        sign = -1 if self.positive_class() == 0 else 1
        weights = self.model.feature_weights(fields, sign, self.classes.keys)
        return super().summary(fields) | {"weights": weights}


class SgdRegressor(Regressor[SgdRegressorSpec], Forgets):
    model_type: ClassVar[type[SgdModel]]
    examples = EXAMPLES

    stored = Stored({"model": PART})

    def __init__(self, spec: SgdRegressorSpec) -> None:
        super().__init__(spec)
        self.model = self.model_type(spec, is_regression=True)

    def loaded(self) -> None:
        require(self.model.width == 1, "weights")

    @property
    def objective(self) -> str:
        return self.spec.objective

    def is_slow(self, rows: int) -> bool:
        return self.model.is_slow(rows)

    def forget(self, value: Value, column: int, words_column: int | None) -> None:
        self.model.forget(value, column, words_column)

    def cost(self, extent: Extent) -> Cost:
        return self.model.cost(extent, 1)

    def learn_values(self, batch: Batch, targets: F64, detail: bool) -> Outputs:
        answers, effects, _ = self.model.run(self.spec, batch, targets, detail)
        names = "value", "spread", "is_steady", "lagged_value"
        outputs = dict(zip(names, np.ascontiguousarray(answers.T), strict=True))
        return outputs | (strongest(batch, effects) if detail else {})

    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        return self.learn_values(batch, NO_TARGETS, detail)

    def summary(self, fields: list[str]) -> Json:
        return {"weights": self.model.feature_weights(fields, 1, [])}
