"""Each key's threshold: its own, steady under faults, and moved only a little by verdicts."""

import numpy as np
import pytest

from rillet.events.texts import Texts
from rillet.learners.registry import parse_spec
from tests.learners.anomaly.streams import detector, flags, noise, values
from tests.support import learn, predict


def judge(model, event_ids, are_real):
    return model.learner.judge(Texts.of(event_ids).hashes(), np.array(are_real, bool))


def flagged_ids(model, stream):
    events = [event | {"event_id": f"e{row}"} for row, event in enumerate(values(stream))]
    return [f"e{row}" for row in np.flatnonzero(flags(learn(model, events)))]


def test_is_the_upper_quantile():
    model = detector("gaussian")
    learn(model, values(noise(20_000)))
    assert model.summary()["threshold"] == pytest.approx(2.576, abs=0.15)


@pytest.mark.parametrize("algorithm", ["auto", "gaussian", "series"])
def test_young_keys_flag_about_the_share_asked_for(algorithm):
    rounds = noise(150, 300).tolist()
    events = [{"host": host, "value": value} for row in rounds for host, value in enumerate(row)]
    flagged = flags(learn(detector(algorithm, key_field="host", alert_rate=0.01), events))
    assert 0.01 / 2 < flagged[20 * 300 :].mean() < 0.01 * 1.5


def test_a_high_rate_holds_for_scores_with_a_long_tail():
    stream = np.random.default_rng(0).lognormal(size=5000)
    assert 0.07 < flags(learn(detector(alert_rate=0.1), values(stream))).mean() < 0.15


@pytest.mark.parametrize("algorithm", ["auto", "series"])
def test_a_noisy_key_changes_nothing_for_another(algorithm):
    quiet = values(noise(500), host="cpu")
    errors = values(1000 * np.random.default_rng(0).poisson(0.02, 500), host="errors")
    together = [event for pair in zip(quiet, errors, strict=True) for event in pair]
    alone, shared = (detector(algorithm, key_field="host") for _ in range(2))
    assert learn(shared, together)[::2] == learn(alone, quiet)


@pytest.mark.parametrize("algorithm", ["auto", "series"])
def test_false_verdicts_raise_it_but_mute_no_plain_fault(algorithm):
    model = detector(algorithm, alert_rate=0.01)
    event_ids = flagged_ids(model, noise(3000))[-25:]
    before = model.summary()["threshold"]
    assert judge(model, event_ids, np.arange(len(event_ids)) < 3).all()
    assert before < model.summary()["threshold"] <= 2 * before
    assert flags(predict(model, values([12]))).all()


def test_follows_a_new_rate_or_scale_after_false_verdicts():
    model = detector()
    judge(model, flagged_ids(model, noise(2000))[-12:], [False] * 12)
    assert flags(learn(model, values(5 * noise(6000, seed=1))))[3000:].mean() < 0.015
    assert flags(predict(model, values([40, 5]))).tolist() == [True, False]
    model.learner.retune(parse_spec(model.spec.as_json() | {"alert_rate": 0.1}))
    assert 0.07 < flags(learn(model, values(5 * noise(2000, seed=2)))).mean() < 0.15
