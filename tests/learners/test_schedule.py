import numpy as np
import pytest

from tests.learners.tables import events_of, fitted
from tests.support import estimator, learn

SPECS = [
    {"kind": "clusterer"},
    {"kind": "clusterer", "algorithm": "spectral"},
    {"kind": "pca"},
    {"kind": "nmf"},
    {"kind": "graph"},
]


def noise(count, width):
    return np.random.default_rng(0).random((count, width))


@pytest.mark.parametrize("spec", SPECS, ids=str)
def test_the_many_solves_of_a_first_batch_are_announced(spec):
    learner = estimator(**spec).learner
    assert not learner.is_slow(1)
    assert learner.is_slow(200)


@pytest.mark.parametrize(
    ("keys", "count", "width"), [({}, 250, 800), ({"algorithm": "spectral"}, 320, 2)]
)
def test_a_clusterer_with_large_solves_announces_every_event(keys, count, width):
    assert not fitted("clusterer", noise(20, 2), **keys).learner.is_slow(1)
    assert fitted("clusterer", noise(count, width), **keys).learner.is_slow(1)


def test_a_sketch_announces_just_the_events_that_set_off_a_solve():
    table = noise(300, 900)
    model = fitted("pca", table[:150])
    announced, solved = [], []
    for event in events_of(table[150:]):
        basis = model.learner.basis
        announced.append(model.learner.is_slow(1))
        learn(model, [event])
        solved.append(model.learner.basis is not basis)
    assert announced == solved
    assert 0 < sum(solved) < 15
