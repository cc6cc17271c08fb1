import numpy as np
import pytest
from sklearn.decomposition import PCA

from rillet.errors import Invalid
from tests.learners.tables import answers, events_of, fitted, reconstructions, table_of
from tests.support import copied_state, estimator, learn, predict

SOLVED_EVERY_EVENT = 60


def low_rank(count, width, rank=4, seed=0):
    random = np.random.default_rng(seed)
    factors = random.normal(size=(count, rank)) / np.arange(1, rank + 1)
    return factors @ random.normal(size=(rank, width)) + random.normal(20, 0.05, (count, width))


def loadings(model):
    return table_of(component["loadings"] for component in model.summary()["components"])


def variances(model):
    return [component["variance"] for component in model.summary()["components"]]


def exact_variances(table, k):
    return np.linalg.eigvalsh(np.cov(table.T, bias=True))[::-1][:k]


@pytest.mark.parametrize("scale", [False, True])
def test_narrow_data_is_exact(scale):
    table = low_rank(SOLVED_EVERY_EVENT, 12) * np.arange(1, 13) + 1e7
    units = table.std(axis=0) if scale else 1
    standard = (table - table.mean(axis=0)) / units
    peer, model = PCA(3, svd_solver="full").fit(standard), fitted("pca", table, k=3, scale=scale)
    signs = np.sign((loadings(model) * peer.components_).sum(axis=1))
    expected = peer.transform(standard)
    np.testing.assert_allclose(answers(model, table, "components") * signs, expected, atol=1e-6)
    rebuilt = peer.inverse_transform(expected)
    errors = np.linalg.norm(standard - rebuilt, axis=1)
    np.testing.assert_allclose(answers(model, table, "error"), errors, atol=1e-6)
    rebuilt = rebuilt * units + table.mean(axis=0)
    np.testing.assert_allclose(reconstructions(model, table), rebuilt, rtol=0, atol=1e-5)
    retained = peer.explained_variance_ratio_.sum()
    assert model.summary()["retained_variance"] == pytest.approx(retained)


def test_gaps_late_fields_categories_and_weights_are_exact_too():
    random = np.random.default_rng(1)
    table = low_rank(SOLVED_EVERY_EVENT, 5)
    table[random.random(table.shape) < 0.15] = table[:20, 2] = np.nan
    colours, weights = random.integers(3, size=len(table)), random.integers(1, 4, len(table))
    events = [
        {name: value for name, value in event.items() if not np.isnan(value)}
        | {"z": "rgb"[colour], "w": int(weight)}
        for event, colour, weight in zip(events_of(table), colours, weights, strict=True)
    ]
    model = estimator("pca", k=6, scale=False, weight_field="w")
    learn(model, events)
    dense = np.c_[table, np.eye(3)[colours]].repeat(weights, axis=0)
    dense = np.where(np.isnan(dense), np.nanmean(dense, axis=0), dense)
    np.testing.assert_allclose(variances(model), exact_variances(dense, 6))


@pytest.mark.parametrize("variance", [0.5, 0.9, 0.99, 1])
def test_keeps_the_fewest_components_that_retain_the_variance(variance):
    table = low_rank(SOLVED_EVERY_EVENT, 10)
    shares = PCA().fit(table).explained_variance_ratio_.cumsum()
    model = fitted("pca", table, variance=variance, scale=False)
    expected = np.count_nonzero(shares < variance - 1e-9) + 1
    assert model.summary()["k"] == answers(model, table, "components").shape[1] == expected


def test_one_row_a_request_says_when_it_is_not_ready():
    model = estimator("pca", k=2)
    said = [learn(model, [event])[0] for event in events_of(low_rank(5, 3))]
    assert [answer["ready"] for answer in said] == [False, False, False, True, True]
    assert said[0] == {"components": None, "error": None, "ready": False}


def test_signs_last():
    table = low_rank(3000, 6, rank=2)
    model = fitted("pca", table[:50], k=2, scale=False)
    first = loadings(model)
    for part in np.array_split(table[50:], 30):
        learn(model, events_of(part))
        assert ((loadings(model) * first).sum(axis=1) > 0.9).all()


def test_a_sketch_of_wide_data_matches_the_batch_fit():
    table = low_rank(400, 700, rank=60)
    model, peer = fitted("pca", table, k=5, scale=False), PCA(5, svd_solver="full").fit(table)
    least = np.linalg.norm(table - peer.inverse_transform(peer.transform(table)))
    assert np.linalg.norm(answers(model, table, "error")) < 1.005 * least
    assert not model.summary()["exact"]
    assert model.learner.array_bytes() < 700 * 700 * 8 / 2


def test_turning_wide_keeps_what_was_learned_however_it_is_cut_and_saved():
    random = np.random.default_rng(0)
    events = [
        event | {"note": " ".join(f"w{word}" for word in random.integers(5000, size=6))}
        for event in events_of(100 * low_rank(200, 4))
    ]
    whole, cut, loaded = (estimator("pca", k=2, scale=False) for _ in range(3))
    expected = learn(whole, events)
    said = [learn(cut, [event])[0] for event in events[:170]]
    loaded.load(copied_state(cut))
    assert said + learn(loaded, events[170:]) == expected
    assert not whole.summary()["exact"]
    exact = exact_variances(100 * low_rank(200, 4), 2)
    np.testing.assert_allclose(variances(whole), exact, rtol=0.1)


def test_reconstruction_has_the_shape_of_the_event():
    table = low_rank(40, 13)
    events = [
        {"v": row[1:], "n": row[0], "at": "2024-01-01T10:00", "c": "x"} for row in table.tolist()
    ]
    model = estimator("pca", variance=1)
    learn(model, events)
    [answer] = predict(model, events[:1], detail=True)
    assert answer["reconstruction"] == {key: pytest.approx(events[0][key]) for key in "vn"}


def test_one_wild_value_leaves_no_mark():
    table = low_rank(200, 4)
    spoilt = np.insert(table, 100, [1e200, 20, 20, 20], axis=0)
    assert variances(fitted("pca", spoilt, k=2)) == variances(fitted("pca", table, k=2))


def test_k_and_variance_exclude_each_other():
    with pytest.raises(Invalid, match="k or variance"):
        estimator("pca", k=2, variance=0.9)
