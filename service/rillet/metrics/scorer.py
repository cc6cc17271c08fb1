"""What each kind of model provides to be scored."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, Array, Bools
from rillet.learners.base import Json, Outputs
from rillet.metrics.tally import Measures, Span, Tally
from rillet.state.stateful import PART, Stateful, Stored


class Scorer(Stateful, ABC):
    columns: ClassVar[Sequence[str]]
    """The measures of one event. The first is the loss that the curve and drift follow."""
    loss_ceiling: ClassVar[float | None] = None
    """Where drift detection clips the loss; None if the loss is in the data's own units."""
    measure: ClassVar[str]
    """The reported number that best sums the model up."""
    loss: ClassVar[str]
    """The name that users see for the first column."""
    higher_is_better: ClassVar[Collection[str]] = ()
    """Of the measures."""

    stored = Stored({"tally": PART})

    def __init__(self) -> None:
        self.tally = Tally(self.columns)

    @abstractmethod
    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        """A row for each of `columns`. Changes nothing unless `keep` is set."""

    @abstractmethod
    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        """The model's numbers over these events, and the naive baseline's."""

    def losses(self, batch: Batch, outputs: Outputs, scores: F64) -> F64:
        """What challengers are compared on."""
        losses: F64 = scores[0]
        return losses

    def baseline_loss(self, learner: Any, span: Span) -> float | None:
        return span.means["baseline"]

    def names(self) -> tuple[str, str]:
        """The headline measure and the loss."""
        return self.measure, self.loss

    def headline(self, learner: Any) -> str:
        """The headline measure, where it depends on the model's settings."""
        return self.names()[0]

    def recent(self) -> Span:
        return self.tally.recent()

    def tables(self, learner: Any) -> Json:
        """What only the full report holds."""
        return {}

    def report(self, learner: Any) -> Json:
        report = {}
        spans = ("overall", "baseline"), ("recent", "recent_baseline")
        for keys, span in zip(spans, (self.tally.overall(), self.recent()), strict=True):
            for key, measures in zip(keys, self.describe(learner, span), strict=True):
                report[key] = {"events": span.events} | measures
        return report

    def curve(self, learner: Any) -> list[Json]:
        return [
            {
                "events": block.events,
                "loss": block.means[self.columns[0]],
                "baseline": self.baseline_loss(learner, block),
            }
            for block in self.tally.blocks()
        ]


class LossScorer(Scorer):
    """Reports its loss alone."""

    columns = ("loss", "baseline")

    def describe(self, learner: Any, span: Span) -> tuple[Measures, Measures]:
        return {self.measure: span.means["loss"]}, {self.measure: span.means["baseline"]}


def where_ready(ready: Bools, *rows: Array) -> F64:
    return np.where(ready, np.array(rows, np.float64), np.nan)


def known(*values: float | None) -> list[float]:
    return [value for value in values if value is not None]
