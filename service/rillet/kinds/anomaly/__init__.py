"""Anomaly detectors."""

from rillet.engine.kind import Kind
from rillet.kinds.anomaly.monitor import Monitor
from rillet.kinds.anomaly.scores import AlertScorer
from rillet.kinds.anomaly.verdicts import Judge

ANOMALY = Kind(
    {
        "auto": "rillet.learners.anomaly.auto:AutoDetector",
        "gaussian": "rillet.learners.anomaly.gaussian:GaussianDetector",
        "multivariate": "rillet.learners.anomaly.multivariate:MultivariateDetector",
        "series": "rillet.learners.anomaly.series:SeriesDetector",
        "river": "rillet.learners.river.anomaly:RiverDetector",
    },
    AlertScorer,
    Monitor,
    operations=(Judge(),),
    erasures={"forget_key": lambda of, key: of.learner.last_step().forget_key(key)},
    routes="rillet.kinds.anomaly.routes",
)
