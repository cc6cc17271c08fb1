"""One learner with its metrics: the live model, or a challenger."""

from typing import Any, Self

from rillet.engine.kind import kind_named
from rillet.engine.selection import Selection
from rillet.errors import Damaged, Invalid
from rillet.events.batch import Batch
from rillet.kernels import F64
from rillet.learners.base import Learner, Outputs
from rillet.learners.estimator import Estimator
from rillet.learners.registry import as_stored, parse_spec
from rillet.learners.spec import Spec
from rillet.metrics.comparison import Comparison, SquaresLosses
from rillet.metrics.scorecard import Scorecard
from rillet.state.stateful import PART, State, Stateful, Stored


def stored_spec(given: object) -> Spec:
    try:
        return parse_spec(as_stored(given))
    except Invalid as error:
        raise Damaged(f"the stored spec is not one that this release knows: {error}") from None


def scorecard_for(spec: Spec) -> Scorecard:
    scorers = (kind_named(step.kind).scorer for step in spec.chain())
    return Scorecard([scorer() for scorer in scorers if scorer], spec.last_step() is not spec)


class Variant(Stateful):
    stored = Stored({"{estimator,scorecard,comparison}": PART})

    def __init__(self, spec: Spec) -> None:
        self.estimator = Estimator(spec)
        self.scorecard = scorecard_for(spec)
        self.comparison = Comparison()
        """With the live model, while this is a challenger."""
        self._selection = Selection(spec)

    @classmethod
    def open(cls, state: State) -> Self:
        state = dict(state)
        variant = cls(stored_spec(state.pop("spec", None)))
        variant.load(state)
        return variant

    def state(self, prefix: str = "") -> State:
        return super().state(prefix) | {f"{prefix}spec": self.spec.as_json()}

    @property
    def spec(self) -> Spec:
        return self.estimator.spec

    @property
    def learner(self) -> Learner[Any]:
        return self.estimator.learner

    @property
    def squares_losses(self) -> bool:
        scorer = self.scorecard.scorer
        return isinstance(scorer, SquaresLosses) and scorer.squares_losses(self.learner.last_step())

    def admits(self, batch: Batch) -> bool:
        try:
            self.learner.admit(batch)
        except Invalid:
            return False
        return True

    @property
    def selection(self) -> Selection:
        if self._selection.spec is not self.spec:
            self._selection = Selection(self.spec)
        return self._selection

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self.estimator.predict(self.selection.of(batch), detail)

    def learn(
        self, batch: Batch, stamp: float, served: Outputs | None = None, is_scored: bool = True
    ) -> tuple[Outputs, F64]:
        """Returns the prediction and the loss for each row, from just before it was learned.

        Metrics score `served` instead, where the rows were predicted earlier.
        """
        batch = self.estimator.fields.learn(self.selection.of(batch))
        outputs = self.learner.learn(batch)
        if is_scored and served is None:
            return outputs, self.scorecard.update(batch, outputs, stamp)
        if is_scored and served:
            self.scorecard.update(batch, outputs | served, stamp)
        return outputs, self.scorecard.losses(batch, outputs)

    def score(self, batch: Batch, served: Outputs, stamp: float) -> None:
        """For rows that were learned before it was sure how they turned out."""
        if len(self.learner.chain()) > 1:
            served = self.predict(batch) | served
        batch = self.estimator.fields.translate(self.selection.of(batch))
        self.scorecard.update(batch, served, stamp)
