import numpy as np
import pytest

from tests.support import estimator, learn, predict


def payments(count, rare="fraud", common="legit", log_odds=-5, seed=0):
    random = np.random.default_rng(seed)
    risks = random.normal(size=count)
    is_rare = random.random(count) < 1 / (1 + np.exp(-log_odds - 2.5 * risks))
    rows = zip(risks.tolist(), is_rare.tolist(), strict=True)
    return [{"risk": risk, "y": rare if flag else common} for risk, flag in rows]


@pytest.mark.parametrize(
    ("rare", "common", "log_odds", "positive"),
    [
        ("fraud", "legit", -5, "fraud"),
        ("spam", "ham", -5, "spam"),
        ("down", "up", 0, "up"),
        ("No", "Yes", -5, "Yes"),
        (False, True, -5, True),
        (1, 2, -5, 2),
    ],
)
def test_the_default_positive_class(rare, common, log_odds, positive):
    model = estimator("classifier", algorithm="linear")
    learn(model, payments(2000, rare, common, log_odds))
    assert model.summary()["positive_label"] == positive
    [answer] = predict(model, [{"risk": 3}], detail=True)
    assert (answer["explanation"][0]["effect"] > 0) == (positive == rare)


def flagged_quality(model, events):
    flagged = np.array([answer["label"] == "fraud" for answer in learn(model, events)])
    actual = np.array([event["y"] == "fraud" for event in events])
    return actual[flagged].mean(), flagged[actual].mean()


@pytest.mark.parametrize("algorithm", ["auto", "linear"])
def test_the_threshold_follows_a_precision_target_and_a_new_one_at_once(algorithm):
    model = estimator("classifier", algorithm=algorithm, precision_target=0.3)
    learn(model, payments(10_000))
    precision, recall = flagged_quality(model, payments(30_000, seed=1))
    assert precision == pytest.approx(0.3, abs=0.04)
    model.learner.retune(model.spec.model_copy(update={"precision_target": 0.8}))
    assert model.summary()["threshold"] > 0.4
    precision, lower_recall = flagged_quality(model, payments(30_000, seed=2))
    assert precision == pytest.approx(0.8, abs=0.06)
    assert 0.1 < lower_recall < recall


def test_a_precision_that_cannot_be_had_flags_next_to_nothing():
    model = estimator("classifier", algorithm="linear", precision_target=0.6)
    events = [event | {"risk": n % 5} for n, event in enumerate(payments(5000))]
    assert sum(answer["label"] == "fraud" for answer in learn(model, events)[500:]) <= 2


def test_how_events_are_cut_changes_no_label():
    events, models = payments(3000), [estimator("classifier", precision_target=0.5) for _ in "ab"]
    pieces = [
        answer for at in range(0, 3000, 7) for answer in learn(models[0], events[at : at + 7])
    ]
    assert pieces == learn(models[1], events)


@pytest.mark.parametrize(
    ("default", "labels", "keys"),
    [
        (False, [0, 0, 1], ["false", "true"]),
        (False, [1, False], ["false", "true"]),
        (0, [False, True], ["0", "1"]),
    ],
)
def test_a_default_label_fixes_one_pair_of_keys(default, labels, keys):
    model = estimator("classifier", default_label=default)
    answers = learn(model, [{"x": 1, "y": y} for y in labels]) + predict(model, [{"x": 1}])
    for answer in answers:
        assert sorted(answer["probabilities"]) == keys
        assert sum(answer["probabilities"].values()) == pytest.approx(1)


def test_true_has_a_key_before_it_is_seen():
    model = estimator("classifier")
    learn(model, [{"x": 1, "y": False}])
    assert predict(model, [{"x": 1}])[0]["probabilities"] == {"false": 1, "true": 0}
    learn(model, [{"x": 2, "y": 1}])
    assert model.summary()["classes"][1] is True
