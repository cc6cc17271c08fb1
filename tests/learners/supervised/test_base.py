"""What holds for every algorithm: labels, thresholds, caps and intervals."""

import numpy as np
import pytest

from rillet.errors import Invalid
from tests.learners.supervised.streams import events_of, outputs_of
from tests.support import estimator, learn, predict


def classifier(**keys):
    return estimator("classifier", algorithm="linear", **keys)


def test_labels_keep_their_first_spelling_and_identity():
    model = classifier()
    answers = learn(model, [{"y": y} for y in (True, 1, "1", 1.0, " Spam", "SPAM", 0)])
    assert answers[0] == {"label": None, "probabilities": {}}
    assert answers[4] == {"label": True, "probabilities": {"false": 0.0, "true": 1.0}}
    assert list(predict(model, [{}])[0]["probabilities"]) == ["true", "Spam", "false"]


def test_a_class_past_the_cap_is_refused_with_its_row():
    model = classifier(max_classes=2)
    learn(model, [{"y": "a"}])
    with pytest.raises(Invalid, match="max_classes") as refusal:
        learn(model, [{"y": "b"}, {"y": "B"}, {"y": "c"}])
    assert (refusal.value.row, refusal.value.field) == (3, "y")
    assert model.learner.classes.labels == ["a"]


@pytest.mark.parametrize(
    ("labels", "given", "positive"),
    [
        ([1, 0], None, 1),
        ([False, True], None, True),
        (["spam", "ham"], None, "spam"),
        (["ok", "Fraud"], "fraud", "Fraud"),
        ([1, 0], "0", 0),
        (["a", "b", "c"], "a", None),
    ],
)
def test_the_positive_class(labels, given, positive):
    model = classifier(positive_label=given)
    learn(model, [{"y": label} for label in labels])
    assert model.summary()["positive_label"] == positive


@pytest.mark.parametrize("first", [0, 1])
def test_the_threshold_moves_the_label_only(first):
    events = [{"y": first}] + [{"y": int(row % 5 == 0)} for row in range(500)]
    usual, eager = classifier(), classifier(threshold=0.1)
    learn(usual, events)
    learn(eager, events)
    [usually], [eagerly] = predict(usual, [{}]), predict(eager, [{}])
    assert (usually["label"], eagerly["label"]) == (0, 1)
    assert usually["probabilities"] == eagerly["probabilities"]


@pytest.mark.parametrize("algorithm", ["linear", "auto"])
def test_the_interval_covers_nine_in_ten_as_skewed_noise_grows(algorithm):
    random = np.random.default_rng(0)
    x = random.normal(size=(6000, 1))
    y = 3 * x[:, 0] + random.exponential(np.repeat([1, 20], 3000))
    outputs = outputs_of(estimator("regressor", algorithm=algorithm), events_of(x, y))
    inside = (outputs["low"] <= y) & (y <= outputs["high"])
    assert 0.87 < inside[:3000].mean() < 0.93
    assert 0.87 < inside[3000:].mean() < 0.93
