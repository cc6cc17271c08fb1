"""The scorecard on every real learner."""

import json

import numpy as np
import pytest

from rillet.engine.variant import scorecard_for
from rillet.learners.registry import all_algorithms, learner_type
from tests.metrics.streams import STAMP
from tests.support import batch_of, copied_state, estimator

MODELS = all_algorithms()


def score(model, card, batch):
    batch = model.fields.learn(batch)
    outputs = model.learner.learn(batch)
    expected = card.losses(batch, outputs)
    np.testing.assert_equal(card.update(batch, outputs, STAMP), expected)


@pytest.mark.parametrize(("kind", "algorithm"), MODELS)
def test_batches_and_reloads_do_not_matter(kind, algorithm):
    learner = learner_type(kind, algorithm)
    whole, cut = (estimator(kind, algorithm=algorithm, **learner.examples[0]) for _ in range(2))
    batch = batch_of(learner.sample_events(1100, 0), whole.spec.event_schema("learn"))
    whole_card, cut_card = scorecard_for(whole.spec), scorecard_for(cut.spec)
    assert json.dumps(whole_card.report(whole), allow_nan=False)
    score(whole, whole_card, batch)
    for start, stop in (0, 1), (1, 2), (2, 333), (333, 1099), (1099, 1100):
        score(cut, cut_card, batch.slice(start, stop))
        saved, cut_card = copied_state(cut_card), scorecard_for(cut.spec)
        cut_card.load(saved)
    report = whole_card.report(whole)
    assert json.loads(json.dumps(report, allow_nan=False)) == cut_card.report(cut)
    np.testing.assert_equal(cut_card.state(), whole_card.state())
    assert report["overall"]["events"] == 1100
    # Logged history says nothing of what a bandit earns.
    assert report["recent"]["mae" if kind == "bandit" else report["measure"]] is not None
    assert whole_card.headline(whole).items() <= report.items()
    assert whole_card.array_bytes() < 128_000 * len(report.get("steps", [kind]))


@pytest.mark.parametrize("noise", [0, 1, 2])
def test_a_classifier_that_quickly_recovers_from_flipped_labels_still_reports_them(noise):
    rows = enumerate(np.random.default_rng(0).normal(size=(8000, 3)).tolist())
    events = [{"a": a, "b": b, "y": (a + noise * c > b) != (n >= 4000)} for n, (a, b, c) in rows]
    model = estimator("classifier")
    card = scorecard_for(model.spec)
    score(model, card, batch_of(events, model.spec.event_schema("learn")))
    [drift] = card.report(model)["drifts"]
    assert drift["kind"] == "loss"
    assert 4000 < drift["events"] < 5000


def test_a_pipeline_reports_each_step():
    model = estimator("pipeline", steps=[{"kind": "pca", "k": 2}, {"kind": "classifier"}])
    card = scorecard_for(model.spec)
    events = learner_type("classifier", "auto").sample_events(500, 0)
    score(model, card, batch_of(events, model.spec.event_schema("learn")))
    report = card.report(model)
    first, last = report["steps"]
    assert first["kind"] == "pca"
    assert first["recent"]["error"] < first["recent_baseline"]["error"]
    assert last["overall"] == report["overall"]
