"""Feeds a scorecard predictions whose right scores are known."""

from types import SimpleNamespace

import numpy as np

from rillet.engine.variant import scorecard_for
from rillet.events.batch import Batch, Sparse
from rillet.learners.spec import Spec

STAMP = 1_700_000_000.0


def featureless(size, late=False, **amounts):
    numbers, tokens = Sparse.empty(size, np.float64), Sparse.empty(size, np.uint64)
    return Batch(size, [], numbers, tokens, amounts, late=late)


class Scored:
    def __init__(self, kind, positive=1):
        learner = SimpleNamespace(
            positive_class=lambda: positive,
            threshold=lambda: 0.5,
            objective="mean",
            spec=SimpleNamespace(alert_rate=0.01),
        )
        learner.last_step, learner.chain = lambda: learner, lambda: [learner]
        self.estimator = SimpleNamespace(learner=learner)
        self.card = scorecard_for(Spec(kind=kind, algorithm="auto"))

    def update(self, batch, **outputs):
        self.losses = self.card.update(batch, outputs, STAMP)
        return self.card.report(self.estimator)

    def classify(self, probabilities, truths, late=False):
        batch, labels = featureless(len(truths), late), probabilities.argmax(axis=1)
        return self.update(batch, probabilities=probabilities, label=labels, truth=truths)

    def regress(self, values, truths, width=1.0):
        batch = featureless(len(truths), target=truths)
        return self.update(batch, value=values, low=values - width, high=values + width)


def two_classes(count, log_odds=0.0, spread=2.0, seed=0):
    """Calibrated probabilities, and classes drawn from them."""
    random = np.random.default_rng(seed)
    chances = 1 / (1 + np.exp(-random.normal(log_odds, spread, count)))
    return np.stack([1 - chances, chances], axis=1), (random.random(count) < chances).astype(int)
