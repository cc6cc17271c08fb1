import json

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from rillet.engine.variant import stored_spec
from rillet.learners.estimator import Estimator
from tests.learners.tables import answers, events_of, fitted
from tests.support import copied_state, estimator, learn


def borrowers(count=1200):
    random = np.random.default_rng(0)
    return [
        {
            "age": random.normal((30, 60)[row % 2], 2),
            "housing": ("Yes", "No")[row // 2 % 2],
            "email": f"person-{row % 400}@example.org",
            "note": "left out",
        }
        for row in range(count)
    ]


def spending(count=3000):
    """Recency, orders and money, of which the last two have long tails."""
    random = np.random.default_rng(1)
    orders = np.ceil(random.pareto(1.5, count))
    return np.c_[random.uniform(0, 365, count), orders, orders * random.lognormal(4, 1, count)]


def test_the_summary_names_what_sets_each_cluster_apart():
    model = estimator("clusterer", k=4, ignore=["email"])
    learn(model, borrowers())
    told = set()
    for cluster in model.summary()["clusters"]:
        facts = {fact["field"]: fact for fact in cluster["distinctive"]}
        assert set(facts) == {"age", "housing"}
        housing, age = facts["housing"], facts["age"]
        assert (housing["share"], housing["overall"]) == pytest.approx((1, 0.5), abs=0.01)
        assert (age["mean"], age["overall"]) == (cluster["centre"]["age"], pytest.approx(45, 0.01))
        assert cluster["categories"]["housing"][housing["value"]] == housing["share"]
        told.add((housing["value"], round(age["mean"], -1)))
    assert told == {("yes", 30), ("yes", 60), ("no", 30), ("no", 60)}


def test_text_is_kept_only_for_common_values_of_fields_that_have_few():
    events = borrowers()
    events[5]["housing"] = "with an aunt"
    model = estimator("clusterer", k=2, ignore=["note"])
    learn(model, [events[0]] * 3)
    assert "person-0@" in str(copied_state(model))
    learn(model, events)
    kept = {text for _, text in copied_state(model)["learner.names.pairs"]}
    assert kept == {"yes", "no"}
    assert "person" not in json.dumps(model.summary())


def test_lists_declared_numbers_and_weekdays_are_named():
    model = estimator("clusterer", k=1, features={"zip": "category"})
    event = {"zip": "150.0", "tags": ["Été", "b"], "at": "2024-01-02T09:30", "long": "x" * 65}
    learn(model, [event] * 3)
    assert model.summary()["clusters"][0]["categories"] == {
        "at:hour": {"9": 1},
        "at:weekday": {"tuesday": 1},
        "tags": {"b": 1, "été": 1},
        "zip": {"150": 1},
    }


@pytest.mark.parametrize("order", ["as drawn", "rising", "falling"])
def test_long_tails_take_no_clusters_and_centres_stay_in_the_users_units(order):
    table = spending()
    if order != "as drawn":
        table = table[np.argsort(table[:, 2] * (1 if order == "rising" else -1))]
    plain = fitted("clusterer", table, log_skewed=False).summary()
    assert min(cluster["size"] for cluster in plain["clusters"]) < 10
    model = fitted("clusterer", table)
    summary = model.summary()
    assert summary["log_scaled"] == ["x1", "x2"]
    assert np.bincount(answers(model, table, "cluster")).min() > 30
    totals = sum(c["size"] * np.array([*c["centre"].values()]) for c in summary["clusters"])
    np.testing.assert_allclose(totals, table.sum(axis=0))
    cost = np.square(answers(model, table, "distance")).sum()
    assert summary["cost"] == pytest.approx(cost, rel=0.1)


def test_log_scales_do_not_depend_on_how_events_were_cut():
    events = events_of(spending(600))
    whole, cut = estimator("clusterer"), estimator("clusterer")
    expected, found = learn(whole, events), []
    for start in range(0, len(events), 7):
        found += learn(cut, events[start : start + 7])
        state, cut = copied_state(cut), estimator("clusterer")
        cut.load(state)
    assert (found, cut.summary()) == (expected, whole.summary())


def test_a_small_far_group_keeps_its_cluster():
    table, labels = make_blobs([1500, 1500, 20], centers=[[0, 0], [0, 9], [40, 0]], random_state=0)
    model = fitted("clusterer", table, k=3)
    assert model.summary()["log_scaled"] == []
    assert adjusted_rand_score(labels, answers(model, table, "cluster")) > 0.99


def test_a_stored_model_keeps_its_scales():
    model = Estimator(stored_spec({"kind": "clusterer"}))
    learn(model, events_of(spending(300)))
    assert model.summary()["log_scaled"] == []


@pytest.mark.parametrize("groups", [3, 12])
def test_cost_is_given_against_k_with_a_suggestion(groups):
    table, _ = make_blobs(2000, 6, centers=groups, cluster_std=0.6, random_state=0)
    summary = fitted("clusterer", table).summary()
    costs = {row["k"]: row["cost"] for row in summary["cost_by_k"]}
    assert summary["suggested_k"] == groups
    assert [*costs] == [*range(1, 21)] and [*costs.values()] == sorted(costs.values())[::-1]
    assert costs[1] == pytest.approx(table.size, rel=0.01)
    other = fitted("clusterer", table, k=groups).summary()
    assert costs[groups] == pytest.approx(other["cost"], rel=0.02)


def test_distinct_counts_values_and_not_words():
    model = estimator("clusterer")
    learn(model, [{"job": job} for job in ("blue collar worker", "self employed") * 9])
    assert model.summary()["fields"][0]["distinct"] == 2
