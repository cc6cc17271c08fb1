import numpy as np
import pytest

from tests.learners.anomaly.streams import detector, flags, noise, rows, scores
from tests.support import learn, predict

COUNT = 400
DATA = noise(COUNT, 4) @ noise(4, 4, seed=1) * [1, 10, 1e3, 1e-3] + [0, 50, 1e9, 0]
PROBES = DATA[:5] + 2 * DATA.std(0) * noise(5, 4, seed=2)


def test_gaussian_matches_numpy_with_weights_and_a_half_life():
    weights = np.random.default_rng(0).uniform(0.5, 2, COUNT)
    model = detector("gaussian", half_life=100, weight_field="e")
    learn(model, rows(np.column_stack([DATA, weights])))
    weights *= 0.5 ** (np.arange(COUNT)[::-1] / 100)
    mean = np.average(DATA, 0, weights)
    std = np.sqrt(np.average((DATA - mean) ** 2, 0, weights))
    expected = np.linalg.norm((PROBES - mean) / std, axis=1)
    assert scores(predict(model, rows(PROBES))) == pytest.approx(expected)
    assert model.summary()["normal"]["b"] == pytest.approx({"mean": mean[1], "std": std[1]})


@pytest.mark.parametrize("width", [4, 3])
def test_multivariate_matches_numpy_on_the_fields_present(width):
    model = detector("multivariate")
    learn(model, rows(DATA))
    data, probes = DATA[:, :width], PROBES[:, :width]
    shrunk = (COUNT * np.corrcoef(data.T) + width * np.eye(width)) / (COUNT + width)
    z = (probes - data.mean(0)) / data.std(0)
    expected = np.sqrt((z @ np.linalg.inv(shrunk) * z).sum(1))
    assert scores(predict(model, rows(probes))) == pytest.approx(expected)


@pytest.mark.parametrize("algorithm", ["gaussian", "multivariate"])
@pytest.mark.parametrize("row", [0, 1, 7, 19])
@pytest.mark.parametrize(
    ("centre", "absurd", "keys"),
    [(5, 5e6, {}), (5, -1e60, {}), (5, 1e200, {}), (1e9, 0, {}), (5, 5e6, {"half_life": 500})],
)
def test_an_absurd_early_value_blinds_no_field(algorithm, row, centre, absurd, keys):
    data = noise(1000, 3) + centre
    data[:, 1] = data[:, 0] + 0.3 * noise(1000, seed=1)
    spoiled = data.copy()
    spoiled[row, 0] = absurd
    clean, model = detector(algorithm, **keys), detector(algorithm, **keys)
    learn(clean, rows(data))
    learn(model, rows(spoiled))
    probe = rows([np.array([8, 0, 0]) + centre])
    assert scores(predict(model, probe)) == pytest.approx(scores(predict(clean, probe)), rel=0.05)
    assert flags(predict(model, probe)).all()


@pytest.mark.parametrize("first", [[0, 0, 1] + [0] * 27, [1, 2, 1e7] * 10])
def test_a_rare_flag_and_a_common_extreme_are_not_glitches(first):
    model = detector("gaussian")
    learn(model, rows(np.c_[first]))
    assert model.summary()["normal"]["a"]["std"] == pytest.approx(np.std(first))


@pytest.mark.parametrize("algorithm", ["multivariate", "auto"])
def test_a_broken_correlation_is_flagged_and_named(algorithm):
    data = noise(2000, 6)
    data[:, 1] = data[:, 0] + 0.1 * data[:, 1]
    model = detector(algorithm)
    learn(model, rows(data))
    answers = predict(model, rows([[1.5, -1.5, 0, 0, 0, 0], [1.5, 1.5, 0, 0, 0, 0]]))
    assert flags(answers).tolist() == [True, False]
    assert {reason["field"] for reason in answers[0]["reasons"][:2]} == {"a", "b"}


@pytest.mark.parametrize("algorithm", ["gaussian", "multivariate", "auto"])
def test_a_field_past_the_dense_tables_is_still_watched(algorithm):
    names = [f"f{number:03}" for number in range(300)]
    events = [dict(zip(names, row, strict=True)) for row in noise(100, 300).tolist()]
    model = detector(algorithm)
    learn(model, events[1:])
    [answer] = predict(model, [events[0] | {"f299": 100}])
    assert answer["is_anomaly"] and answer["reasons"][0]["field"] == "f299"
