import numpy as np
import pytest
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from tests.learners.tables import answers, fitted
from tests.support import estimator, learn, predict


def spirals(count):
    random = np.random.default_rng(0)
    arms, radii = np.arange(count) % 2, np.sqrt(np.linspace(0.05, 1, count)) * 8
    angles = radii + np.pi * arms
    table = np.c_[np.cos(angles), np.sin(angles)] * radii[:, None]
    order = random.permutation(count)
    return (table + random.normal(0, 0.08, table.shape))[order], arms[order]


def rings(count):
    return make_circles(count, noise=0.04, factor=0.4, random_state=0)


def agreement(shape, **keys):
    table, labels = shape
    model = fitted("clusterer", table, k=2, **keys)
    return adjusted_rand_score(labels, answers(model, table, "cluster"))


@pytest.mark.parametrize("shape", [rings(200), spirals(240)], ids=["rings", "spirals"])
@pytest.mark.parametrize(
    "keys",
    [
        {"algorithm": "spectral"},
        {"algorithm": "spectral", "cut": "ratiocut"},
        {"algorithm": "kernel"},
    ],
    ids=["ncut", "ratiocut", "kernel"],
)
def test_separates_shapes_that_kmeans_cannot(shape, keys):
    assert agreement(shape) < 0.2
    assert agreement(shape, **keys) == 1


def test_a_stream_longer_than_the_summary_with_strays():
    table, labels = make_moons(1200, noise=0.07, random_state=0)
    table[::60] = np.random.default_rng(0).uniform(-3, 4, (20, 2))
    assert agreement((table, labels), algorithm="spectral") > 0.93


def test_a_given_bandwidth_cuts_as_scikit_learn_does():
    table, labels = rings(150)
    peer = SpectralClustering(2, gamma=1 / (2 * 0.1**2), random_state=0).fit_predict(table)
    assert agreement((table, peer), algorithm="spectral", scale=False, bandwidth=0.1) == 1
    assert agreement((table, labels), algorithm="spectral", scale=False, bandwidth=5) < 0.2


@pytest.mark.parametrize("algorithm", ["spectral", "kernel"])
@pytest.mark.parametrize("keys", [{}, {"bandwidth": 1e-50}, {"bandwidth": 1e50}, {"k": 1}])
def test_few_distinct_events_and_extreme_bandwidths(algorithm, keys):
    model = estimator("clusterer", **{"algorithm": algorithm, "k": 2} | keys)
    events = [{"a": value} for value in (0, 0, 1, 100, 101)] * 5
    learn(model, events)
    assert {answer["cluster"] for answer in predict(model, events)} <= {0, 1}
    assert sum(cluster["size"] for cluster in model.summary()["clusters"]) == 25


def test_a_tight_group_that_shrinks_to_one_micro_cluster_stays_a_cluster():
    table, labels = make_blobs(
        2000, centers=[[0, 0], [10, 0], [5, 12]], cluster_std=[1, 1, 0.001], random_state=0
    )
    model = fitted("clusterer", table, algorithm="spectral", k=3)
    assert adjusted_rand_score(labels, answers(model, table, "cluster")) == 1


def test_ordinary_events_in_many_dimensions_bring_no_solve_forward():
    random = np.random.default_rng(0)
    values = (10_000 ** random.random((4000, 20))).astype(int)
    events = [{f"c{field}": f"v{value}" for field, value in enumerate(row)} for row in values]
    model = estimator("clusterer", algorithm="spectral", k=2)
    learn(model, events[:3000])
    solves = 0
    for first in range(3000, 4000, 20):
        before = model.learner.prototypes
        learn(model, events[first : first + 20])
        solves += model.learner.prototypes is not before
    assert solves <= 4
