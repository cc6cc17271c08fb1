import numpy as np
import pytest

from rillet.errors import Invalid
from tests.learners.anomaly.streams import detector, flags, noise, scores, values
from tests.support import learn, predict

DAY = 86_400
START = 19_723 * DAY
"""A Monday."""


def series(times, numbers):
    pairs = zip(np.asarray(times).tolist(), np.asarray(numbers).tolist(), strict=True)
    return [{"timestamp": START + time, "value": value} for time, value in pairs]


def wave(times):
    return 20 * np.sin(2 * np.pi * times / DAY)


def test_a_value_is_judged_by_the_time_of_day():
    times = np.arange(0, 6 * DAY + DAY // 4, 300)
    model = detector("series")
    assert flags(learn(model, series(times, wave(times) + noise(len(times))))).sum() < 8
    assert flags(predict(model, series([times[-1] + 300] * 2, [20, 5]))).tolist() == [False, True]
    assert model.summary()["season"] == "daily"


def test_a_young_series_flags_a_fault_for_as_long_as_it_lasts():
    model = detector("series")
    learn(model, values(noise(100)))
    assert flags(learn(model, values(15 + noise(10, seed=1)))).all()


def test_weekends_become_normal():
    times = np.arange(0, 35 * DAY, 900)
    stream = wave(times) - 30 * (times // DAY % 7 >= 5) + noise(len(times))
    model = detector("series")
    assert flags(learn(model, series(times, stream)))[times >= 21 * DAY].sum() <= 3
    assert flags(predict(model, series([35 * DAY] * 2, [0, -30]))).tolist() == [False, True]
    assert model.summary()["season"] == "weekly"


def test_trend_and_season_carry_across_irregular_gaps():
    times = np.random.default_rng(0).exponential(300, 6000).cumsum()
    model = detector("series")
    answers = learn(model, series(times, wave(times) + times / 3000 + noise(6000)))
    assert flags(answers)[2000:].mean() < 0.003
    later = times[-1] + 1.4 * DAY
    expected = wave(later) + later / 3000
    asked = series([later] * 2, [expected, expected - 25])
    assert flags(predict(model, asked)).tolist() == [False, True]


@pytest.mark.parametrize(("shift", "spread"), [(2.5, 1), (0, 4), (0, 0.02)])
def test_a_change_of_level_or_variance_is_flagged_and_then_accepted(shift, spread):
    model = detector("series")
    learn(model, values(noise(2000)))
    flagged = flags(learn(model, values(shift + spread * noise(3000, seed=1))))
    assert flagged[:60].any()
    assert flagged[1000:].mean() < 0.005


@pytest.mark.parametrize("days", [range(1), range(3, 12)], ids=["on the first day", "nightly"])
def test_a_job_that_stops_or_starts_for_good_becomes_normal(days):
    times = np.arange(0, 7 * DAY, 300)
    is_running = np.isin(times // DAY, days) & (times % DAY // 3600 == 2)
    stream = wave(times) + 500 * is_running + noise(len(times))
    flagged = flags(learn(detector("series"), series(times, stream)))
    assert flagged[is_running][:12].any()
    assert flagged[times > 6 * DAY].sum() <= 2


def test_a_first_incident_outscores_its_repeat():
    model = detector("series")
    learn(model, values(noise(1000)))
    first, _, repeat = scores(learn(model, values([15, 0, 15])))
    assert first > 20 > repeat > 5


def test_times_out_of_order_repeated_or_absurd_do_no_harm():
    times = np.arange(3000) * 60.0
    times[[500, 900, 901, 1200]] = 0, 54_000, 54_000, 1e11
    model = detector("series")
    assert flags(learn(model, series(times, noise(3000)))).sum() < 12
    assert flags(predict(model, series([180_000] * 2, [0, 8]))).tolist() == [False, True]


def test_an_event_needs_its_value():
    with pytest.raises(Invalid, match="cpu"):
        learn(detector("series", value_field="cpu"), values([1]))


def test_one_missing_value_is_a_gap_in_its_key():
    model = detector("series", key_field="host")
    answers = learn(model, [{"host": "a", "value": 1}, {"host": "b", "value": None}])
    assert [answer["events_needed"] for answer in answers] == [20, 20]
    asked = predict(model, [{"host": host, "value": 1} for host in "ab"])
    assert [answer["events_needed"] for answer in asked] == [19, 20]


def test_each_prediction_has_an_interval_that_holds():
    times = np.arange(0, 12 * DAY, 300)
    stream = wave(times) + noise(len(times))
    answers = learn(detector("series"), series(times, stream))[-1000:]
    expected, low, high = (np.array([a[n] for a in answers]) for n in ("expected", "low", "high"))
    assert np.abs(expected - wave(times[-1000:])).mean() < 0.5
    assert 0.85 < ((low <= stream[-1000:]) & (stream[-1000:] <= high)).mean() < 0.95


@pytest.mark.parametrize("growth", [0, 0.05])
def test_forecasts_follow_season_and_trend_with_intervals_that_hold(growth):
    times, misses, covered = np.arange(0, 63 * DAY, 3600), [], []
    stream = 100 + wave(times) + growth * times / 3600 + noise(len(times))
    model = detector("series")
    learn(model, series(times[:672], stream[:672]))
    for origin in range(672, len(times), 24):
        ahead, truth = model.learner.forecast(0, 3600.0 * np.arange(1, 25)), stream[origin:][:24]
        misses.append(np.abs(ahead["expected"] - truth))
        covered.append((ahead["low"] <= truth) & (truth <= ahead["high"]))
        learn(model, series(times[origin:][:24], truth))
    assert np.mean(misses) < 1.2
    assert all(0.85 < np.mean(half) < 0.96 for half in np.hsplit(np.array(covered), 2))


@pytest.mark.parametrize("algorithm", ["auto", "series"])
def test_changes_of_a_constant_are_ordered(algorithm):
    model = detector(algorithm)
    learn(model, values([2] * 200))
    small, large = scores(predict(model, values([2.001, 2000])))
    assert small < large


@pytest.mark.parametrize("algorithm", ["auto", "gaussian", "series"])
def test_direction_leaves_the_other_way_alone(algorithm):
    model = detector(algorithm, direction="up")
    learn(model, values(noise(300)))
    assert flags(predict(model, values([20, -20]))).tolist() == [True, False]
