"""What classifiers and regressors do whatever their algorithm."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from rillet.errors import Invalid
from rillet.events.batch import Batch, Label, Labels, label_identity
from rillet.kernels import F64, I64
from rillet.learners.base import Json, Learner, Outputs, stack_outputs
from rillet.learners.common.running import MAX_MAGNITUDE
from rillet.learners.common.samples import table_events
from rillet.learners.supervised.classes import UNKNOWN, Classes
from rillet.learners.supervised.decision import Decision, Rule
from rillet.learners.supervised.explain import explanation_bytes, with_explanations
from rillet.learners.supervised.interval import Interval
from rillet.learners.supervised.spec import ClassifierSpec, RegressorSpec, as_in_events
from rillet.state.stateful import FRESH, PART, State, Stored

ClassifierSpecType = TypeVar("ClassifierSpecType", bound=ClassifierSpec)
RegressorSpecType = TypeVar("RegressorSpecType", bound=RegressorSpec)
NO_TARGETS = np.zeros(0)
_NO_TRUTHS = np.zeros(0, np.int64)


def _labels(batch: Batch) -> Labels:
    assert batch.labels is not None
    return batch.labels


def _add_decision(state: State) -> State:
    """A threshold that is in use must go on meaning the same class."""
    return state | {"decision": FRESH, "may_prefer_rare": False}


class Classifier(Learner[ClassifierSpecType]):
    """Cuts batches where a class first appears, so an algorithm sees a fixed set in each call."""

    kind = "classifier"

    stored = Stored(
        {"{classes,decision}": PART, "may_prefer_rare": bool},
        name="classifier",
        upgrades=[_add_decision],
    )

    def __init__(self, spec: ClassifierSpecType) -> None:
        super().__init__(spec)
        self.classes = Classes()
        self.decision = Decision()
        self.may_prefer_rare = True

    @abstractmethod
    def learn_classes(self, batch: Batch, truth: I64, detail: bool) -> Outputs:
        """Learns each row's class index, and returns what `estimate` would have before it."""

    @abstractmethod
    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        """`probabilities`, with a column for each of `classes`, of which there may be none.

        With two classes, `effects` are toward the second.
        """

    def class_added(self) -> None:
        """Called when `classes` has grown by one."""

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        events = table_events(count, seed)
        for row, event in enumerate(events):
            comes_late = row > count // 4 and event["width"] > 5
            event["y"] = "wide" if comes_late else "tall" if event["height"] > 750 else "short"
        return events

    def answer_size(self, batch: Batch, detail: bool) -> int:
        return max(min(len(self.classes) + len(self._arriving(batch)), self.spec.max_classes), 1)

    def _arriving(self, batch: Batch) -> set[Label]:
        given = batch.labels.values if batch.labels else ()
        return {label for label in given if self.classes.index(label) == UNKNOWN}

    def answer_bytes(self, batch: Batch, detail: bool, name_bytes: int) -> int:
        texts = [len(str(key).encode()) for key in (*self.classes.keys, *self._arriving(batch))]
        explained = detail * explanation_bytes(name_bytes)
        return (
            super().answer_bytes(batch, detail, 0) + sum(texts) + max(texts, default=0) + explained
        )

    def rule(self) -> Rule | None:
        """None unless there are exactly two classes, and the positive one is among them."""
        classes, spec = self.classes, self.spec
        named = spec.positive_label
        if len(classes) != 2 or (named is not None and classes.index(named) == UNKNOWN):
            return None
        return Rule(
            classes.last_in_order if named is None else classes.index(named),
            named is None and self.may_prefer_rare and classes.are_names,
            float(spec.threshold),
            float(spec.precision_target or 0),
        )

    def positive_class(self) -> int:
        """The index of the positive one of exactly two classes, else -1."""
        rule = self.rule()
        return self.decision.positive(rule) if rule else UNKNOWN

    def class_named(self, label: Label) -> int:
        return self.classes.index(as_in_events(label) if isinstance(label, str) else label)

    def threshold(self) -> float | None:
        rule = self.rule()
        return self.decision.threshold(rule) if rule else None

    def retune(self, spec: ClassifierSpecType) -> None:
        before = self.rule()
        super().retune(spec)
        if (rule := self.rule()) and rule != before:
            self.decision.refit(rule)

    def admit(self, batch: Batch, coming: Sequence[Label] = ()) -> None:
        """The classes of `coming` have been promised a place."""
        promised = {
            label_identity(label) for label in coming if self.classes.index(label) == UNKNOWN
        }
        room = max(self.spec.max_classes - len(self.classes) - len(promised), 0)
        if len(_labels(batch).values) <= room:
            return
        arrivals = self.classes.arrivals(_labels(batch))
        for row, label in [one for one in arrivals if label_identity(one[1]) not in promised][
            room:
        ]:
            raise Invalid(
                f"{label!r:.80} would be one class more than max_classes "
                f"({self.spec.max_classes}); raise it, or use a regressor to predict a quantity",
                row=row + 1,
                field=self.spec.target,
            )

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        parts, start = [], 0
        for row, label in self.classes.arrivals(_labels(batch)):
            if start < row:
                parts.append(self._learn_known(batch.slice(start, row), detail))
            first = batch.slice(row, row + 1)
            answer = self.predict(first, detail)
            self.classes.add(self.classes.spelled(label, self.spec.default_label))
            self.class_added()
            parts.append(answer | {"truth": self._learn_known(first, False)["truth"]})
            start = row + 1
        if start < batch.size or not parts:
            parts.append(self._learn_known(batch.slice(start, batch.size), detail))
        outputs = stack_outputs(parts)
        if missing := len(self.classes) - outputs["probabilities"].shape[1]:
            outputs["probabilities"] = np.pad(outputs["probabilities"], ((0, 0), (0, missing)))
        return outputs

    def _learn_known(self, batch: Batch, detail: bool) -> Outputs:
        truth = self.classes.indices(_labels(batch))
        outputs = self.learn_classes(batch, truth, detail)
        counted = (
            np.where(batch.weights() > 0, truth, UNKNOWN) if "weight" in batch.amounts else truth
        )
        return self._decided(outputs, counted) | {"truth": truth}

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._decided(self.estimate(batch, detail), _NO_TRUTHS)

    def _decided(self, outputs: Outputs, truths: I64) -> Outputs:
        probabilities = outputs["probabilities"]
        rows, known = probabilities.shape
        if rule := self.rule():
            label, positive = self.decision.decide(rule, probabilities, truths)
            if "effects" in outputs:
                outputs["effects"] *= 2 * positive[:, None] - 1
        else:
            label = probabilities.argmax(axis=1) if known else np.full(rows, UNKNOWN)
            if known == 1 and len(truths):
                self.decision.count_first_class(int(np.count_nonzero(truths != UNKNOWN)))
        return outputs | {"label": label, "known_classes": np.full(rows, known)}

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        labels, keys = [*self.classes.labels, None], self.classes.keys
        columns = (outputs[name].tolist() for name in ("label", "known_classes", "probabilities"))
        default = self.spec.default_label
        answers = [
            {
                "label": labels[label],
                "probabilities": dict(zip(keys, row[:known], strict=False))
                if known > 1
                else self.classes.first_probabilities(known, default),
            }
            for label, known, row in zip(*columns, strict=True)
        ]
        return with_explanations(answers, outputs, fields, self.spec.target)

    def summary(self, fields: list[str]) -> Json:
        positive = self.positive_class()
        return {
            "classes": list(self.classes.labels),
            "positive_label": None if positive == UNKNOWN else self.classes.labels[positive],
            "threshold": self.threshold(),
        }


class Regressor(Learner[RegressorSpecType]):
    kind = "regressor"

    stored = Stored({"interval": PART})

    def __init__(self, spec: RegressorSpecType) -> None:
        super().__init__(spec)
        self.interval = Interval()

    @property
    def objective(self) -> str:
        return "mean"

    @abstractmethod
    def learn_values(self, batch: Batch, targets: F64, detail: bool) -> Outputs:
        """Learns each row's target, and returns what `estimate` would have before it."""

    @abstractmethod
    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        """A finite `value`, and optionally `spread`: each row's likely error against the usual."""

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        events = table_events(count, seed)
        noise = np.random.default_rng(seed).normal(size=count).cumsum().tolist()
        for event, wander in zip(events, noise, strict=True):
            event["y"] = 3 * event["width"] + 5 * (event["city"] == "lima") + wander
        return events

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        targets = np.minimum(np.maximum(batch.amounts["target"], -MAX_MAGNITUDE), MAX_MAGNITUDE)
        return self.interval.around(self.learn_values(batch, targets, detail), targets)

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self.interval.around(self.estimate(batch, detail), NO_TARGETS)

    def answer_bytes(self, batch: Batch, detail: bool, name_bytes: int) -> int:
        return super().answer_bytes(batch, detail, 0) + detail * explanation_bytes(name_bytes)

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        columns = (outputs[name].tolist() for name in ("value", "low", "high"))
        answers = [
            {"value": value, "low": low, "high": high}
            for value, low, high in zip(*columns, strict=True)
        ]
        return with_explanations(answers, outputs, fields, self.spec.target)

    def summary(self, fields: list[str]) -> Json:
        return {}
