import numpy as np
import pandas as pd
import pytest

from tests.kinds.timeline import Timeline
from tests.support import ok

WINDOW = {"by": "card", "seconds": 600, "of": "amount"}
SPEC = {"algorithm": "linear", "time_field": "at", "windows": [WINDOW]}
COUNT, SINCE, SUM = "COUNT(card, 600s)", "SINCE_LAST(card)", "SUM(amount by card, 600s)"


def payments(count, gap_s, cards=5):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "at": 1.7e9 + random.exponential(gap_s, count).cumsum(),
            "card": random.integers(cards, size=count) + 4_000_000_000_000_000_000,
            "amount": random.integers(1, 100, count),
        }
    )


def served(timeline, events):
    return pd.DataFrame(a["windows"] for a in timeline.write("remember", events, detail=True))


def exact(table):
    timed = table.assign(time=pd.to_datetime(table["at"], unit="s"))
    parts = [
        own.set_index("time")
        .amount.rolling("600s")
        .agg(["count", "sum"])
        .set_index(own.index)
        .assign(since=own["at"].diff())
        for _, own in timed.groupby("card")
    ]
    found = pd.concat(parts).sort_index()
    return found["count"] - 1, found["sum"] - table.amount, found["since"]


@pytest.mark.parametrize(("gap_s", "error"), [(100, 0.005), (1, 0.02)])
def test_values_agree_with_pandas(gap_s, error):
    table = payments(3000, gap_s)
    values = served(Timeline("classifier", **SPEC), table.to_dict("records"))
    counts, sums, since = exact(table)
    assert np.abs(values[COUNT] - counts).sum() <= error * counts.sum()
    assert np.abs(values[SUM] - sums).sum() <= 4 * error * sums.sum()
    np.testing.assert_allclose(values[SINCE], since, atol=1e-5)


def test_request_sizes_and_restarts_change_nothing():
    events = payments(200, 20).to_dict("records")
    whole, timeline, parts = (
        served(Timeline("classifier", **SPEC), events),
        Timeline("classifier", **SPEC),
        [],
    )
    for start in range(0, 200, 7):
        parts.append(served(timeline, events[start : start + 7]))
        timeline.restart()
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), whole, check_like=True)


def test_events_out_of_order_or_wildly_dated_do_no_lasting_harm():
    times = [1000, 1100, 1050, 4e9, 1110, 1120, 1130]
    values = served(Timeline("classifier", **SPEC), [{"card": 1, "at": 1.7e9 + t} for t in times])
    assert values[COUNT].tolist()[:3] == [0, 1, 1]
    assert values[COUNT].tolist()[-1] in (4, 5)


def test_a_row_with_no_time_is_about_now():
    timeline = Timeline("classifier", **SPEC)
    served(timeline, [{"card": 1, "at": "2020-01-01T10:00:00Z"}])
    timeline.wait(90)
    assert served(timeline, [{"card": 1}])[SINCE].item() == 90


def test_keys_are_capped():
    timeline = Timeline("classifier", windows=[WINDOW | {"max_keys": 2}])
    values = served(timeline, [{"card": card} for card in "aabcab"])
    assert values[COUNT].tolist() == [0, 1, 0, 0, 0, 0]


def test_a_late_label_is_learned_with_the_values_that_were_served():
    events = payments(300, 20).assign(y=lambda table: table.amount > 50).to_dict("records")
    prompt, late = Timeline("classifier", **SPEC), Timeline("classifier", **SPEC)
    prompt.write("learn", events)
    late.write("remember", [event | {"event_id": n} for n, event in enumerate(events)])
    late.write("label", [{"event_id": n, "y": event["y"]} for n, event in enumerate(events)])
    assert late.predict(events[-5:]) == prompt.predict(events[-5:])


def windows_of(api, model, query=""):
    question = {"card": "c1", "at": 1.7e9 + 9}
    return ok(api.post(f"{model}/predict?explain=true{query}", json=question))["windows"]


def test_they_are_shared_by_workers_and_outlast_rollbacks_and_exports(api, second_api, create):
    model = create(**SPEC, ignore=["card"])
    ok(api.put(f"{model}/snapshots/empty"), 201)
    event, key = {"card": "c1", "at": 1.7e9, "amount": 5, "y": 1}, {"Idempotency-Key": "one"}
    ok(api.post(f"{model}/events", json=event))
    asked = f"{model}/predict?remember=true&explain=true"
    first = ok(second_api.post(asked, json=event, headers=key))
    assert ok(api.post(asked, json=event, headers=key)) == first | {"duplicate": True}
    assert [windows_of(api, model)[SUM] for _ in range(2)] == [10, 10]
    ok(api.post(f"{model}/snapshots/empty/restore"))
    ok(api.put(f"{model}-copy/import", content=api.get(f"{model}/export").content), 201)
    assert windows_of(second_api, f"{model}-copy")[COUNT] == 2
    ok(api.delete(f"{model}-copy"), 204)
    ok(api.delete(f"{model}/values/card/c1"), 204)
    assert windows_of(second_api, model) == {COUNT: 0, SUM: 0}


def test_a_challenger_tries_windows_and_fields_that_the_model_lacks(api, second_api, create):
    model, event = create(ignore=["card", "note"]), {"card": "c1", "at": 1.7e9, "note": "a", "y": 1}
    ok(second_api.post(f"{model}/events", json=event))
    spec = {"from": "live", "time_field": "at", "windows": [WINDOW], "ignore": ["card"]}
    ok(api.put(f"{model}/challengers/next", json=spec), 201)
    # This server has not heard of the challenger yet.
    ok(second_api.post(f"{model}/events", json=event))
    assert windows_of(api, model, "&challenger=next")[COUNT] == 1
    assert [field["name"] for field in ok(api.get(f"{model}/summary"))["fields"]] == ["at"]
    assert "unknown_fields" not in ok(api.post(f"{model}/predict", json=event))
    ok(api.post(f"{model}/challengers/next/promote"))
    summary = ok(api.get(f"{model}/summary"))
    assert "note" in [field["name"] for field in summary["fields"]]
    assert summary["windows"][0]["keys"] == 1


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"windows": [{"by": "card", "seconds": 1, "of": "y"}]}, "the target"),
        ({"windows": [{"by": "card"}]}, "seconds"),
        ({"windows": [WINDOW] * 17}, "16"),
    ],
)
def test_a_window_that_cannot_work_is_refused(api, spec, cause):
    refusal = ok(api.put("/v1/models/refused", json={"kind": "regressor"} | spec), 422)
    assert cause in refusal["detail"]


def test_an_ignored_key_is_read_from_a_table_too(api, create):
    model, table = create(**SPEC, ignore=["card"]), "card,at,y\nc1,1700000000,1\nc1,1700000001,0\n"
    ok(api.post(f"{model}/events", content=table, headers={"Content-Type": "text/csv"}))
    assert windows_of(api, model)[COUNT] == 2


def test_an_anomaly_model_names_the_window_that_stands_out():
    timeline = Timeline("anomaly", time_field="at", windows=[WINDOW], ignore=["card"])
    events = payments(2000, 30, cards=50).to_dict("records")
    timeline.write("learn", events)
    burst = [events[-1] | {"at": events[-1]["at"] + 1 + n} for n in range(15)]
    flagged = [answer for answer in timeline.write("learn", burst) if answer["is_anomaly"]]
    assert flagged[-1]["reasons"][0]["field"] in (COUNT, SUM)
