"""The default classifier and regressor."""

from rillet.learners.supervised.linear import LinearClassifier, LinearRegressor


class AutoClassifier(LinearClassifier):
    algorithm = "auto"


class AutoRegressor(LinearRegressor):
    algorithm = "auto"
