"""Streams that have broken other online learners."""

import numpy as np
import pytest

from tests.learners.supervised.streams import errors, events_of, mistakes, values
from tests.support import estimator, learn, predict

pytestmark = pytest.mark.parametrize("algorithm", ["linear", "auto"])


def line(count):
    random = np.random.default_rng(0)
    x = random.normal(size=(count, 2))
    return events_of(x, x @ [3, -2] + random.normal(0, 0.5, count))


def test_raw_timestamps_and_large_targets(algorithm):
    ages = np.random.default_rng(0).integers(20, 70, 1000).tolist()
    events = [{"t": 1.7e9 + at, "age": age, "y": 250000 + 900 * age} for at, age in enumerate(ages)]
    assert errors(estimator("regressor", algorithm=algorithm), events)[-100:].mean() < 1000
    same = [{"t": 1700000000, "age": 30, "y": 250000}] * 1000
    assert errors(estimator("regressor", algorithm=algorithm), same)[1:].max() < 1e-6


@pytest.mark.parametrize(
    ("change", "rows"),
    [({"flag": 1}, 500), ({"city": "new"}, 500), ({"x0": 1e200}, 1), ({"y": 1e200}, 1)],
)
def test_a_surprise_causes_no_spike(algorithm, change, rows):
    events = [event | {"flag": 0, "city": "old"} for event in line(10_500)]
    events[10_000 : 10_000 + rows] = [event | change for event in events[10_000:][:rows]]
    missed = errors(estimator("regressor", algorithm=algorithm), events)
    assert missed[10_001:10_100].mean() < 1.5 * missed[9000:10_000].mean()


@pytest.mark.parametrize("field", ["x0", "y"])
def test_an_outlier_in_the_first_event_is_forgotten(algorithm, field):
    events = line(2000)
    events[0][field] = 1e200
    assert errors(estimator("regressor", algorithm=algorithm), events)[1000:].mean() < 0.55


@pytest.mark.parametrize(("count", "start", "step"), [(1000, 0, 1), (8000, 1.7e9, 60.5)])
def test_a_field_and_a_target_that_trend_together_give_a_line(algorithm, count, start, step):
    model = estimator("regressor", algorithm=algorithm)
    learn(model, [{"x": start + step * at, "y": 2 * at + 1} for at in range(count)])
    places = count * np.array([0.1, 0.5, 1, 1.2])
    answers = predict(model, [{"x": start + step * at} for at in places])
    assert values(answers) == pytest.approx(2 * places + 1, abs=0.02 * count)


def test_other_fields_keep_their_effects_along_a_trend(algorithm):
    events = [e | {"t": at, "y": at + 20 * e["y"]} for at, e in enumerate(line(3000))]
    model = estimator("regressor", algorithm=algorithm)
    learn(model, events)
    targets = np.array([event["y"] for event in events])
    assert np.abs(values(predict(model, events)) - targets).mean() < 0.05 * targets.std()


def test_a_counter_that_means_nothing_gains_no_slope(algorithm):
    events = [event | {"id": at} for at, event in enumerate(line(3000))]
    assert errors(estimator("regressor", algorithm=algorithm), events)[1000:].mean() < 0.5


def test_a_third_class_arrives_late(algorithm):
    events = [{"city": "Oslo", "n": "2", "y": "spam"}, {"city": "Lima", "y": "ham"}] * 500
    events += [*events[:2], {"city": "Pune", "y": "eggs"}] * 100
    model = estimator("classifier", algorithm=algorithm)
    assert not mistakes(model, events)[-150:].any()


def test_weights_count(algorithm):
    labels = np.random.default_rng(0).integers(2, size=3000).tolist()
    events = [{"y": y, "w": 9000 if y else 1000} for y in labels] + [{"y": 0, "w": 0}] * 500
    model = estimator("classifier", algorithm=algorithm, weight_field="w")
    learn(model, events)
    assert predict(model, [{}])[0]["probabilities"]["1"] == pytest.approx(0.9, abs=0.06)


def test_ever_new_categories_level_off_and_spare_the_common_ones(algorithm):
    labels = np.random.default_rng(0).integers(2, size=6000).tolist()
    events = [{"id": f"u{at}", "kind": "ab"[y], "y": y} for at, y in enumerate(labels)]
    model = estimator("classifier", algorithm=algorithm, max_categories=200)
    learn(model, events[:1000])
    settled = model.array_bytes()
    assert not mistakes(model, events[1000:]).any()
    assert model.learner.model.encoder.categories.capacity <= 200
    assert settled <= model.array_bytes() < (200_000 if algorithm == "linear" else 1_000_000)
