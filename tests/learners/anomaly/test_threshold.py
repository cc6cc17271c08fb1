import numpy as np
import pytest
from sklearn.metrics import f1_score

from rillet.learners.anomaly.threshold import Threshold, Tiers, best_f1_cut
from tests.learners.anomaly.streams import noise


def feed(threshold, scores, alert_rate=0.01):
    return threshold.learn(scores, np.ones(len(scores), bool), None, alert_rate)


@pytest.fixture
def settled():
    threshold = Threshold(0.01, Tiers())
    feed(threshold, np.abs(noise(20_000)))
    return threshold


def test_is_the_upper_quantile(settled):
    assert settled.value == pytest.approx(2.576, abs=0.1)


def test_an_outage_does_not_raise_it_over_its_own_scores(settled):
    assert feed(settled, np.full(20_000, 8.0)).all()


def test_follows_scores_that_grow_for_good(settled):
    assert feed(settled, 2 * np.abs(noise(30_000, seed=1)))[-10_000:].mean() < 0.015


def test_best_cut_matches_a_search_of_every_cut():
    scores = noise(200).round(1)
    confirmed = scores + noise(200, seed=1) > 1
    best = max(f1_score(confirmed, scores >= cut) for cut in np.unique(scores))
    assert f1_score(confirmed, scores > best_f1_cut(scores, confirmed)) == pytest.approx(best)


def test_late_verdicts_raise_it_over_false_alarms(settled):
    settled.judge(np.array([3.0, 3.2, 4, 8, 9, 10]), np.array([0, 0, 0, 1, 1, 1], bool))
    assert settled.value == 6


def test_false_alarms_alone_raise_it(settled):
    settled.judge(np.linspace(3, 4, 20), np.zeros(20, bool))
    assert 3.5 < settled.value < 4


def test_confirmations_alone_do_not_raise_it(settled):
    before = settled.value
    settled.judge(np.array([8.0, 9, 10]), np.ones(3, bool))
    assert settled.value == before
