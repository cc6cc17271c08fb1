import json
import sys

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics

from tests.metrics.streams import Scored, featureless, two_classes

SPANS = {"overall": slice(None), "recent": slice(-1000, None)}


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(("log_odds", "spread"), [(0, 2), (-5.8, 1), (-8.5, 2.7), (-5.3, 0.3)])
def test_two_classes_match_scikit_learn(log_odds, spread, positive):
    """All but the first have about 0.5% positives."""
    chances, truths = two_classes(60_000, log_odds, spread)
    if not positive:
        chances, truths = chances[:, ::-1], 1 - truths
    report = Scored("classifier", positive).classify(chances, truths)
    recent = slice(-report["recent"]["events"], None)
    assert 100 <= np.count_nonzero(truths[recent] == positive) <= 600
    for span, rows in (SPANS | {"recent": recent}).items():
        scores, actual = chances[rows, positive], truths[rows] == positive
        got = report[span]
        assert got["events"] == len(actual)
        assert got["accuracy"] == approx(metrics.accuracy_score(actual, scores > 0.5))
        assert got["log_loss"] == approx(metrics.log_loss(actual, scores))
        assert got["f1"] == approx(metrics.f1_score(actual, scores > 0.5))
        assert got["recall"] == approx(metrics.recall_score(actual, scores > 0.5))
        assert got["roc_auc"] == approx(metrics.roc_auc_score(actual, scores), abs=0.001)
        assert got["pr_auc"] == approx(metrics.average_precision_score(actual, scores), abs=0.003)
    assert report["baseline"]["pr_auc"] == approx(np.mean(truths == positive))


@pytest.mark.parametrize("positive", [0, 1])
def test_the_tables_match_counts_of_the_events(positive):
    chances, truths = two_classes(60_000, -4)
    scores, actual = chances[:, 1], truths == 1
    if not positive:
        chances, truths = chances[:, ::-1], 1 - truths
    report = Scored("classifier", positive).classify(chances, truths)
    for row in report["thresholds"][:-3]:
        flagged = scores >= row["threshold"]
        expected = actual[flagged].mean(), flagged[actual].mean(), flagged.mean()
        assert (row["precision"], row["recall"], row["flagged"]) == approx(expected, abs=0.01)
    assert sum(row["events"] for row in report["calibration"]) == len(truths)
    for row in report["calibration"]:
        noise = np.sqrt(row["predicted"] / row["events"])
        assert row["observed"] == approx(row["predicted"], abs=4 * noise)


@pytest.mark.parametrize(
    ("log_odds", "positive", "measure"),
    [(0, 1, "accuracy"), (-6, 1, "pr_auc"), (-6, 0, "roc_auc"), (-30, -1, "pr_auc")],
)
def test_the_headline_is_not_accuracy_where_a_class_is_rare(log_odds, positive, measure):
    report = Scored("classifier", positive).classify(*two_classes(5000, log_odds))
    assert (report["measure"], report["higher_is_better"]) == (measure, True)


def test_a_rare_one_of_many_classes_is_judged_by_f1():
    truths = np.random.default_rng(0).choice(3, 2000, p=[0.6, 0.38, 0.02])
    report = Scored("classifier", -1).classify(np.eye(3)[truths], truths)
    assert report["measure"] == "f1"
    guess = metrics.f1_score(truths, 0 * truths, average="macro")
    assert (report["overall"]["f1"], report["baseline"]["f1"]) == approx((1, guess))


def test_a_third_class_appears():
    scored = Scored("classifier", positive=-1)
    early, early_truths = two_classes(1000)
    random = np.random.default_rng(1)
    later, later_truths = random.dirichlet([1, 1, 1], 700), random.integers(3, size=700)
    scored.classify(early, early_truths)
    report = scored.classify(later, later_truths)
    chances = np.vstack([np.pad(early, [(0, 0), (0, 1)]), later])
    for span, rows in SPANS.items():
        truths, labels = np.r_[early_truths, later_truths][rows], chances[rows].argmax(axis=1)
        expected = metrics.precision_recall_fscore_support(truths, labels, average="macro")[:3]
        assert [report[span][name] for name in ("precision", "recall", "f1")] == approx(expected)
        assert report[span]["log_loss"] == approx(metrics.log_loss(truths, chances[rows]))
        assert report[span]["roc_auc"] is None


def test_a_late_label_of_a_class_unknown_when_served():
    scored = Scored("classifier", positive=-1)
    report = scored.classify(np.array([[1.0], [1.0]]), np.array([0, 2]), late=True)
    assert report["overall"]["accuracy"] == 0.5
    assert scored.losses == approx([0, -np.log(1e-7)])


def test_the_baseline_is_the_better_naive_guess():
    chances = np.full((3000, 2), 0.5)
    runs, turns = np.arange(3000) // 100 % 2, np.arange(3000) % 3 // 2
    assert Scored("classifier").classify(chances, runs)["baseline"]["accuracy"] == 0.99
    baseline = Scored("classifier").classify(chances, turns)["recent_baseline"]
    assert baseline["accuracy"] == approx(2 / 3, abs=0.001)
    assert baseline["log_loss"] == approx(0.6365, abs=0.001)
    late = Scored("classifier").classify(chances, runs, late=True)
    assert late["baseline"]["accuracy"] < 0.6


@pytest.mark.parametrize("unit", [1.0, 1e200, 1e-200])
def test_errors_match_scikit_learn(unit):
    random = np.random.default_rng(0)
    truths = random.normal(size=2500).cumsum()
    values = truths + random.normal(0, 0.5, 2500)
    report = Scored("regressor").regress(values * unit, truths * unit, unit)
    for span, rows in SPANS.items():
        pair = truths[rows], values[rows]
        assert report[span]["mae"] / unit == approx(metrics.mean_absolute_error(*pair))
        assert report[span]["rmse"] / unit == approx(metrics.root_mean_squared_error(*pair))
        assert report[span]["coverage"] == approx(np.mean(np.abs(pair[0] - pair[1]) <= 1))
    steps = np.diff(truths, prepend=0)
    assert report["baseline"]["mae"] / unit == approx(np.abs(steps).mean())
    assert report["recent_baseline"]["rmse"] / unit == approx(np.sqrt(np.mean(steps[-1000:] ** 2)))


def test_the_largest_targets_leave_scores_finite():
    truths = np.resize([1.7e308, -1.7e308], 3000)
    report = Scored("regressor").regress(-truths, truths)
    assert json.dumps(report, allow_nan=False)
    assert report["overall"]["rmse"] == approx(sys.float_info.max)


def test_the_curve_is_bounded_and_holds_block_means():
    errors = np.linspace(2, 1, 100_001)
    curve = Scored("regressor").regress(errors, np.zeros(len(errors)))["curve"]
    ends = [block["events"] for block in curve]
    assert 32 <= len(curve) <= 64
    assert ends[-1] == len(errors)
    assert [block["loss"] for block in curve] == approx(
        [part.mean() for part in np.split(errors, ends[:-1])]
    )


def test_cluster_cost_leaves_out_events_before_the_model_was_ready():
    report = Scored("clusterer").update(
        featureless(3),
        cluster=np.array([-1, 0, 1]),
        distance=np.array([0.0, 1, 3]),
        baseline_distance=np.array([0.0, 4, 4]),
    )
    assert (report["overall"], report["baseline"]["cost"]) == ({"events": 3, "cost": 5}, 16)


def test_verdicts_score_alerts():
    scored, yes = Scored("anomaly"), np.ones(2, bool)
    scored.card.scorer.judge(yes, np.array([True, False]))
    on_alerts = scored.card.report(scored.estimator)["overall"]
    assert (on_alerts["precision"], on_alerts["recall"]) == (0.5, None)
    report = scored.update(
        featureless(5, target=np.array([1, 1, 0, np.nan, 1])),
        is_anomaly=np.array([1, 0, 0, 1, 0], bool),
        ready=np.array([1, 1, 1, 1, 0], bool),
    )
    thirds = dict.fromkeys(("precision", "recall", "f1"), 2 / 3)
    assert report["overall"] == approx({"events": 5, "alert_rate": 0.5, "verdicts": 5} | thirds)
    np.testing.assert_equal(scored.losses, [0, 1, 0, np.nan, np.nan])


def test_recommenders_are_scored_on_lists_and_ratings():
    scored, nan = Scored("recommender"), np.nan
    report = scored.update(
        featureless(4, rating=np.array([np.nan, np.nan, np.nan, 5])),
        rating=np.full(4, 3.0),
        hits=np.array(
            [[1, 0, 1, 0, 0, 1], [0, 0, nan, nan, 0, 0], [nan] * 6, [1, 1, 1, 1, nan, nan]]
        ),
    )
    expected = {"events": 4, "hit_rate": 2 / 3, "sampled": 3, "mae": 2, "rmse": 2}
    expected |= {"next_click_hit_rate": 1, "next_click_sampled": 2}
    expected |= {"next_visit_hit_rate": 0, "next_visit_sampled": 2}
    assert report["overall"] == report["recent"] == approx(expected)
    assert report["baseline"]["hit_rate"] == approx(1 / 3)
    assert report["baseline"]["next_visit_hit_rate"] == 0.5
    np.testing.assert_equal(scored.losses, [0, 1, np.nan, 2])
