"""Single values and fields that must not spoil a model, or pass without a word."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import clicks, ok

SEGMENTS = np.array([[25, 30_000], [45, 32_000], [65, 90_000]])


def customers(count, seed=0):
    random = np.random.default_rng(seed)
    segments = random.integers(3, size=count)
    rows = SEGMENTS[segments] + random.normal(size=(count, 2)) * [3, 3000]
    return [{"age": age, "income": income} for age, income in rows.tolist()], segments


def answers(api, model, events):
    return ok(api.post(f"{model}/predict", json=events))["predictions"]


def numbers_in(value):
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return [number for member in members for number in numbers_in(member)]
    return [value] if isinstance(value, int | float) else []


@pytest.mark.parametrize("place", [0, 3, 100, 2999])
@pytest.mark.parametrize("age", [9999, -1e7])
@pytest.mark.parametrize("algorithm", ["kmeans", "spectral"])
def test_one_wild_value_takes_no_cluster(api, create, algorithm, age, place):
    model, (events, segments) = create("clusterer", algorithm=algorithm, k=3), customers(3000)
    sent = [*events[:place], {"age": age, "income": 50_000}, *events[place:]]
    ok(api.post(f"{model}/events", json=sent))
    found = np.array([answer["cluster"] for answer in answers(api, model, events)])
    assert sum(np.bincount(segments[found == k], minlength=3).max() for k in range(3)) > 2970
    summary = ok(api.get(f"{model}/summary"))
    assert (len(summary["clusters"]), summary["outliers"]) == (3, 1)


def test_a_distant_cluster_is_found_once_it_is_not_rare(api, create):
    model, (events, _) = create("clusterer", k=4), customers(3000)
    distant = [event | {"income": event["income"] + 1e7} for event in events[:40]]
    ok(api.post(f"{model}/events", json=events + distant))
    near, far = ({a["cluster"] for a in answers(api, model, some)} for some in (events, distant))
    assert not near & far


@pytest.mark.parametrize(
    "spec",
    [
        *(
            {"kind": kind, "algorithm": a}
            for kind in ("classifier", "regressor")
            for a in ("auto", "linear", "river")
        ),
        *(
            {"kind": "anomaly", "algorithm": a}
            for a in ("auto", "gaussian", "multivariate", "river")
        ),
        *({"kind": "clusterer", "algorithm": a} for a in ("kmeans", "kernel", "spectral", "river")),
        {"kind": "pca", "k": 2},
        {"kind": "nmf", "k": 2},
    ],
    ids=lambda spec: "-".join(map(str, spec.values())),
)
def test_rounding_noise_in_a_field_has_no_effect(api, create, spec):
    events, segments = customers(1200)
    prices = np.random.default_rng(1).uniform(1, 100, len(events)).tolist()
    if spec["kind"] in ("classifier", "regressor"):
        events = [e | {"y": y} for e, y in zip(events, segments.tolist(), strict=True)]
    results = []
    for rates in [0.19] * len(events), [price * 0.19 / price for price in prices]:
        model, sent = create(**spec), [e | {"tax": r} for e, r in zip(events, rates, strict=True)]
        ok(api.post(f"{model}/events", json=sent[:1000]))
        results.append(numbers_in(answers(api, model, sent[1000:])))
        results[-1].append(ok(api.get(f"{model}/metrics"))["drift_count"])
    assert len(set(rates)) > 1
    assert results[1] == pytest.approx(results[0], rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("algorithm", ["auto", "gaussian", "multivariate", "series"])
def test_a_rounding_error_after_a_constant_is_no_anomaly(api, create, algorithm):
    model = create("anomaly", algorithm=algorithm)
    events = [{"value": 0.3, "timestamp": 1.7e9 + 60 * n} for n in range(501)]
    ok(api.post(f"{model}/events", json=events[:500]))
    exact, noisy = answers(api, model, [events[500], events[500] | {"value": 0.1 + 0.2}])
    assert noisy["score"] == pytest.approx(exact["score"], abs=1e-3)
    assert not noisy["is_anomaly"]


@pytest.mark.parametrize("algorithm", ["auto", "linear", "river"])
def test_a_heavy_first_event_does_not_silence_the_rest(api, create, algorithm):
    model = create("regressor", algorithm=algorithm, weight_field="w")
    values = np.random.default_rng(0).uniform(0, 2, 3000).tolist()
    events = [{"a": 0.5, "y": 5, "w": 1e6}, *({"a": a, "y": 10 * a, "w": 1} for a in values)]
    ok(api.post(f"{model}/events", json=events))
    assert answers(api, model, [{"a": 1}])[0]["value"] == pytest.approx(10, abs=0.3)


@pytest.mark.parametrize("algorithm", ["series", "gaussian", "auto"])
def test_a_models_size_does_not_depend_on_the_size_of_requests(api, create, algorithm):
    events = [{"k": n % 200, "value": n % 7, "timestamp": 1.7e9 + n} for n in range(40_000)]
    sizes = []
    for step in 40_000, 500:
        model = create("anomaly", algorithm=algorithm, key_field="k")
        for start in range(0, len(events), step):
            ok(api.post(f"{model}/events", json=events[start : start + step]))
        sizes.append(ok(api.get(model))["memory_bytes"])
    assert sizes[0] == pytest.approx(sizes[1], rel=0.3)


def test_held_labels_count_toward_the_cap_on_classes(api, create):
    model = create(algorithm="linear", default_label="none", max_classes=2)
    ok(api.post(f"{model}/predict?remember=true", json=[{"event_id": i, "x": 1} for i in "abc"]))
    ok(api.post(f"{model}/labels", json={"event_id": "a", "y": "click"}))
    for route in "labels", "events":
        refusal = ok(api.post(f"{model}/{route}", json={"event_id": "b", "y": "buy"}), 422)
        assert "max_classes" in refusal["detail"]
    assert ok(api.post(f"{model}/labels", json={"event_id": "b", "y": "click"}))["learned"] == 1


@pytest.mark.parametrize("query", ["", "?remember=true"])
def test_each_prediction_is_told_of_its_own_unknown_fields(api, create, query):
    model = create(algorithm="linear")
    ok(api.post(f"{model}/events", json=clicks(50)))
    questions = [{"price": 3}, {"price": 3, "prize": 4}, {"cost": 3}, {}] * 8
    with ThreadPoolExecutor(16) as pool:
        replies = pool.map(lambda one: api.post(f"{model}/predict{query}", json=one), questions)
    told = [(reply.status_code, reply.json().get("unknown_fields")) for reply in replies]
    assert told == [(200, None), (200, ["prize"]), (422, None), (200, None)] * 8
    table = {"content": "cost,site\n3,a\n4,b", "headers": {"Content-Type": "text/csv"}}
    detail = ok(api.post(f"{model}/predict{query}", **table), 422)["detail"]
    assert all(name in detail for name in ("cost", "site", "price", "page"))


@pytest.mark.parametrize("events", [clicks(3), [{f"tag{n}": 1, "y": n % 2} for n in range(50)]])
def test_a_young_or_sparse_model_answers_for_fields_that_it_does_not_know(api, create, events):
    model = create(algorithm="linear")
    ok(api.post(f"{model}/events", json=events))
    assert ok(api.post(f"{model}/predict", json=[{"new": 1}]))["unknown_fields"] == ["new"]
