import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from tests.support import clicks, ok

QUESTIONS = [{"price": price, "page": "b"} for price in (30, 50, 70)]


def answers(api, model):
    return ok(api.post(f"{model}/predict", json=QUESTIONS))["predictions"]


def as_arrow(events):
    sink, table = pa.BufferOutputStream(), pa.Table.from_pylist(events)
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue().to_pybytes()


def test_every_format_and_cut_gives_the_same_model(api, create):
    events = clicks(400)
    csv = "Y,Page,price\n" + "".join(f"{e['y']},{e['page']},{e['price']}\n" for e in events)
    ways = [
        [(json.dumps(events), {})],
        [(json.dumps(e), {"Content-Type": "application/x-www-form-urlencoded"}) for e in events],
        [("\n".join(map(json.dumps, events)), {"Content-Type": "application/x-ndjson"})],
        [(gzip.compress(csv.encode()), {"Content-Type": "text/csv", "Content-Encoding": "gzip"})],
        [(as_arrow(events), {"Content-Type": "application/vnd.apache.arrow.stream"})],
    ]
    results = []
    for requests in ways:
        model = create()
        for content, headers in requests:
            reply = ok(api.post(f"{model}/events", content=content, headers=headers))
        assert reply["events"] == 400
        results.append(answers(api, model))
    assert [answer["label"] for answer in results[0]][::2] == [True, False]
    assert all(result == results[0] for result in results)


def test_one_object_gives_one_prediction_with_its_id(api, create):
    model = create()
    assert ok(api.post(f"{model}/predict", json={"a": 1}))["label"] is None
    ok(api.post(f"{model}/events", json={"a": 1, "y": "spam"}))
    answer = ok(api.post(f"{model}/predict", json={"a": 1, "event_id": 42, "y": "ignored"}))
    assert (answer["label"], answer["event_id"]) == ("spam", "42")
    assert ok(api.post(f"{model}/predict", json=[])) == {"predictions": []}
    assert ok(api.post(f"{model}/events", json=[])) == {"learned": 0, "events": 1}


@pytest.mark.parametrize(
    ("body", "row", "field"),
    [
        ('[{"a": 1, "y": 1}, {"a": 2}]', 2, "y"),
        ('[{"a": 1, "y": 1}, {"a": 1, "y": 1}, {"a": 1e999, "y": 1}]', 3, "a"),
        ('[{"a": 1, "y": "tall"}]', 1, "y"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_learned(api, create, body, row, field):
    model = create("regressor")
    error = ok(api.post(f"{model}/events", content=body), 422)
    assert (error["row"], error["field"]) == (row, field)
    assert ok(api.get(model))["events"] == 0


def test_bad_requests_get_their_own_statuses(api, create):
    events = f"{create()}/events"
    assert api.post(events, content="{oops").status_code == 400
    assert api.post(events, content="{}", headers={"Content-Encoding": "gzip"}).status_code == 400
    assert api.post(events, content="{}", headers={"Content-Encoding": "br"}).status_code == 415
    assert api.post(events, content="x", headers={"Content-Type": "image/png"}).status_code == 415
    assert ok(api.post(f"{events}?predcit=true", json={"y": 1}), 422)["field"] == "predcit"
    assert api.post("/v1/models/absent/events", json={"y": 1}).status_code == 404


def test_skipped_rows_are_listed_and_have_null_predictions(api, create):
    model = create("regressor")
    events = [{"a": 1, "y": 5}, {"a": 2}, {"a": 3, "y": 5}]
    reply = ok(api.post(f"{model}/events?on_error=skip&predict=true", json=events))
    assert reply["learned"] == 2
    assert [(error["row"], error["field"]) for error in reply["skipped"]] == [(2, "y")]
    assert [answer is None for answer in reply["predictions"]] == [False, True, False]


def test_an_idempotency_key_learns_once_on_any_server(api, second_api, create):
    events, key = f"{create()}/events?predict=true", {"Idempotency-Key": "order 17"}
    assert len(ok(api.post(events, json=clicks(2), headers=key))["predictions"]) == 2
    repeated = ok(second_api.post(events, json=clicks(2), headers=key))
    assert repeated == {"learned": 2, "events": 2, "duplicate": True}
    assert "Idempotency-Key" in ok(api.post(events, json=clicks(3), headers=key), 422)["detail"]
    assert ok(api.post(events, json=clicks(2)))["events"] == 4


def test_a_request_past_the_class_cap_is_refused_whole_and_so_is_its_retry(api, second_api, create):
    model = create(max_classes=2)
    events, key = [{"y": "a"}, {}, {"y": "b"}, {"y": "c"}], {"Idempotency-Key": "k"}
    url = f"{model}/events?on_error=skip"
    for client in api, second_api:
        assert ok(client.post(url, json=events, headers=key), 422)["row"] == 4
    assert ok(second_api.get(model))["events"] == 0


def test_neighbours_in_a_group_commit_do_not_share_a_failure(api, create):
    model = create(max_classes=2)
    ok(api.post(f"{model}/events", json=[{"y": 0}, {"y": 1}]))
    bodies = ['{"y": 1}', '{"y": 7}', "{", '{"y": 0}'] * 50
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda body: api.post(f"{model}/events", content=body), bodies))
    assert [reply.status_code for reply in replies] == [200, 422, 400, 200] * 50
    totals = sorted(reply.json()["events"] for reply in replies if reply.is_success)
    assert totals == list(range(3, 103))


def test_dedupe_drops_redelivered_ids(api, second_api, create):
    model = create(dedupe_s=60)
    first = [{"event_id": "a", "y": 1}, {"event_id": "a", "y": 1}, {"y": 0}]
    reply = ok(api.post(f"{model}/events?predict=true", json=first))
    assert (reply["learned"], reply["deduplicated"], reply["predictions"][1]) == (2, 1, None)
    assert ok(second_api.post(f"{model}/events", json=first))["events"] == 3
    ok(api.patch(model, json={"dedupe_s": 1e-9}))
    assert ok(api.get(f"{model}/metrics"))["deduplicated"] == 3
    assert ok(api.post(f"{model}/events", json=first[0]))["learned"] == 1


def test_an_upload_takes_each_row_once_and_in_order(api, create):
    model = create()

    def send(offset, events):
        params = {"upload": "file-1", "offset": offset, "mark": f"at {offset}", "on_error": "skip"}
        return api.post(f"{model}/events", params=params, json=events)

    assert ok(send(0, [*clicks(4), {"no": "target"}]))["learned"] == 4
    assert ok(send(0, clicks(5)))["duplicate"]
    assert send(9, clicks(5)).status_code == send(3, clicks(5)).status_code == 409
    assert ok(send(5, clicks(5)))["events"] == 9
    assert ok(api.get(f"{model}/uploads/file-1")) == {"rows": 10, "learned": 9, "mark": "at 5"}


def test_a_large_request_reaches_the_other_server_whole(api, second_api, create):
    model = create(algorithm="linear")
    ok(second_api.get(model))
    assert ok(api.post(f"{model}/events", json=clicks(40_000)))["learned"] == 40_000
    assert answers(second_api, model) == answers(api, model)


def test_two_servers_with_retrying_writers_count_exactly_and_agree(api, second_api, create):
    model, clients = create(), (api, second_api)

    def write(number):
        first, second = clients[number % 2], clients[1 - number % 2]
        request = {"json": clicks(25, number), "headers": {"Idempotency-Key": str(number)}}
        acknowledged = ok(first.post(f"{model}/events", **request))["events"]
        assert ok(second.get(model))["events"] >= acknowledged
        assert ok(second.post(f"{model}/events", **request))["duplicate"]
        answers(first, model)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(200)))
    assert ok(api.get(model))["events"] == 5000
    assert answers(api, model) == answers(second_api, model)
    assert ok(api.get(f"{model}/metrics")) == ok(second_api.get(f"{model}/metrics"))
