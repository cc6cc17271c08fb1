from datetime import datetime, timedelta

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score

from tests.learners.anomaly.streams import detector, flags, noise, rows, scores
from tests.learners.tables import events_of
from tests.support import learn, predict


def blamed(answers):
    return [answer["reasons"][0]["field"] if answer["is_anomaly"] else None for answer in answers]


@pytest.mark.parametrize("shares", [(0.5, 0.5, 0), (0.7, 0.2, 0.1), (0.9, 0.05, 0.05)])
def test_the_gap_between_modes_is_strange_and_the_modes_are_not(shares):
    modes = np.array([[0, 0, 0], [20, 20, 0], [0, 30, 30]])
    chosen = np.random.default_rng(1).choice(3, 4000, p=shares)
    model = detector()
    learn(model, rows(modes[chosen] + noise(4000, 3)))
    assert flags(predict(model, rows([[10, 10, 0], [20, 0, 0]]))).all()
    assert not flags(predict(model, rows(modes[np.unique(chosen)]))).any()


def test_a_repeated_anomaly_stays_one():
    data = noise(5000, 4)
    data[1000::200] = data[3001:3051] = [8, 8, 0, 0]
    flagged = flags(learn(detector(), rows(data)))
    assert flagged[data[:, 0] == 8].all()


def test_follows_slow_drift():
    data = noise(8000, 3) + np.arange(8000)[:, None] / 1000
    model = detector()
    assert flags(learn(model, rows(data)))[2000:].mean() < 0.015
    assert flags(predict(model, rows([[8, 8, 8], [-4, -4, -4]]))).tolist() == [False, True]


def test_rare_flags_do_not_hide_a_spike():
    data = np.column_stack([noise(4000, 3), noise(4000, 3, seed=1) > [1.3, 2, 2.6]])
    model = detector()
    learn(model, rows(data))
    assert blamed(predict(model, rows([[7, 0, 0, 0, 0, 0], [0, 0, 0, 1, 0, 0]]))) == ["a", None]


def test_new_categories_words_and_combinations_are_flagged():
    random = np.random.default_rng(0)
    markets = [("no", "nok", 0), ("se", "sek", 10), ("dk", "dkk", 20)]
    events = [
        {"country": country, "currency": currency, "amount": amount + error, "note": "all is well"}
        for (country, currency, amount), error in zip(
            (markets[at] for at in random.integers(3, size=2000)), noise(2000), strict=True
        )
    ]
    model = detector()
    learn(model, events)
    usual = {"country": "no", "currency": "nok", "amount": 0, "note": "all is well"}
    changes = [{}, {"currency": "btc"}, {"note": "all is lost"}, {"country": "se"}, {"amount": 20}]
    answers = predict(model, [usual | change for change in changes])
    assert blamed(answers) == [None, "currency", "note", "country", "country"]
    assert [reason["field"] for reason in answers[2]["reasons"]].count("note") == 1


@pytest.mark.parametrize("step_s", [3, 60, 3600])
def test_neither_the_calendar_nor_ids_raise_alarms(step_s):
    start = datetime(2024, 12, 31, 20)
    events = [
        {"at": (start + timedelta(seconds=step_s * row)).isoformat(), "order": f"o-{row}", "a": a}
        for row, a in enumerate(noise(4000).tolist())
    ]
    causes = blamed(learn(detector(), events))
    assert causes.count("a") > 20
    assert causes.count("at") + causes.count("order") <= 2


def test_an_unusual_hour_is_flagged():
    hours = np.random.default_rng(0).integers(9, 17, 500).tolist()
    day = datetime(2024, 1, 1)
    model = detector()
    learn(model, [{"at": (day + timedelta(n, hours=h)).isoformat()} for n, h in enumerate(hours)])
    asked = [{"at": "2026-03-01T03:00:00"}, {"at": "2026-03-01T10:00:00"}]
    assert blamed(predict(model, asked)) == ["at", None]


@pytest.mark.parametrize("change", [{"status": 500}, {"temp": "ERROR"}, {"error": "disk full"}])
def test_a_change_of_type_or_a_new_field_is_flagged(change):
    events = [{"status": "ok", "temp": 60 + error} for error in noise(500).tolist()]
    model = detector()
    learn(model, events)
    odd = [{"status": "ok", "temp": 60} | change]
    assert blamed(predict(model, odd)) == blamed(learn(model, odd)) == [*change]


def test_with_a_time_field_it_knows_what_is_normal_at_that_time():
    hours = np.arange(0, 22 * 24 + 12, 1 / 12)
    is_busy = (hours % 24 >= 9) & (hours % 24 < 17) & (hours // 24 % 7 < 5)
    levels = noise(len(hours), 2) * [2, 1] + np.outer(is_busy, [50, 20]) + [20, 30]
    start = datetime(2024, 1, 1)
    events = [
        {"at": (start + timedelta(hours=hour)).isoformat(), "cpu": cpu, "ms": ms, "status": "ok"}
        for hour, (cpu, ms) in zip(hours.tolist(), levels.tolist(), strict=True)
    ]
    model = detector(time_field="at")
    assert flags(learn(model, events))[-2016:].mean() < 0.02
    noon = events[-1] | {"at": "2024-01-23T12:00:00"}
    usual, night = predict(model, [noon | {"cpu": 70, "ms": 50}, noon | {"cpu": 20, "ms": 30}])
    assert (usual["is_anomaly"], night["is_anomaly"]) == (False, True)
    expected = {reason["field"]: reason["expected"] for reason in night["reasons"]}
    assert expected["cpu"] == pytest.approx(70, abs=6)


def test_fields_that_mostly_rest_do_not_drown_a_wide_event():
    pixels, digits = load_digits(return_X_y=True)
    is_odd = (digits < 3) | (digits > 5)
    random = np.random.default_rng(0)
    chosen = random.permutation([*np.flatnonzero(~is_odd), *np.flatnonzero(is_odd)[::60]])
    answers = learn(detector(), events_of(pixels[chosen]))
    forest = -IsolationForest(random_state=0).fit(pixels[chosen]).score_samples(pixels[chosen])
    ours, theirs = (roc_auc_score(is_odd[chosen], each) for each in (scores(answers), forest))
    assert ours > theirs - 0.05
