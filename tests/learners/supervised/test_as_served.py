"""Answers that must hold when they are asked for frozen, late or far from what was learned."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine

from loadtest.quality.clicks import auc_gain, impressions
from tests.support import batch_of, estimator, learn, predict


def teach(model, events, late=False):
    for start in range(0, len(events), 20_000):
        batch = batch_of(events[start : start + 20_000], model.spec.event_schema("learn"))
        batch.late = late
        model.learn(batch)


def chances_of(model, events):
    return np.array([answer["probabilities"]["true"] for answer in predict(model, events)])


def test_rare_clicks_are_calibrated_and_crosses_are_learned():
    random, model = np.random.default_rng(5), estimator("classifier")
    table = random.normal(0, 0.8, (12, 20))
    probe, truth = impressions(random, table, 3000)
    teach(model, impressions(random, table, 150_000)[0])
    for _ in range(5):
        teach(model, impressions(random, table, 10_000)[0])
        given = chances_of(model, probe)
        assert given.mean() == pytest.approx(truth.mean(), rel=0.1)
    assert auc_gain(given, truth) > 0.85 * auc_gain(truth, truth)


@pytest.mark.parametrize(("algorithm", "near"), [("auto", 1.3), ("linear", 1.5)])
def test_a_timestamp_with_no_effect_does_not_spoil_late_fraud_scores(algorithm, near):
    random = np.random.default_rng(0)
    risks = random.normal(size=(130_000, 3))
    chances = 1 / (1 + np.exp(8.2 - risks @ [1.5, 1.2, 0.8]))
    frauds = random.random(len(risks)) < chances
    rows = zip(risks.tolist(), frauds.tolist(), strict=True)
    events = [{"risk": r, "at": 1.7e9 + 20 * n, "y": y} for n, (r, y) in enumerate(rows)]
    gains = []
    # As a date it has eight features, against which 170 frauds are little evidence.
    for keys, factor in ({}, near), ({"features": {"at": "time"}}, 2.5), ({"ignore": ["at"]}, near):
        model = estimator("classifier", algorithm=algorithm, **keys)
        teach(model, events[:80_000], late=True)
        given = chances_of(model, events[93_000:])
        assert 1 / factor < given.mean() / chances.mean() < factor
        gains.append(auc_gain(given, chances[93_000:]))
    assert min(gains) > 0.97 * gains[-1]


@pytest.mark.parametrize("algorithm", ["auto", "linear"])
def test_predicted_revenue_adds_up_and_is_never_negative(algorithm):
    random = np.random.default_rng(0)
    interest = random.normal(size=200_000)
    chances = 1 / (1 + np.exp(3.5 - 0.8 * interest))
    revenue = (random.random(len(chances)) < chances) * random.lognormal(3.5, 0.8, len(chances))
    events = [
        {"interest": x, "y": y} for x, y in zip(interest.tolist(), revenue.tolist(), strict=True)
    ]
    answers = learn(estimator("regressor", algorithm=algorithm), events)[50_000:]
    assert sum(answer["value"] for answer in answers) == pytest.approx(
        revenue[50_000:].sum(), rel=0.03
    )
    assert min(answer["low"] for answer in answers) == 0


@pytest.mark.parametrize("algorithm", ["auto", "linear"])
def test_the_objective_chooses_between_the_mean_and_the_median(algorithm):
    random = np.random.default_rng(0)
    events = [{"x": x, "y": y} for x, y in (random.lognormal(size=(30_000, 2))).tolist()]
    for objective, expected in ("mean", np.exp(0.5)), ("median", 1.0):
        model = estimator("regressor", algorithm=algorithm, objective=objective)
        values = [answer["value"] for answer in learn(model, events)[-10_000:]]
        assert np.mean(values) == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("algorithm", ["auto", "linear"])
def test_a_line_holds_outside_the_range_seen(algorithm):
    model = estimator("regressor", algorithm=algorithm)
    teach(
        model,
        [{"x": x, "y": 10 * x} for x in np.random.default_rng(0).uniform(-1, 1, 3000).tolist()],
    )
    [answer] = predict(model, [{"x": 2}])
    assert answer["value"] == pytest.approx(20, rel=0.05) or answer["low"] < 20 < answer["high"]


@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_a_file_sorted_by_class_is_learned_about_as_well_as_a_shuffled_one(load):
    features, classes = load(return_X_y=True)
    events = [{"v": v, "y": y} for v, y in zip(features.tolist(), classes.tolist(), strict=True)]
    accuracies = []
    for order in (
        np.argsort(classes, kind="stable"),
        np.random.default_rng(0).permutation(len(classes)),
    ):
        model = estimator("classifier")
        teach(model, [events[row] for row in order if row % 4])
        accuracies.append(
            np.mean([answer["label"] for answer in predict(model, events[::4])] == classes[::4])
        )
    assert accuracies[0] > accuracies[1] - 0.03


def test_a_real_drift_is_followed_even_when_labels_come_late():
    points = np.random.default_rng(0).normal(size=(14_000, 4)).tolist()
    events = [{"v": v, "y": (v[0] > v[1]) != (row >= 8000)} for row, v in enumerate(points)]
    model = estimator("classifier")
    teach(model, events[:10_000], late=True)
    right = [a["label"] == e["y"] for a, e in zip(predict(model, events), events, strict=True)]
    assert np.mean(right[10_000:]) > 0.93


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
def test_a_model_that_has_converged_still_follows_a_change(kind):
    points = np.random.default_rng(0).normal(size=(64_000, 3))
    sums = points[:, 0] + np.where(np.arange(64_000) < 60_000, points[:, 1], points[:, 2])
    targets = sums > 0 if kind == "classifier" else sums
    events = [{"v": v, "y": y} for v, y in zip(points.tolist(), targets.tolist(), strict=True)]
    model = estimator(kind)
    teach(model, events[:63_000], late=True)
    key = "label" if kind == "classifier" else "value"
    given = np.array([answer[key] for answer in predict(model, events[63_000:])], float)
    assert np.abs(given - targets[63_000:]).mean() < (0.04 if kind == "classifier" else 0.1)
