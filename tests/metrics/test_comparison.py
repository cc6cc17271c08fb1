import numpy as np
import pytest
from scipy.signal import lfilter

from rillet.metrics.comparison import Comparison


def compared(live, challenger):
    comparison = Comparison()
    comparison.update(live, challenger)
    return comparison.report()


def test_nothing_is_decided_early():
    assert Comparison().report() == {
        "events": 0,
        "live_loss": None,
        "challenger_loss": None,
        "verdict": "undecided",
    }
    report = compared(np.ones(30), np.zeros(30))
    assert report == {"events": 30, "live_loss": 1, "challenger_loss": 0, "verdict": "undecided"}


@pytest.mark.parametrize("unit", [1, 1e306])
def test_a_small_steady_lead_is_found(unit):
    shared, first, second = np.random.default_rng(0).exponential(size=(3, 8000)) * unit
    live, challenger = shared + first / 5, (shared + second / 5) * 0.95
    report = compared(live, challenger)
    assert (report["verdict"], report["events"]) == ("better", 4000)
    assert report["live_loss"] / unit == pytest.approx(np.mean(live[4000:] / unit))
    assert compared(challenger, live)["verdict"] == "worse"


@pytest.mark.parametrize("memory", [0, 0.9, 0.99])
def test_equal_models_stay_undecided_however_often_one_looks(memory):
    for seed in range(5):
        noise = np.random.default_rng(seed).normal(size=(2, 20_000))
        comparison = Comparison()
        for live, challenger in np.split(np.abs(lfilter([1], [1, -memory], noise)), 200, axis=1):
            comparison.update(live, challenger)
            assert comparison.report()["verdict"] == "undecided"


def test_rounding_is_no_lead():
    assert compared(np.ones(2000), np.ones(2000) - 1e-12)["verdict"] == "undecided"


def test_a_contest_starts_again_on_squares():
    comparison = Comparison()
    comparison.update(np.ones(600), np.zeros(600))
    comparison.update(np.full(30, 3.0), np.full(30, 1e200), squared=True)
    report = comparison.report()
    assert (report["events"], report["live_loss"], report["verdict"]) == (30, 9, "undecided")
    assert 1e300 < report["challenger_loss"] < np.inf


def test_a_challenger_outlives_a_bad_start():
    challenger = np.repeat([50, 0.9], [500, 2500])
    assert compared(np.ones(3000), challenger)["verdict"] == "better"


def test_models_may_sample_different_events():
    live, challenger = np.full((2, 10_000), np.nan)
    live[::10], challenger[3::10] = 1, 0
    assert compared(live, challenger)["verdict"] == "better"


def test_batches_do_not_matter():
    losses = np.random.default_rng(0).random((2, 25_000))
    cut = Comparison()
    for live, challenger in np.array_split(losses, 777, axis=1):
        cut.update(live, challenger)
    assert cut.report() == compared(*losses)
