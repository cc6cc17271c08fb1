"""Classifiers and regressors."""

from dataclasses import replace

from rillet.engine.commands import FORGET_VALUE
from rillet.engine.kind import Kind
from rillet.kinds.supervised.class_scores import ClassScorer
from rillet.kinds.supervised.feedback import JoinLabels, Remember
from rillet.kinds.supervised.value_scores import ValueScorer
from rillet.kinds.supervised.waiting import Waiting
from rillet.learners.supervised.forgetting import forget_value

CLASSIFIER = Kind(
    {
        "auto": "rillet.learners.supervised.auto:AutoClassifier",
        "linear": "rillet.learners.supervised.linear:LinearClassifier",
        "river": "rillet.learners.river.supervised:RiverClassifier",
    },
    ClassScorer,
    Waiting,
    operations=(Remember(), JoinLabels()),
    erasures={FORGET_VALUE: forget_value},
    routes="rillet.kinds.supervised.routes",
)
REGRESSOR = replace(
    CLASSIFIER,
    algorithms={
        "auto": "rillet.learners.supervised.auto:AutoRegressor",
        "linear": "rillet.learners.supervised.linear:LinearRegressor",
        "river": "rillet.learners.river.supervised:RiverRegressor",
    },
    scorer=ValueScorer,
)
