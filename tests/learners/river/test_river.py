import json
import os
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from rillet.errors import Damaged, Invalid
from rillet.learners.registry import learner_type
from rillet.learners.river import predictor
from rillet.learners.river.params import PARAMS
from tests.support import copied_state, estimator, learn, predict

KINDS = ("classifier", "regressor", "anomaly", "clusterer")
EXAMPLES = [(kind, keys) for kind in KINDS for keys in learner_type(kind, "river").examples]
TREE = "tree.HoeffdingTreeClassifier"


def river(kind, **keys):
    return estimator(kind, algorithm="river", **keys)


def examples_of(kind):
    return pytest.mark.parametrize("keys", learner_type(kind, "river").examples)


def unscaled_events(count, target):
    random = np.random.default_rng(0)
    return [
        {"time": 1.7e9 + row, "size": size * 1e-6, "city": city, "y": target(size, city)}
        for row, size, city in zip(
            range(count),
            random.normal(size=count).tolist(),
            random.choice(["oslo", "lima", "pune"], count).tolist(),
            strict=True,
        )
    ]


def test_the_examples_cover_every_estimator():
    assert {river(kind, **keys).spec.estimator for kind, keys in EXAMPLES} == set(PARAMS)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"estimator": "tree.HoeffdingTreeRegressor"}, "estimator should be 'forest.ARFClass"),
        ({"params": {"trees": 3}}, "unknown parameter 'trees'; forest.ARFClassifier takes"),
        ({"params": {"n_models": 0}}, "params.n_models should be greater than or equal to 1"),
        ({"params": {"n_models": True}}, "params.n_models should be a valid integer"),
        ({"params": {"max_depth": None}}, "params.max_depth"),
        ({"params": {"max_features": "all"}}, "params.max_features"),
        ({"params": {"leaf_prediction": "mean"}}, "params.leaf_prediction"),
    ],
)
def test_bad_specs_are_refused_at_creation(keys, message):
    with pytest.raises(Invalid, match=message):
        river("classifier", **keys)


def test_the_detector_refuses_keys():
    with pytest.raises(Invalid, match="key_field"):
        river("anomaly", key_field="host")


@pytest.mark.parametrize("bound", ["ge", "le"])
@pytest.mark.parametrize(("kind", "keys"), EXAMPLES)
def test_parameters_work_at_their_bounds(kind, keys, bound):
    name = river(kind, **keys).spec.estimator
    params = {
        key: getattr(rule, bound)
        for key, field in PARAMS[name].model_fields.items()
        for rule in field.metadata
        if hasattr(rule, bound) and (bound == "ge" or key not in ("n_models", "n_trees"))
    }
    model = river(kind, estimator=name, params=params)
    answers = learn(model, model.learner.sample_events(120, 0))
    assert json.dumps(answers, allow_nan=False)


@examples_of("classifier")
def test_classifiers_use_unscaled_numbers_and_categories(keys):
    events = unscaled_events(2000, lambda size, city: size > 0.5 or city == "pune")
    answers = learn(river("classifier", **keys), events)
    hits = [answer["label"] == event["y"] for answer, event in zip(answers, events, strict=True)]
    # Either field alone gives at most 0.8, and naive Bayes cannot combine them exactly.
    assert np.mean(hits[-500:]) > (0.95 if "params" in keys else 0.81)


@examples_of("regressor")
def test_regressors_approach_a_large_target_despite_a_wild_value(keys):
    events = unscaled_events(2000, lambda size, city: 250_000 + 1e4 * (size + 2 * (city == "pune")))
    events[500]["size"] = events[600]["y"] = 1e200
    answers = learn(river("regressor", **keys), events)
    errors = [answer["value"] - event["y"] for answer, event in zip(answers, events, strict=True)]
    assert np.abs(errors[-500:]).mean() < 5000


def test_the_detector_flags_spikes_on_both_sides_and_in_late_fields():
    model, random = river("anomaly"), np.random.default_rng(0)
    learn(model, [{"a": a} for a in random.normal(500, 10, 200).tolist()])
    answers = learn(model, [{"a": 5000}, {"a": 500}, {"a": -5000}])
    assert [answer["is_anomaly"] for answer in answers] == [True, False, True]
    learn(model, [{"a": a, "b": b} for a, b in random.normal(500, 10, (700, 2)).tolist()])
    usual, unusual = predict(model, [{"a": 500, "b": 500}, {"a": 500, "b": 535}])
    assert unusual["score"] > usual["score"] + 0.1
    assert unusual["reasons"][0]["field"] == "b"


def test_the_clusterer_separates_groups_in_any_unit():
    random = np.random.default_rng(0)
    groups = random.integers(3, size=1000)
    points = (np.array([[0, 0], [10, 0], [5, 9]])[groups] + random.normal(size=(1000, 2))).tolist()
    model, events = river("clusterer"), [{"a": a * 1e6, "b": b * 1e-3} for a, b in points]
    learn(model, events)
    found = [answer["cluster"] for answer in predict(model, events)]
    assert adjusted_rand_score(groups, found) > 0.9


def test_weights_count():
    model = river("classifier", estimator=TREE, weight_field="w")
    learn(model, [{"y": "a", "w": 0.003}, {"y": "b", "w": 0.001}, {"y": "c", "w": 0}] * 200)
    [answer] = predict(model, [{}])
    assert answer["probabilities"]["c"] == 0
    assert answer["probabilities"]["a"] == pytest.approx(0.75, abs=0.03)


@pytest.mark.parametrize(
    ("kind", "name"), [("classifier", TREE), ("regressor", "tree.HoeffdingTreeRegressor")]
)
@pytest.mark.parametrize("cap", ["size", "depth"])
def test_trees_are_capped_and_still_save(kind, name, cap, monkeypatch):
    params = {"grace_period": 10, "tau": 1.0} | ({"max_depth": 3} if cap == "depth" else {})
    if cap == "size":
        monkeypatch.setattr(predictor, "MAX_BYTES", 4000)
    model = river(kind, estimator=name, params=params)
    events = [{"count": row, "y": row * row % 7 % 2} for row in range(4000)]
    learn(model, events[:2000])
    [tree] = model.summary()["trees"]
    learn(model, events[2000:])
    loaded = river(kind, estimator=name, params=params)
    loaded.load(copied_state(model))
    [later] = loaded.summary()["trees"]
    assert (tree["full"] and later == tree) if cap == "size" else later["height"] <= 4


def test_another_release_of_river_is_refused():
    state = copied_state(river("classifier"))
    state["learner.predictor.river.river_version"] = "0.1.0"
    with pytest.raises(Damaged, match=r"saved by River 0\.1\.0"):
        river("classifier").load(state)


def answers_of_all():
    models = [river(kind, **keys) for kind, keys in EXAMPLES]
    assert __name__ != "__main__" or "river" not in sys.modules
    return [learn(model, model.learner.sample_events(300, 0)) for model in models]


def test_another_process_agrees_and_imports_river_only_to_learn():
    other_seed = os.environ | {"PYTHONHASHSEED": "12345", "PYTHONPATH": "."}
    printed = subprocess.check_output([sys.executable, "-P", __file__], env=other_seed)
    assert json.loads(printed) == answers_of_all()


if __name__ == "__main__":
    print(json.dumps(answers_of_all()))
