import numpy as np
import pytest

from tests.learners.supervised.streams import errors, events_of, mistakes, outputs_of, values
from tests.support import estimator, learn, predict


@pytest.fixture
def random():
    return np.random.default_rng(0)


def wandering(random, count):
    """A target that follows x0 around a level that only recent labels reveal."""
    x, level = random.normal(size=(count, 1)), np.zeros(count)
    for at in range(1, count):
        level[at] = 0.95 * level[at - 1] + random.normal(0, 0.5)
    return x, 3 * x[:, 0] + level


def test_learns_an_interaction_among_noise(random):
    x = random.normal(size=(6000, 8))
    events = events_of(x, x[:, 0] * x[:, 1] > 0)
    assert mistakes(estimator("classifier"), events)[3000:].mean() < 0.1


def test_learns_a_curve_of_a_skewed_field(random):
    x = random.lognormal(0, 2.5, size=(4000, 1))
    events = events_of(x, np.sin(np.log(x[:, 0])))
    assert errors(estimator("regressor"), events)[2000:].mean() < 0.1


def test_whole_numbers_act_as_categories(random):
    codes, meaning = random.integers(1, 100, size=(4000, 1)), random.random(100) < 0.5
    events = events_of(codes, meaning[codes[:, 0]])
    assert mistakes(estimator("classifier"), events)[2000:].mean() < 0.02


def test_learns_from_words(random):
    labels = random.integers(2, size=1000).tolist()
    filler = random.integers(500, size=(1000, 8))
    events = [
        {"text": " ".join([*(f"w{word}" for word in words), ("thanks", "prize")[y]]), "y": y}
        for words, y in zip(filler, labels, strict=True)
    ]
    assert mistakes(estimator("classifier"), events)[300:].mean() < 0.02


def test_dozens_of_classes(random):
    labels = random.integers(40, size=4000)
    x = random.normal(0, 3, size=(40, 6))[labels] + random.normal(0, 0.7, size=(4000, 6))
    assert mistakes(estimator("classifier"), events_of(x, labels))[2000:].mean() < 0.05


@pytest.mark.parametrize("offset", [0, -7])
def test_probabilities_are_calibrated_for_common_and_rare_positives(random, offset):
    x = random.normal(size=(30_000, 3))
    chance = 1 / (1 + np.exp(-offset - 2 * x[:, 0]))
    y = np.r_[False, (random.random(30_000) < chance)[1:]]
    given = outputs_of(estimator("classifier"), events_of(x, y))["probabilities"][10_000:, 1]
    order = np.argsort(given)
    for band in np.split(order, [15_000, 19_000]):
        assert given[band].mean() == pytest.approx(chance[10_000:][band].mean(), 0.25, 5e-4)


@pytest.mark.parametrize("classes", [2, 4])
def test_recovers_quickly_when_labels_swap(random, classes):
    x = random.normal(size=(9000, 4))
    y = x[:, :classes].argmax(axis=1)
    y[8000:] = (y[8000:] + 1) % classes
    missed = mistakes(estimator("classifier"), events_of(x, y))
    assert missed[8100:8300].mean() < 0.2
    assert missed[8300:].mean() < 0.1


def test_recent_labels_help_unless_turned_off(random):
    events = events_of(*wandering(random, 4000))
    assert errors(estimator("regressor"), events)[1000:].mean() < 0.55
    assert errors(estimator("regressor", recent_labels=False), events)[1000:].mean() > 0.7


def test_late_labels_are_not_relied_on(random):
    events = events_of(*wandering(random, 3000))
    model, without = estimator("regressor"), estimator("regressor", recent_labels=False)
    for each in model, without:
        outputs_of(each, events[:2000])
        outputs_of(each, events[2000:], late=True)
    np.testing.assert_equal(*(values(predict(each, events[:50])) for each in (model, without)))


def test_rows_far_ahead_are_answered_without_recent_labels(random):
    events = events_of(*wandering(random, 3000), clock=1.7e9 + 60.5 * np.arange(3000))
    model, without = estimator("regressor"), estimator("regressor", recent_labels=False)
    for each in model, without:
        learn(each, events[:2500])
    answers, plain = predict(model, events[2500:]), predict(without, events[2500:])
    assert answers[0]["value"] != plain[0]["value"]
    np.testing.assert_equal(values(answers[10:]), values(plain[10:]))
    assert answers[10]["high"] - answers[10]["low"] > 1.3 * (answers[0]["high"] - answers[0]["low"])


def test_follows_each_key(random):
    keys, levels = random.integers(30, size=5000), random.normal(0, 10, 30)
    y = np.empty(5000)
    for at, key in enumerate(keys):
        y[at] = levels[key] = levels[key] + random.normal()
    events = events_of(random.normal(size=(5000, 1)), y, station=[f"s{key}" for key in keys])
    assert errors(estimator("regressor"), events)[1000:].mean() < 0.9


def test_the_interval_is_wider_where_errors_are(random):
    x = random.uniform(0, 1, size=(4000, 1))
    model = estimator("regressor")
    learn(model, events_of(x, random.normal(0, 0.2 + 3 * x[:, 0])))
    calm, wild = predict(model, [{"x0": 0.1}, {"x0": 0.9}])
    assert wild["high"] - wild["low"] > 2.5 * (calm["high"] - calm["low"])


@pytest.mark.parametrize("first", [False, True])
def test_explanations_and_weights_name_what_matters(random, first):
    x, vip = random.normal(size=(4000, 4)), random.random(4000) < 0.3
    y = np.r_[first, (2 * x[:, 1] - 3 * vip + random.logistic(size=4000) > 0)[1:]]
    model = estimator("classifier")
    learn(model, events_of(x, y, plan=np.where(vip, "very important", "basic")))
    asked = {"x0": 1, "x1": 2.5, "x2": -1, "x3": 0.5, "plan": "very important"}
    top, second, *_ = predict(model, [asked], detail=True)[0]["explanation"]
    assert (top["field"], second["field"]) == ("x1", "plan")
    assert top["effect"] > 0 > second["effect"]
    weights = model.summary()["weights"]
    assert [entry["field"] for entry in weights[:2]] == ["x1", "plan"]
    assert weights[0]["weight"] == pytest.approx(2, abs=0.5)


def test_a_wild_target_is_not_repeated_but_a_lasting_jump_is_followed(random):
    y = 1000 + random.normal(size=4000).cumsum()
    y[2000] = 1e200
    y[3000:] += 1e5
    missed = errors(estimator("regressor"), events_of(np.zeros((4000, 0)), y))
    assert missed[2001:2100].mean() < 1.2
    assert np.median(missed[3002:3200]) < 2


@pytest.mark.parametrize("classes", [np.arange(600) % 2, np.arange(600) % 3, np.arange(150) // 75])
def test_an_arranged_order_of_classes_does_not_steer_answers(random, classes):
    events = events_of(random.normal(3 * classes[:, None]), classes)
    trusting, plain = estimator("classifier"), estimator("classifier", recent_labels=False)
    for model in trusting, plain:
        learn(model, events)
    assert predict(trusting, events[::7]) == predict(plain, events[::7])


def test_a_repeating_ramp_is_answered_from_its_field():
    model = estimator("regressor")
    learn(model, [{"x": row % 10, "y": 2 * (row % 10) + 1} for row in range(1000)])
    answers = predict(model, [{"x": x} for x in range(10)])
    assert [answer["value"] for answer in answers] == pytest.approx(range(1, 20, 2), abs=0.5)
