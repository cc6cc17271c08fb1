from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from rillet.errors import Invalid
from rillet.learners.registry import parse_spec
from tests.learners.tables import answers, events_of, fitted
from tests.support import batch_of, estimator, learn, predict

PCA, CLASSIFIER = {"kind": "pca", "k": 3}, {"kind": "classifier", "algorithm": "linear"}
TABLE, GROUPS = make_blobs(500, 10, centers=3, center_box=(10, 30), random_state=0)
LABELLED = [event | {"y": int(y)} for event, y in zip(events_of(TABLE), GROUPS, strict=True)]


def test_equals_its_steps_chained_by_hand():
    pca, classifier = estimator(**PCA), estimator(**CLASSIFIER)
    projected = [
        {f"c{index}": value for index, value in enumerate(answer["components"] or [])}
        | {"y": int(y)}
        for answer, y in zip(learn(pca, events_of(TABLE)), GROUPS, strict=True)
    ]
    said = learn(estimator("pipeline", steps=[PCA, CLASSIFIER]), LABELLED)
    assert said == learn(classifier, projected)
    assert np.mean([answer["label"] for answer in said] == GROUPS) > 0.9


def test_nmf_into_kmeans():
    model = fitted(
        "pipeline", TABLE, steps=[{"kind": "nmf", "k": 3}, {"kind": "clusterer", "k": 3}]
    )
    assert adjusted_rand_score(GROUPS, answers(model, TABLE, "cluster")) > 0.95
    assert [step["kind"] for step in model.summary()["steps"]] == ["nmf", "clusterer"]
    with pytest.raises(Invalid, match="x0"):
        learn(model, [{"x0": -1}])


def test_an_anomaly_step_keeps_its_key_and_names_components():
    last = {"kind": "anomaly", "algorithm": "gaussian", "key_field": "host"}
    model = estimator("pipeline", steps=[PCA, last])
    learn(model, [event | {"host": "a"} for event in events_of(TABLE)])
    [far] = events_of(TABLE[:1] * 20)
    known, unknown = predict(model, [far | {"host": "a"}, far | {"host": "b"}])
    assert known["is_anomaly"] and not unknown["ready"]
    assert known["reasons"][0]["field"].startswith("component_")


def test_late_labels_teach_every_step():
    model = estimator("pipeline", steps=[PCA, CLASSIFIER])
    outputs = model.learn(replace(batch_of(LABELLED, model.spec.event_schema("learn")), late=True))
    assert outputs["0.ready"][-1] and outputs["1.label"] is outputs["label"]
    assert np.mean(answers(model, TABLE, "label") == GROUPS) > 0.95


def test_the_last_steps_operating_keys_can_change():
    model = estimator("pipeline", steps=[PCA, {"kind": "anomaly", "algorithm": "gaussian"}])
    learn(model, events_of(TABLE))
    assert answers(model, TABLE, "is_anomaly").mean() < 0.1
    changed = model.spec.as_json()
    changed["steps"][-1]["threshold"] = 1e-9
    model.learner.retune(parse_spec(changed))
    assert answers(model, TABLE, "is_anomaly").all()


def test_how_events_are_read_can_be_said_in_any_step():
    steps = [PCA | {"ignore": ["id"]}, CLASSIFIER | {"weight_field": "w", "target": "won"}]
    spec = parse_spec({"kind": "pipeline", "steps": steps, "seed": 7})
    assert (spec.ignore, spec.weight_field, spec.steps[0].seed) == (["id"], "w", 7)
    assert {role.fields[0] for role in spec.roles("learn")} == {"event_id", "w", "won"}
    assert parse_spec(spec.as_json()) == spec


def test_a_river_step_makes_the_pipeline_pickled():
    river = {"kind": "classifier", "algorithm": "river"}
    assert not estimator("pipeline", steps=[PCA, CLASSIFIER]).learner.is_pickled
    assert estimator("pipeline", steps=[PCA, river]).learner.is_pickled


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "steps"),
        ({"steps": []}, "steps"),
        ({"steps": "pca"}, "steps"),
        ({"steps": [PCA] * 9}, "at most 8"),
        ({"steps": [PCA], "seed": -1}, "^seed"),
        ({"steps": [PCA, "classifier"]}, "steps.1: a spec must be"),
        ({"steps": [PCA | {"k": 0}, CLASSIFIER]}, "steps.0: k "),
        ({"steps": [CLASSIFIER, PCA]}, "steps.0: only pca and nmf"),
        ({"steps": [PCA, {"kind": "nmf"}]}, "steps.1: nmf cannot follow pca"),
        ({"steps": [PCA, {"kind": "graph"}]}, "steps.1: .* features"),
        ({"steps": [PCA, {"kind": "recommender"}]}, "steps.1: .* features"),
        ({"steps": [PCA, {"kind": "anomaly", "algorithm": "series"}]}, "steps.1: .* features"),
        ({"steps": [{"kind": "pipeline", "steps": [PCA]}]}, "steps.0: a step cannot be a pipeline"),
        ({"steps": [PCA | {"id_field": "a"}], "id_field": "b"}, "steps.0: id_field differs"),
        ({"steps": [PCA, CLASSIFIER], "ignore": ["y"]}, "both ignored and the target"),
    ],
)
def test_what_cannot_work_is_refused_by_step(keys, cause):
    with pytest.raises(Invalid, match=cause):
        parse_spec({"kind": "pipeline", **keys})
