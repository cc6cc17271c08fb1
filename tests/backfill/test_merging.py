"""Merges against the model that has learned the same events one after another."""

import copy

import numpy as np
import pytest

from rillet.errors import Invalid
from rillet.events.texts import mix
from rillet.learners.merging.estimators import branch, check_mergeable, merged
from rillet.learners.merging.fork import Unmergeable, mixed, unmixed
from tests.support import batch_of, estimator, learn, predict


def readings(count, seed, fields="abc", cities="uvw"):
    """Correlated numbers far from 0 with gaps, around three centres."""
    random = np.random.default_rng(seed)
    events = []
    for _ in range(count):
        centre, shared = random.integers(3), random.normal()
        event = {
            name: 1e6 + ord(name) % 5 * (shared + 6 * centre**2) + random.normal()
            for name in fields
            if random.random() > 0.1
        }
        events.append(event | {"city": cities[random.integers(len(cities))]})
    return events


def taught(model, *streams):
    for events in streams:
        model.learn(batch_of(events, model.spec.event_schema("learn")))
    return model


def three_ways(kind, before, meanwhile, history, **keys):
    """Two workers share the history while the live model learns on. Also gives the reference."""
    base = taught(estimator(kind, **keys), before)
    total = start = branch(base)
    for half in history[: len(history) // 2], history[len(history) // 2 :]:
        total = merged(total, start, taught(branch(start), half))
    live = taught(copy.deepcopy(base), meanwhile)
    return merged(live, base, total), taught(live, history)


def other_fields(kind, before, **keys):
    history = readings(1000, 2, "bcz", "xv") + readings(1000, 3, "abcdz", "wxyu")
    return three_ways(kind, readings(before, 0), readings(300, 1, "zdb", "yxq"), history, **keys)


def column(model, events, name):
    return np.array([answer[name] for answer in predict(model, events)])


def test_hashes_can_be_taken_apart():
    bits = np.random.default_rng(0).integers(2**64, size=50, dtype=np.uint64)
    assert mixed(bits).tolist() == [mix(each) for each in bits]
    assert unmixed(mixed(bits)).tolist() == bits.tolist()


@pytest.mark.parametrize("before", [0, 200])
@pytest.mark.parametrize("algorithm", ["gaussian", "multivariate"])
def test_gaussians_merge_exactly(algorithm, before):
    model, reference = other_fields("anomaly", before, algorithm=algorithm)
    probes = readings(2000, 9, "abcdz")
    scores = column(model, probes, "score")
    assert scores == pytest.approx(column(reference, probes, "score"), rel=1e-6)
    assert 0.002 < column(model, probes, "is_anomaly").mean() < 0.03


def test_a_glitch_at_the_start_of_a_piece_is_not_learned():
    history = [{"a": 1e30}, *readings(500, 1)]
    model, reference = three_ways("anomaly", readings(200, 0), [], history, algorithm="gaussian")
    assert model.summary()["normal"]["a"] == pytest.approx(reference.summary()["normal"]["a"])


@pytest.mark.parametrize("before", [0, 200])
def test_pca_and_field_statistics_merge_exactly(before):
    model, reference = other_fields("pca", before, k=3)
    reference.learner.solve(reference.fields.names)
    probes = readings(50, 9, "abcdz", "uvwxyq")
    assert column(model, probes, "error") == pytest.approx(column(reference, probes, "error"))
    fields = [sorted(m.summary()["fields"], key=lambda f: f["name"]) for m in (model, reference)]
    assert fields[0] == fields[1]


def test_pca_merges_categories_that_share_slots():
    cities = [f"city{number}" for number in range(300)]
    before, meanwhile, history = (readings(500, seed, cities=cities) for seed in range(3))
    model, reference = three_ways("pca", before, meanwhile, history, k=2)
    reference.learner.solve(reference.fields.names)
    assert column(model, before, "error") == pytest.approx(column(reference, before, "error"))


@pytest.mark.parametrize("before", [0, 200])
def test_kmeans_merges_its_summaries(before):
    model, reference = other_fields("clusterer", before, k=3)
    ours, theirs = model.summary(), reference.summary()
    assert sum(cluster["size"] for cluster in ours["clusters"]) == before + 2300
    assert ours["cost"] < 1.02 * theirs["cost"]


@pytest.mark.parametrize("before", [0, 200])
def test_kmeans_merges_log_scales_and_the_names_of_categories(before):
    def orders(count, seed):
        amounts = np.random.default_rng(seed).lognormal([3, 6], 1.5, (count, 2)).tolist()
        return [{"a": a, "b": b, "plan": f"p{seed}"} for a, b in amounts]

    history = orders(3000, 2)
    models = three_ways("clusterer", orders(before, 0), orders(30, 1), history, k=5)
    ours, theirs = (model.summary() for model in models)
    assert ours["log_scaled"] == ["a", "b"]
    assert ours["cost"] == pytest.approx(theirs["cost"], rel=0.1)
    costs = [np.square(column(model, history, "distance")).sum() for model in models]
    assert costs[0] == pytest.approx(costs[1], rel=0.1)
    totals = [sum(c["size"] * c["centre"]["b"] for c in s["clusters"]) for s in (ours, theirs)]
    assert totals[0] == pytest.approx(totals[1])
    assert {plan for c in ours["clusters"] for plan in c["categories"]["plan"]} >= {"p1", "p2"}


def sales(count, seed, kind, classes=2, extra="a"):
    random = np.random.default_rng(seed)
    events = []
    for _ in range(count):
        price, shop = random.normal(500, 20), int(random.integers(6))
        value = (price - 500) / 10 + shop % 3 - 1 + random.normal()
        label = "xyz"[np.digitize(value, [0] if classes == 2 else [-1, 1])]
        y = label if kind == "classifier" else 1000 + 50 * value
        events.append({extra: random.normal(), "price": price, "shop": f"s{shop}", "y": y})
    return events


def loss(model, events):
    answers = zip(predict(model, events), events, strict=True)
    if model.spec.kind == "regressor":
        return np.mean([abs(answer["value"] - event["y"]) for answer, event in answers])
    return -np.mean([np.log(answer["probabilities"][event["y"]]) for answer, event in answers])


@pytest.mark.parametrize("before", [0, 300])
@pytest.mark.parametrize(
    ("kind", "classes"), [("classifier", 2), ("classifier", 3), ("regressor", 0)]
)
def test_linear_models_average_across_other_fields_and_classes(kind, classes, before):
    meanwhile, history = sales(4000, 1, kind, classes, extra="zone"), sales(8000, 2, kind, classes)
    if kind == "classifier":
        meanwhile[:20] = sorted(meanwhile[:20], key=lambda event: event["y"], reverse=True)
        history[:20] = sorted(history[:20], key=lambda event: event["y"])
    earlier = sales(before, 0, kind, classes)
    model, reference = three_ways(kind, earlier, meanwhile, history, algorithm="linear")
    probes = sales(3000, 9, kind, classes)
    assert loss(model, probes) < 1.02 * loss(reference, probes)
    learn(model, probes)
    assert loss(model, probes) < 1.02 * loss(taught(reference, probes), probes)


def test_a_merge_keeps_to_the_cap_on_classes():
    with pytest.raises(Invalid, match="max_classes"):
        history = [{"y": "b"}, {"y": "c"}]
        three_ways("classifier", [], [{"y": "a"}], history, algorithm="linear", max_classes=2)


def test_wide_pca_does_not_merge():
    with pytest.raises(Unmergeable, match="sketch"):
        three_ways("pca", [], [], [{"v": [1.5] * 600}] * 4)


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("anomaly", {"algorithm": "gaussian", "key_field": "city"}),
        ("clusterer", {"half_life": 100}),
        ("nmf", {}),
    ],
)
def test_models_that_depend_on_order_do_not_merge(kind, keys):
    with pytest.raises(Unmergeable):
        check_mergeable(estimator(kind, **keys).spec)


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
def test_a_linear_model_that_stood_still_becomes_the_branch(kind):
    base = taught(estimator(kind, algorithm="linear", batch_size=10), sales(300, 0, kind))
    tip = taught(branch(base), sales(2000, 1, kind, classes=3, extra="zone"))
    probes = sales(200, 9, kind)
    assert loss(merged(base, base, tip), probes) == pytest.approx(loss(tip, probes), rel=1e-4)


def test_a_number_that_hardly_varied_on_one_side_does_no_harm():
    meanwhile, history = sales(3000, 1, "regressor"), sales(4000, 2, "regressor")
    for event in meanwhile:
        event["a"] *= 1e-9
    model, reference = three_ways("regressor", [], meanwhile, history, algorithm="linear")
    probes = sales(2000, 9, "regressor")
    assert loss(model, probes) < 1.02 * loss(reference, probes)
