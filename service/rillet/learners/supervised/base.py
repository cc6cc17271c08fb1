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
from rillet.learners.supervised.explain import explanation_bytes, with_explanations
from rillet.learners.supervised.interval import Interval
from rillet.learners.supervised.spec import ClassifierSpec, RegressorSpec
from rillet.state.stateful import PART, Stored

ClassifierSpecType = TypeVar("ClassifierSpecType", bound=ClassifierSpec)
RegressorSpecType = TypeVar("RegressorSpecType", bound=RegressorSpec)
NO_TARGETS = np.zeros(0)


def _labels(batch: Batch) -> Labels:
    assert batch.labels is not None
    return batch.labels


class Classifier(Learner[ClassifierSpecType]):
    """Cuts batches where a class first appears, so an algorithm sees a fixed set in each call."""

    kind = "classifier"

    stored = Stored({"classes": PART})

    def __init__(self, spec: ClassifierSpecType) -> None:
        super().__init__(spec)
        self.classes = Classes()

    @abstractmethod
    def learn_classes(self, batch: Batch, truth: I64, detail: bool) -> Outputs:
        """Learns each row's class index, and returns what `estimate` would have before it."""

    @abstractmethod
    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        """`probabilities`, with a column for each of `classes`, of which there may be none."""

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

    def positive_class(self) -> int:
        """The index of the positive one of exactly two classes, else -1."""
        if len(self.classes) != 2:
            return UNKNOWN
        if self.spec.positive_label is None:
            return self.classes.last_in_order()
        return self.classes.index(self.spec.positive_label)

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
            self.classes.add(label)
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
        return self._decided(self.learn_classes(batch, truth, detail)) | {"truth": truth}

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._decided(self.estimate(batch, detail))

    def _decided(self, outputs: Outputs) -> Outputs:
        probabilities = outputs["probabilities"]
        rows, known = probabilities.shape
        if not known:
            label = np.full(rows, UNKNOWN)
        elif (positive := self.positive_class()) == UNKNOWN:
            label = probabilities.argmax(axis=1)
        else:
            is_positive = probabilities[:, positive] >= self.spec.threshold
            label = (is_positive == bool(positive)).astype(np.int64)
        return outputs | {"label": label, "known_classes": np.full(rows, known)}

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        labels, keys = [*self.classes.labels, None], self.classes.keys
        columns = (outputs[name].tolist() for name in ("label", "known_classes", "probabilities"))
        answers = [
            {"label": labels[label], "probabilities": dict(zip(keys, row[:known], strict=False))}
            for label, known, row in zip(*columns, strict=True)
        ]
        return with_explanations(answers, outputs, fields, self.spec.target)

    def summary(self, fields: list[str]) -> Json:
        positive = self.positive_class()
        return {
            "classes": list(self.classes.labels),
            "positive_label": None if positive == UNKNOWN else self.classes.labels[positive],
        }


class Regressor(Learner[RegressorSpecType]):
    kind = "regressor"

    stored = Stored({"interval": PART})

    def __init__(self, spec: RegressorSpecType) -> None:
        super().__init__(spec)
        self.interval = Interval()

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
