"""What every detector promises."""

import numpy as np
import pytest

from rillet.errors import Invalid
from rillet.events.texts import hash_text
from rillet.learners.registry import parse_spec
from tests.learners.anomaly.streams import DETECTORS, detector, flags, noise, scores, values
from tests.support import learn, predict

pytestmark = pytest.mark.parametrize("algorithm", DETECTORS)


def retune(model, **keys):
    model.learner.retune(parse_spec(model.spec.as_json() | keys))


def test_says_how_many_more_events_it_needs(algorithm):
    model = detector(algorithm)
    learn(model, values(noise(5)))
    [early] = predict(model, values([1000]))
    assert (early["ready"], early["is_anomaly"], early["events_needed"]) == (False, False, 15)
    learn(model, values(noise(15, seed=1)))
    [answer] = predict(model, values([1000]))
    assert answer["ready"] and answer["is_anomaly"] and "events_needed" not in answer
    usual = pytest.approx(0, abs=2)
    assert answer["reasons"] == [{"field": "value", "share": 1.0, "value": 1000, "expected": usual}]


def test_flags_both_directions_without_scaling(algorithm):
    model = detector(algorithm)
    learn(model, values(500 + 10 * noise(50)))
    assert flags(learn(model, values([5000, -5000]))).all()


@pytest.mark.parametrize("spread", [0, 10])
def test_flags_a_second_spike(algorithm, spread):
    model = detector(algorithm)
    learn(model, values(500 + spread * noise(100)))
    assert flags(learn(model, values([5000, 500, 5000]))).tolist() == [True, False, True]


@pytest.mark.parametrize("at", [0, 300])
def test_an_absurd_value_does_not_blind_it(algorithm, at):
    stream = noise(600)
    stream[at] = 1e200
    model = detector(algorithm)
    assert flags(learn(model, values(stream)))[at + 1 :].mean() < 0.05
    assert flags(predict(model, values([12, 0]))).tolist() == [True, False]


@pytest.mark.parametrize("draw", ["normal", "lognormal"])
def test_flags_the_share_asked_for(algorithm, draw):
    stream = getattr(np.random.default_rng(0), draw)(size=20_000)
    for alert_rate in 0.003, 0.05:
        share = flags(learn(detector(algorithm, alert_rate=alert_rate), values(stream))).mean()
        assert alert_rate / 1.5 < share < alert_rate * 1.5


def test_a_constant_is_never_flagged(algorithm):
    assert not flags(learn(detector(algorithm), values([0.1] * 500))).any()


def test_a_lasting_shift_alerts_and_then_stops(algorithm):
    model = detector(algorithm)
    learn(model, values(noise(1000)))
    flagged = flags(learn(model, values(20 + noise(1500, seed=1))))
    assert flagged[:20].all()
    assert flagged[500:].mean() < 0.02


def test_a_new_alert_rate_or_threshold_applies_at_once(algorithm):
    model, later = detector(algorithm), values(noise(2000, seed=1))
    learn(model, values(noise(2000)))
    retune(model, alert_rate=0.1)
    assert 0.1 / 1.6 < flags(predict(model, later)).mean() < 0.15
    retune(model, threshold=1.5)
    answers = predict(model, later)
    assert (flags(answers) == (scores(answers) > 1.5)).all()
    assert model.summary()["threshold_from"] == "spec"


def test_each_key_has_its_own_baseline(algorithm):
    model = detector(algorithm, key_field=["site", "host"])
    learn(model, values(noise(100), site="x", host="a"))
    learn(model, values(100 + noise(100, seed=1), site="x", host="b"))
    answers = predict(model, [{"value": 100, "site": "x", "host": host} for host in "abc"])
    assert flags(answers).tolist() == [True, False, False]
    assert [answer["ready"] for answer in answers] == [True, True, False]
    with pytest.raises(Invalid, match="host"):
        learn(model, values([1], site="x"))


def test_an_evicted_key_leaves_nothing_to_its_successor(algorithm):
    crowded, fresh = (detector(algorithm, key_field="host", max_keys=1) for _ in range(2))
    learn(crowded, values(1e6 * noise(100), host="old"))
    events = values(noise(100, seed=1), host="new")
    assert (scores(learn(crowded, events)) == scores(learn(fresh, events))).all()
    assert crowded.summary()["evicted_keys"] == 1


def test_a_forgotten_key_is_wiped(algorithm):
    model = detector(algorithm, key_field="host")
    learn(model, values([12345.0] * 30, host="a") + values(noise(30), host="b"))

    def holds_the_value():
        arrays = [v for v in model.learner.state().values() if isinstance(v, np.ndarray)]
        return any(np.float64(12345).tobytes() in array.tobytes() for array in arrays)

    assert holds_the_value()
    model.learner.forget_key(hash_text("a"))
    model.learner.forget_key(hash_text("never seen"))
    assert not holds_the_value()
    answers = predict(model, values([0], host="a") + values([0], host="b"))
    assert [answer["ready"] for answer in answers] == [False, True]


def test_events_of_no_weight_teach_nothing(algorithm):
    padded, plain = detector(algorithm, weight_field="w"), detector(algorithm)
    events = values(noise(100))
    learn(padded, events[:50] + values([99] * 200, w=0) + events[50:])
    learn(plain, events)
    assert predict(padded, values([1, 99])) == predict(plain, values([1, 99]))


def test_events_that_are_marked_as_anomalies_are_not_learned_as_normal(algorithm):
    truth = np.random.default_rng(0).random(6000) < 0.05
    stream = noise(6000, seed=1) + 9 * truth
    events = [e | {"fault": t} for e, t in zip(values(stream), truth.tolist(), strict=True)]
    model = detector(algorithm, target="fault")
    flagged = flags(learn(model, events))[1000:]
    assert 2 * (flagged & truth[1000:]).sum() / (flagged.sum() + truth[1000:].sum()) > 0.95
    assert model.summary()["verdicts"] == 6000
