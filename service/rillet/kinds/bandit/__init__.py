"""Contextual bandits."""

from rillet.engine.commands import FORGET_VALUE
from rillet.engine.kind import Kind
from rillet.kinds.bandit.decisions import Decisions
from rillet.kinds.bandit.operations import Decide, JoinRewards
from rillet.kinds.bandit.scores import RewardScorer
from rillet.learners.supervised.forgetting import forget_value

BANDIT = Kind(
    {"auto": "rillet.learners.bandit.auto:Bandit"},
    RewardScorer,
    Decisions,
    operations=(Decide(), JoinRewards()),
    erasures={FORGET_VALUE: forget_value},
    routes="rillet.kinds.bandit.routes",
)
