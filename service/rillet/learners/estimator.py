"""A learner with its columns: takes batches just as the decoder gives them."""

from rillet.events.batch import Batch
from rillet.learners.base import Cost, Extent, Json, Outputs
from rillet.learners.fields import Fields
from rillet.learners.registry import new_learner
from rillet.learners.spec import Spec
from rillet.state.stateful import PART, Stateful, Stored


class Estimator(Stateful):
    stored = Stored({"{fields,learner}": PART})

    def __init__(self, spec: Spec) -> None:
        self.fields = Fields()
        self.learner = new_learner(spec)

    @property
    def spec(self) -> Spec:
        spec: Spec = self.learner.spec
        return spec

    def cost(self, outline: Batch, values: int) -> Cost:
        return self.learner.cost(Extent(outline, values, self.fields.count_with(outline.fields)))

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        return self.learner.learn(self.fields.learn(batch), detail)

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        scores_unknown = self.learner.scores_unknown_fields
        return self.learner.predict(self.fields.translate(batch, scores_unknown), detail)

    def render(self, outputs: Outputs) -> list[Json]:
        return self.learner.render(outputs, self.fields.names)

    def summary(self) -> Json:
        return {"fields": self.fields.summary()} | self.learner.summary(self.fields.names)
