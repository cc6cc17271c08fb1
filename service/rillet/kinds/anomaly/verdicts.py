"""Late verdicts on flagged events, which come through the route for labels."""

import numpy as np

from rillet.engine.model import Model
from rillet.events.batch import Batch
from rillet.events.schema import Role
from rillet.kernels import Bools
from rillet.kinds.anomaly.feed import feed_of
from rillet.kinds.anomaly.scores import AlertScorer
from rillet.kinds.labels import Labelling
from rillet.learners.anomaly.base import Detector
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.spec import Spec


class Judge(Labelling):
    def target(self, spec: Spec) -> Role:
        last = spec.last_step()
        assert isinstance(last, AnomalySpec)
        return Role("target", (last.target or "y",), "number", required=True)

    def join(self, model: Model, batch: Batch) -> Bools:
        learner, scorer = model.live.learner.last_step(), model.live.scorecard.scorer
        assert isinstance(learner, Detector) and isinstance(scorer, AlertScorer)
        scores = feed_of(model).take_scores(batch.ids["event_id"])
        joined: Bools = ~np.isnan(scores)
        verdicts = batch.amounts["target"][joined] != 0
        learner.judge(scores[joined], verdicts)
        scorer.judge(np.ones(len(verdicts), np.bool_), verdicts)
        return joined
