import numpy as np
import pytest

from rillet.learners.supervised.layer import FADE
from tests.learners.supervised.streams import errors, events_of, mistakes, outputs_of
from tests.support import estimator, learn, predict


def reference(inputs, truth, rate, decay, l2, batch_size):
    """Damped AdaGrad on the log loss, for one-hot inputs whose first column is the bias."""
    weights, energies, pending = np.zeros((3, inputs.shape[1]))
    for count, (x, y) in enumerate(zip(inputs, truth, strict=True), 1):
        probability = 1 / (1 + np.exp(-weights @ x))
        yield probability
        wrong = abs(probability - y)
        rarity = 1 - 10 * energies[0] / count
        levelling = [(np.eye(len(x))[0], 10 * rarity)] if rarity > 0 else []
        for held, speed in *levelling, (x, 1):
            kept = np.maximum(energies * FADE, np.minimum(energies, 100))
            energies = np.where(held, kept + (wrong / batch_size) ** 2, energies)
            steps = held * speed * rate / (1 + decay * count) / np.sqrt(1 + energies)
            damping = 1 + wrong * (1 - wrong / 2) / 2 * steps.sum()
            pending -= steps * (probability - y) / damping / batch_size
            pending[1:] -= (steps * l2 * weights / batch_size)[1:]
        if count % batch_size == 0:
            weights, pending = weights + pending, 0 * pending


@pytest.mark.parametrize("settings", [(0.2, 0, 0, 1), (1.0, 0.01, 0.05, 8)])
def test_steps_match_numpy(settings):
    random = np.random.default_rng(0)
    kinds = random.integers(4, size=500)
    truth = np.r_[0, 1, random.random(498) < kinds[2:] / 4].astype(int)
    keys = dict(zip(("learning_rate", "decay", "l2", "batch_size"), settings, strict=True))
    model = estimator("classifier", algorithm="linear", **keys)
    events = events_of(np.zeros((500, 0)), truth, kind=[f"k{kind}" for kind in kinds])
    expected = list(reference(np.c_[np.ones(500), np.eye(4)[kinds]], truth, *settings))
    np.testing.assert_allclose(
        outputs_of(model, events)["probabilities"][2:, 1], expected[2:], atol=1e-5
    )


def test_weights_match_least_squares_in_the_users_units():
    random = np.random.default_rng(0)
    x = random.normal([1e6, 0, 5], [1e3, 0.01, 1], size=(5000, 3))
    y = x @ [0.002, -300, 0] + random.normal(0, 0.1, 5000)
    model = estimator("regressor", algorithm="linear")
    learn(model, events_of(x, y))
    fitted = np.linalg.lstsq(x - x.mean(axis=0), y - y.mean())[0]
    weights = model.summary()["weights"]
    assert [entry["field"] for entry in weights] == ["x1", "x0", "x2"]
    assert [entry["weight"] for entry in weights[:2]] == pytest.approx(fitted[[1, 0]], rel=0.02)


def test_a_linear_explanation_adds_up_to_the_change_in_the_value():
    x = np.random.default_rng(0).normal(size=(1000, 2))
    model = estimator("regressor", algorithm="linear")
    learn(model, events_of(x, x @ [5, -1]))
    blank, answer = predict(model, [{}, {"x0": 1, "x1": 2}], detail=True)
    total = sum(part["effect"] for part in answer["explanation"])
    assert total == pytest.approx(answer["value"] - blank["value"], rel=1e-4)


def test_no_learning_rate_diverges():
    x = np.random.default_rng(0).normal(size=(1500, 30))
    model = estimator("classifier", algorithm="linear", learning_rate=100)
    assert mistakes(model, events_of(x, x.sum(axis=1) > 0))[500:].mean() < 0.15


def test_a_shift_in_the_target_is_absorbed():
    random = np.random.default_rng(0)
    x = random.normal(size=(8000, 2))
    y = x @ [3, -2] + random.normal(0, 0.5, 8000) + 200 * (np.arange(8000) >= 6000)
    assert errors(estimator("regressor", algorithm="linear"), events_of(x, y))[7000:].mean() < 0.7
