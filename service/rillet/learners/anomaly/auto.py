"""The default detector."""

from rillet.learners.anomaly.multivariate import MultivariateDetector


class AutoDetector(MultivariateDetector):
    algorithm = "auto"
