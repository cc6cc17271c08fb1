import json
from datetime import datetime

import numpy as np
import pytest

from rillet import Client
from tests.support import eventually, ok

STREAM = {"Accept": "text/event-stream"}
START, USUAL = 1_704_067_200, 50 + np.random.default_rng(0).normal(size=400)


def scrapes(first, levels, hosts=("web/1", "db")):
    pairs = enumerate(np.asarray(levels).tolist(), first)
    return [
        {"host": h, "timestamp": START + 300 * at, "value": v} for at, v in pairs for h in hosts
    ]


@pytest.fixture
def fleet(api, create):
    """Both hosts have had a fault, and that of `db` still lasts."""
    model = create("anomaly", algorithm="series", key_field="host")
    events = scrapes(0, USUAL) + scrapes(400, USUAL[:10] + 30)
    for at in range(410, 450):
        events += scrapes(at, [USUAL[at - 400]], ["web/1"]) + scrapes(
            at, [USUAL[at - 400] + 30], ["db"]
        )
    ok(api.post(f"{model}/events", json=events))
    return model


def test_incidents_are_the_same_on_every_server_and_can_be_filtered(api, second_api, fleet):
    first, second = ok(second_api.get(f"{fleet}/incidents"))["incidents"]
    assert (first["key"], first["state"], first["started"]) == (
        "web/1",
        "resolved",
        "2024-01-02T09:20:00Z",
    )
    assert (second["key"], second["state"], second["ended"]) == ("db", "open", None)
    for query, expected in [
        ("state=open", [second]),
        ("key=web/1", [first]),
        ("key=nope", []),
        ("after=0&limit=1", [first]),
        ("after=1", [second]),
        ("limit=1", [second]),
        ("since=2024-01-02T09:20:00", [first, second]),
        (f"since={START + 401 * 300}", []),
    ]:
        assert ok(api.get(f"{fleet}/incidents?{query}"))["incidents"] == expected, query
    assert ok(api.get(f"{fleet}/anomalies?key=nope"))["anomalies"] == []
    assert {each["key"] for each in ok(api.get(f"{fleet}/anomalies?key=db"))["anomalies"]} == {"db"}
    gauge = f'rillet_incidents_open{{model="{fleet.rpartition("/")[2]}"}} 1.0'
    eventually(lambda: gauge in api.get("/metrics").text)


def test_accepting_resolves_once_and_the_stream_shows_it(api, second_api, fleet):
    with second_api.stream("GET", f"{fleet}/incidents", headers=STREAM) as live:
        accepted = ok(api.post(f"{fleet}/incidents/2/accept"))
        seen = next(json.loads(line[5:]) for line in live.iter_lines() if line.startswith("data:"))
    assert seen == accepted == ok(api.post(f"{fleet}/incidents/2/accept"))
    assert accepted["state"] == "resolved"
    answer = ok(api.post(f"{fleet}/predict", json=scrapes(450, [80], ["db"])[0]))
    assert answer["low"] < 80 < answer["high"] and not answer["is_anomaly"]
    assert api.post(f"{fleet}/incidents/3/accept").status_code == 404


def test_incidents_are_in_a_backup_and_outlast_a_rollback(api, fleet):
    listed = ok(api.get(f"{fleet}/incidents"))
    ok(api.put(f"{fleet}/snapshots/now"), 201)
    ok(api.post(f"{fleet}/snapshots/now/restore"))
    backup = api.get(f"{fleet}/backup").content
    ok(api.delete(fleet), 204)
    ok(api.put(f"{fleet}/backup", content=backup), 201)
    assert ok(api.get(f"{fleet}/incidents")) == listed


def test_keys_come_in_pages(api, fleet):
    page = ok(api.get(f"{fleet}/keys?limit=1"))
    db = {"key": "db", "last_seen": "2024-01-02T13:25:00Z", "interval_s": 300}
    assert page == {"keys": [db | {"has_open_incident": True}], "total": 2, "next": "db"}
    page = ok(api.get(f"{fleet}/keys?after=db"))
    assert [(k["key"], k["has_open_incident"]) for k in page["keys"]] == [("web/1", False)]


def test_a_forecast_starts_after_the_last_event(api, fleet):
    steps = ok(api.get(f"{fleet}/forecast?key=web/1"))["forecast"]
    assert (len(steps), steps[0]["timestamp"]) == (24, "2024-01-02T13:30:00Z")
    assert all(45 < step["low"] < step["value"] < step["high"] < 55 for step in steps)
    hourly = ok(api.get(f"{fleet}/forecast?key=web/1&steps=2&step_s=3600"))["forecast"]
    assert hourly == [steps[11], steps[23]]


@pytest.mark.parametrize(
    ("tail", "status", "cause"),
    [
        ("forecast", 422, "key_field"),
        ("forecast?key=nope", 404, "nope"),
        ("forecast?key=db&steps=10001", 422, "steps"),
        ("forecast?key=db&step_s=nan", 422, "step_s"),
        ("incidents?state=closed", 422, "state"),
        ("incidents?since=yesterday", 422, "since"),
        ("incidents/9", 404, "incident 9"),
    ],
)
def test_a_bad_question_names_its_cause(api, fleet, tail, status, cause):
    assert cause in ok(api.get(f"{fleet}/{tail}"), status)["detail"]


def test_other_models_say_what_these_routes_are_for(api, create):
    assert "series" in ok(api.get(f"{create('anomaly')}/forecast"), 422)["detail"]
    classifier = create(algorithm="linear")
    for tail in "incidents", "keys", "forecast":
        assert "anomaly" in ok(api.get(f"{classifier}/{tail}"), 422)["detail"]


def test_a_missing_value_is_a_gap_that_the_reply_counts(api, fleet):
    events = scrapes(450, [50])
    events[1]["value"] = None
    assert ok(api.post(f"{fleet}/events", json=events))["gaps"] == 1


def test_a_challenger_gets_late_verdicts(api, create):
    model = create("anomaly")
    ok(api.put(f"{model}/challengers/twin", json={"algorithm": "gaussian"}), 201)
    events = [{"x": x} for x in USUAL.tolist()] + [{"x": 500, "event_id": "e"}]
    ok(api.post(f"{model}/events", json=events))
    ok(api.post(f"{model}/labels", json={"event_id": "e", "y": True}))
    assert ok(api.get(f"{model}/challengers/twin"))["metrics"]["overall"]["precision"] == 1


def test_the_client_lists_follows_accepts_and_forecasts(service, fleet):
    name = fleet.rpartition("/")[2]
    with Client(service.url) as client:
        assert [key["key"] for key in client.keys(name)] == ["db", "web/1"]
        assert len(client.forecast(name, "db", steps=3)) == 3
        [incident] = client.incidents(name, state="open", since=datetime(2024, 1, 1))
        changes, from_start = client.follow_incidents(name), client.follow_incidents(name, after=1)
        assert client.accept(name, incident["id"]) == next(changes) == client.incident(name, 2)
        assert [next(from_start)["state"] for _ in range(2)] == ["open", "resolved"]
        changes.close()
        from_start.close()
