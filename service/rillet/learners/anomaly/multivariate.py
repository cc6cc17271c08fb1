"""One normal distribution over all numeric fields, which also notices broken correlations."""

from rillet.learners.anomaly.gaussian import GaussianDetector


class MultivariateDetector(GaussianDetector):
    algorithm = "multivariate"
    max_correlated = 64, 24
