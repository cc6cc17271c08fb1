import numpy as np
import pytest
from scipy.optimize import nnls
from sklearn.datasets import load_digits
from sklearn.decomposition import NMF
from sklearn.metrics import adjusted_rand_score

from rillet.errors import Invalid
from tests.learners.tables import answers, events_of, fitted, reconstructions, table_of
from tests.support import estimator, learn, predict

COUNT = 1500


def counts():
    random = np.random.default_rng(5)
    return random.poisson(40 * random.dirichlet([0.2] * 6, COUNT) @ random.dirichlet([0.1] * 60, 6))


def patches():
    return load_digits().images[:COUNT, 1:7, 1:7].reshape(COUNT, -1)


def frames():
    """Six notes with their overtones, each held for ten frames at a time."""
    random = np.random.default_rng(5)
    bins, pitches = np.arange(64), np.array([5, 7, 8, 11, 13, 17])[:, None]
    notes = sum(np.exp(-np.square(bins - n * pitches)) / n for n in range(1, 5))
    loudness = random.exponential(size=(COUNT // 10, 6)) * (random.random((COUNT // 10, 6)) < 0.4)
    return np.abs(loudness.repeat(10, axis=0) @ notes + random.normal(0, 0.02, (COUNT, 64)))


@pytest.mark.parametrize("source", [counts, patches, frames])
def test_one_pass_is_near_the_batch_fit(source):
    table = source()
    peer = NMF(6, init="nndsvda", max_iter=2000, random_state=0).fit(table)
    rebuilt = reconstructions(fitted("nmf", table, k=6), table)
    assert np.linalg.norm(table - rebuilt) < 1.05 * peer.reconstruction_err_


def test_codes_are_the_non_negative_least_squares():
    table = counts()[:300]
    model = fitted("nmf", table, k=4)
    basis = table_of(component["loadings"] for component in model.summary()["components"]).T
    assert basis.min() >= 0
    np.testing.assert_allclose(np.linalg.norm(basis, axis=0), 1)
    for row, answer in zip(table, predict(model, events_of(table[:20])), strict=False):
        code, error = nnls(basis, row)
        assert answer["components"] == pytest.approx(code, abs=1e-2)
        assert answer["error"] == pytest.approx(error)
        assert answer["cluster"] == code.argmax()


def test_sparsity_leaves_more_components_at_zero():
    table = patches()[:500]
    plain, sparse = (fitted("nmf", table, k=10, sparsity=sparsity) for sparsity in (0, 0.3))
    used = [np.count_nonzero(answers(model, table, "components")) for model in (plain, sparse)]
    assert used[1] < 0.8 * used[0]


def test_the_strongest_component_is_a_texts_topic():
    random = np.random.default_rng(0)
    topics = random.integers(3, size=500)
    events = [{"text": " ".join(f"t{t}w{w}" for w in random.integers(20, size=8))} for t in topics]
    model = estimator("nmf", k=3)
    learn(model, events)
    assert adjusted_rand_score(topics, [a["cluster"] for a in predict(model, events)]) > 0.95
    assert predict(model, [{"other": 1}])[0]["cluster"] is None


def test_a_negative_value_is_refused_by_row_and_field():
    with pytest.raises(Invalid) as refusal:
        learn(estimator("nmf"), [{"a": 1}, {"a": 2, "b": -0.5}])
    assert (refusal.value.row, refusal.value.field) == (2, "b")
