"""Late verdicts on flagged events, which come through the route for labels."""

import numpy as np

from rillet.engine.model import Model
from rillet.events.batch import Batch
from rillet.events.schema import Role
from rillet.kernels import Bools
from rillet.kinds.anomaly.monitor import detector_of, monitor_of
from rillet.kinds.anomaly.scores import AlertScorer
from rillet.kinds.labels import Labelling
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.spec import Spec


class Judge(Labelling):
    def target(self, spec: Spec) -> Role:
        last = spec.last_step()
        assert isinstance(last, AnomalySpec)
        return Role("target", (last.target or "y",), "number", required=True)

    def join(self, model: Model, batch: Batch) -> Bools:
        event_ids = batch.ids["event_id"].hashes()
        joined = monitor_of(model).take_unjudged(event_ids)
        event_ids, are_real = event_ids[joined], batch.amounts["target"][joined] != 0
        for variant in model.variants():
            scorer = variant.scorecard.scorer
            assert isinstance(scorer, AlertScorer)
            flagged = detector_of(variant.estimator).judge(event_ids, are_real)
            if variant is model.live:
                flagged = np.ones(len(are_real), np.bool_)
            else:
                variant.comparison.update(1.0 * ~are_real, 1.0 * (flagged != are_real))
            scorer.judge(flagged, are_real)
        return joined
