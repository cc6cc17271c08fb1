"""Requests that are taken in slices, or refused for what they would cost."""

import json

import pytest

from rillet.learners.registry import learner_type
from rillet.store.keys import model_keys
from tests.support import clicks, ok

LINES = {"Content-Type": "application/x-ndjson"}
CSV = {"Content-Type": "text/csv"}


def padded(events):
    """Long enough for several slices."""
    width = 2_000_000 // len(events)
    return {"content": "\n".join(json.dumps(e).ljust(width) for e in events), "headers": LINES}


@pytest.mark.parametrize(
    ("kind", "algorithm"),
    [("classifier", "auto"), ("anomaly", "auto"), ("recommender", "auto"), ("graph", "ncut")],
)
def test_slices_give_the_same_model_and_answers_on_every_worker(
    api, second_api, create, kind, algorithm
):
    events = learner_type(kind, algorithm).sample_events(500, 0)
    whole, sliced = create(kind, algorithm=algorithm), create(kind, algorithm=algorithm)
    expected = ok(api.post(f"{whole}/events?predict=true", json=events))
    assert ok(api.post(f"{sliced}/events?predict=true", **padded(events))) == expected
    assert ok(second_api.get(f"{sliced}/summary")) == ok(api.get(f"{whole}/summary"))


def test_a_sliced_request_is_taken_whole_once_or_not_at_all(api, create):
    model, events = create(algorithm="linear", max_classes=2), clicks(500)
    for last in {"y": "third"}, {"y": [1]}:
        assert ok(api.post(f"{model}/events", **padded([*events, last])), 422)["row"] == 501
    request = padded(events)
    request["headers"] = LINES | {"Idempotency-Key": "k"}
    assert ok(api.post(f"{model}/events", **request)) == {"learned": 500, "events": 500}
    assert ok(api.post(f"{model}/events", **request))["duplicate"]
    assert ok(api.get(model))["events"] == 500


def test_remembered_events_and_their_labels_span_slices(api, create):
    model = create(algorithm="linear")
    answers = ok(api.post(f"{model}/predict?remember=true", **padded(clicks(500))))["predictions"]
    labels = [{"event_id": answer["event_id"], "y": True} for answer in answers]
    labels = [{"event_id": "first", "y": True}, *labels, {"event_id": "last", "y": True}]
    reply = ok(api.post(f"{model}/labels", **padded(labels)))
    assert reply == {"learned": 500, "events": 500, "unknown": ["first", "last"]}


def test_a_long_reply_has_every_answer_and_skipped_row_in_place(api, create):
    model, rows = create("regressor", algorithm="linear"), 150_000
    table = "\n".join(["x,y", *(f"{n % 9},{'bad' if n % 3 == 1 else n % 9}" for n in range(rows))])
    reply = ok(api.post(f"{model}/events?predict=true&on_error=skip", content=table, headers=CSV))
    assert [skip["row"] for skip in reply["skipped"]] == [*range(2, rows, 3)]
    assert [answer is None for answer in reply["predictions"]] == [False, True, False] * (rows // 3)


def test_a_short_body_can_have_a_long_reply(api, create):
    model = create(algorithm="linear")
    ok(api.post(f"{model}/events", json=[{"y": f"class {n}"} for n in range(100)]))
    for _ in range(2):
        assert len(ok(api.post(f"{model}/predict", json=[{}] * 2000))["predictions"]) == 2000


def test_what_would_take_too_long_is_refused_and_never_logged(api, create, redis_server):
    model = create(algorithm="river", estimator="forest.ARFClassifier")
    table = "x,y\n" + "1,0\n2,1\n" * 500_000
    for route in "events", "predict":
        refusal = ok(api.post(f"{model}/{route}", content=table, headers=CSV), 413)
        assert "send at most" in refusal["detail"]
    assert redis_server.client.hget(model_keys(model.rpartition("/")[2]).meta, "head") == b"0"


def test_what_would_take_too_much_memory_is_refused(api, create):
    model = create(max_classes=4096)
    classes = [{"y": n} for n in range(4096)]
    events = [*classes, {"v": [1] * 16_384, "y": 0}]
    assert "MiB" in ok(api.post(f"{model}/events", json=events), 413)["detail"]
    assert ok(api.get(model))["events"] == 0
