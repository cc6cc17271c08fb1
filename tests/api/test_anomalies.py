import json

import numpy as np
import pytest

from tests.support import ok

STREAM = {"Accept": "text/event-stream"}


@pytest.fixture
def monitor(api, create):
    model = create("anomaly", key_field="host", alert_rate=0.001)
    loads = np.random.default_rng(0).normal(500, 5, 1500).tolist()
    ok(api.post(f"{model}/events", json=[{"host": "web/1", "load": load} for load in loads]))
    return model


def spike(api, model, event_id, load=5000):
    events = [{"host": "web/1", "load": load, "event_id": event_id}, {"host": "web/1", "load": 500}]
    ok(api.post(f"{model}/events", json=events))


def next_event(lines):
    return next(json.loads(line[5:]) for line in lines if line.startswith("data:"))


def test_the_list_goes_on_after_an_id(api, second_api, monitor):
    spike(api, monitor, "up")
    spike(api, monitor, "down", -5000)
    *_, first, second = ok(second_api.get(f"{monitor}/anomalies"))["anomalies"]
    assert (first["event_id"], first["key"], first["reasons"][0]["field"]) == (
        "up",
        "web/1",
        "load",
    )
    assert ok(api.get(f"{monitor}/anomalies?after={first['id']}"))["anomalies"] == [second]


def test_the_stream_follows_another_server_and_resumes(api, second_api, monitor):
    with second_api.stream("GET", f"{monitor}/anomalies", headers=STREAM) as live:
        spike(api, monitor, "first")
        first = next_event(live.iter_lines())
    assert first["event_id"] == "first"
    spike(api, monitor, "missed")
    resumed = STREAM | {"Last-Event-ID": str(first["id"])}
    with api.stream("GET", f"{monitor}/anomalies", headers=resumed) as live:
        assert next_event(live.iter_lines())["event_id"] == "missed"


def test_a_stream_opens_with_an_id_to_resume_from(api, monitor):
    with api.stream("GET", f"{monitor}/anomalies", headers=STREAM) as live:
        opening = next(line[4:] for line in live.iter_lines() if line.startswith("id: "))
    spike(api, monitor, "missed")
    resumed = STREAM | {"Last-Event-ID": opening}
    with api.stream("GET", f"{monitor}/anomalies", headers=resumed) as live:
        assert next_event(live.iter_lines())["event_id"] == "missed"


def test_a_verdict_counts_once(api, monitor):
    spike(api, monitor, "real")
    spike(api, monitor, "false alarm", -5000)
    verdicts = [{"event_id": "real", "y": True}, {"event_id": "false alarm", "y": False}]
    assert ok(api.post(f"{monitor}/labels", json=verdicts))["learned"] == 2
    assert len(ok(api.post(f"{monitor}/labels", json=verdicts))["unknown"]) == 2
    assert ok(api.get(f"{monitor}/metrics"))["overall"]["precision"] == 0.5


def test_a_forgotten_key_starts_again(api, monitor):
    question = {"host": "web/1", "load": 500}
    spike(api, monitor, "up")
    assert ok(api.post(f"{monitor}/predict", json=question))["ready"]
    ok(api.delete(f"{monitor}/keys/web%2F1"), 204)
    assert not ok(api.post(f"{monitor}/predict", json=question))["ready"]
    assert all(one["key"] != "web/1" for one in ok(api.get(f"{monitor}/anomalies"))["anomalies"])
