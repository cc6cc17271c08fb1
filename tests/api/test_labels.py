from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import numpy as np
import pytest

from tests.support import eventually, ok


def remember(api, model, events, **options):
    return ok(api.post(f"{model}/predict?remember=true", json=events, **options))


def counts(api, model):
    return ok(api.get(f"{model}/metrics"))["labels"]


@pytest.mark.parametrize("label", [0, False])
def test_a_label_joins_its_event_once_on_any_server(api, second_api, create, label):
    model = create()
    event_id = remember(api, model, {"price": 3})["event_id"]
    given = [{"event_id": event_id, "y": label}, {"event_id": "other", "y": 1}]
    reply = ok(second_api.post(f"{model}/labels", json=given))
    assert reply == {"learned": 1, "events": 1, "unknown": ["other"]}
    assert ok(api.post(f"{model}/labels", json=given[0]))["unknown"] == [event_id]
    assert ok(api.post(f"{model}/predict", json={"price": 3}))["label"] == label
    assert counts(api, model) | {"pending": 0, "labelled": 1, "unknown": 2} == counts(api, model)


def test_a_model_that_remembers_nothing_takes_labels_and_empty_requests(api, create):
    model = create()
    assert ok(api.post(f"{model}/labels", json={"event_id": 1, "y": 1}))["unknown"] == ["1"]
    assert remember(api, model, []) == {"predictions": []}
    assert ok(api.post(f"{model}/labels", json=[]))["learned"] == 0


def test_concurrent_duplicate_labels_are_learned_once(api, second_api, create):
    model = create("regressor")
    remember(api, model, [{"event_id": number, "x": number} for number in range(40)])

    def label(job):
        given = {"event_id": job // 4, "y": job // 4}
        return ok((api, second_api)[job % 2].post(f"{model}/labels", json=given))["learned"]

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(label, range(160))) == 40
    assert ok(api.get(model))["events"] == 40


def test_the_first_event_for_an_id_wins_and_keeps_its_features(api, create):
    model = create(weight_field="w")
    remember(api, model, [{"event_id": "a", "first": 1, "w": 2}, {"event_id": "a", "second": 1}])
    remember(api, model, {"event_id": "a", "third": 1})
    ok(api.post(f"{model}/labels", json={"event_id": "a", "y": 1}))
    assert [field["name"] for field in ok(api.get(f"{model}/summary"))["fields"]] == ["first"]


def test_a_retried_remember_gets_the_same_ids(api, second_api, create):
    model, key = create(), {"Idempotency-Key": "page view 9"}
    first = remember(api, model, {"price": 1}, headers=key)
    assert remember(second_api, model, {"price": 1}, headers=key) == first | {"duplicate": True}
    assert counts(api, model)["pending"] == 1


def test_metrics_score_the_prediction_that_was_served(api, create):
    model = create("regressor")
    ok(api.post(f"{model}/events", json=[{"x": 1, "y": 10}] * 100))
    served = remember(api, model, {"event_id": "a", "x": 1})["value"]
    ok(api.post(f"{model}/events", json=[{"x": 1, "y": 500}] * 100))
    before = ok(api.get(f"{model}/metrics"))["overall"]
    ok(api.post(f"{model}/labels", json={"event_id": "a", "y": 500}))
    after = ok(api.get(f"{model}/metrics"))["overall"]
    added = after["mae"] * after["events"] - before["mae"] * before["events"]
    assert added == pytest.approx(500 - served, rel=0.02)


def test_without_a_default_an_unlabelled_event_is_dropped(api, create):
    model = create(label_wait_s=0.1, max_pending=3)
    remember(api, model, [{"event_id": number} for number in range(5)])
    eventually(lambda: counts(api, model)["expired"] == 3)
    assert (counts(api, model)["evicted"], ok(api.get(model))["events"]) == (2, 0)


def test_an_event_left_out_or_dropped_never_gets_the_default(api, create):
    model = create(default_label=False, max_pending=3)
    answers = remember(api, model, [{"event_id": f"a/{n}"} for n in range(5)])["predictions"]
    kept = [answer["event_id"] for answer in answers if answer["remembered"]]
    assert len(kept) == 3
    path = f"{model}/pending/{quote(kept[0], safe='')}"
    ok(api.delete(path), 204)
    assert api.delete(path).status_code == 404
    ok(api.patch(model, json={"label_wait_s": 0.1}))
    eventually(lambda: counts(api, model)["pending"] == 0)
    assert (counts(api, model)["evicted"], ok(api.get(model))["events"]) == (2, 2)


def test_positives_teach_long_before_the_wait_ends_and_stay_calibrated(api, create):
    model = create(default_label=False, label_wait_s=30 * 86_400)
    random = np.random.default_rng(0)
    pages = random.integers(2, size=40_000)
    clicked = random.random(len(pages)) < np.where(pages, 0.008, 0.002)
    remember(api, model, [{"event_id": row, "page": "ab"[page]} for row, page in enumerate(pages)])
    positives = [{"event_id": row, "y": True} for row in np.flatnonzero(clicked).tolist()]
    assert ok(api.post(f"{model}/labels", json=positives))["learned"] == len(positives)
    eventually(lambda: ok(api.get(model))["events"] == len(pages))
    answers = ok(api.post(f"{model}/predict", json=[{"page": "a"}, {"page": "b"}]))["predictions"]
    low, high = (answer["probabilities"]["true"] for answer in answers)
    assert low < high
    assert 0.0035 < (low + high) / 2 < 0.007
    ok(api.patch(model, json={"label_wait_s": 0.1}))
    eventually(lambda: counts(api, model)["pending"] == 0)
    info = ok(api.get(model))
    assert info["events"] == info["metrics"]["overall"]["events"] == len(pages)


@pytest.mark.parametrize("default", [None, False])
def test_a_label_that_comes_before_its_event_is_joined(api, second_api, create, default):
    model = create(default_label=default)
    ok(api.post(f"{model}/labels", json={"event_id": "a", "y": True}))
    remember(second_api, model, {"event_id": "a", "page": "home"})
    eventually(lambda: ok(api.get(model))["events"] == 1)
    assert ok(api.post(f"{model}/predict", json={"page": "home"}))["label"] is True
    assert counts(api, model) | {"labelled": 1, "unknown": 0} == counts(api, model)


def test_served_classes_survive_a_promotion_that_renumbers_them(api, create):
    model = create()
    ok(api.post(f"{model}/events", json=[{"y": False}]))
    ok(api.put(f"{model}/challengers/next", json={"algorithm": "linear"}), 201)
    ok(api.post(f"{model}/events", json=[{"y": True}, {"y": False}, *[{"y": True}] * 200]))
    assert remember(api, model, {"event_id": "a"})["label"] is True
    ok(api.post(f"{model}/challengers/next/promote"))
    before = ok(api.get(f"{model}/metrics"))["overall"]["accuracy"]
    ok(api.post(f"{model}/labels", json={"event_id": "a", "y": True}))
    assert ok(api.get(f"{model}/metrics"))["overall"]["accuracy"] > before


def test_kinds_without_labels_say_so(api, create):
    model = create("clusterer")
    for route in "predict?remember=true", "labels", "items":
        assert "clusterer" in ok(api.post(f"{model}/{route}", json={"a": 1}), 422)["detail"]


def test_remembering_combines_with_an_explanation(api, create):
    model = create("regressor")
    ok(api.post(f"{model}/events", json=[{"x": x % 7, "y": x % 7} for x in range(200)]))
    answer = ok(api.post(f"{model}/predict?remember=true&explain=true", json={"x": 6}))
    assert answer["remembered"]
    assert "x" in [reason["field"] for reason in answer["explanation"]]
