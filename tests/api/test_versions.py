from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from rillet.engine.manifest import Manifest
from rillet.store.keys import model_keys
from tests.support import clicks, eventually, ok

QUESTIONS = [{"price": price, "page": "b"} for price in (30, 50, 70)]


def answers(api, model):
    return ok(api.post(f"{model}/predict", json=QUESTIONS))["predictions"]


def items(api, model, user):
    return ok(api.get(f"{model}/recommendations", params={"user": user}))["items"]


def test_a_challenger_inherits_fields_and_settings(api, create):
    model = create(target="clicked", default_label=0, ignore=["name"])
    challenger = f"{model}/challengers/plain"
    spec = ok(api.put(challenger, json={"algorithm": "linear"}), 201)["spec"]
    assert (spec["target"], spec["default_label"], spec["ignore"]) == ("clicked", 0, ["name"])
    ok(api.put(challenger, json={"algorithm": "linear"}))
    assert api.put(challenger, json={"algorithm": "linear", "l2": 0.5}).status_code == 409
    for other in {"kind": "regressor"}, {"target": "y"}:
        assert api.put(f"{model}/challengers/other", json=other).status_code == 422
    ok(api.patch(model, json={"label_wait_s": 9}))
    assert ok(api.get(f"{model}/challengers"))["challengers"][0]["spec"]["label_wait_s"] == 9
    ok(api.delete(challenger), 204)
    assert api.get(challenger).status_code == api.post(f"{challenger}/promote").status_code == 404


def test_promotion_under_load_loses_no_event(api, second_api, create):
    model = create()
    ok(api.put(f"{model}/challengers/other", json={"algorithm": "linear"}), 201)

    def work(number):
        client = (api, second_api)[number % 2]
        ok(client.post(f"{model}/events", json=clicks(10, number)))
        if number % 20 == 0:
            ok(client.post(f"{model}/challengers/other/promote"))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(100)))
    live, old = ok(api.get(model)), ok(second_api.get(f"{model}/challengers/other"))
    assert (live["spec"]["algorithm"], old["spec"]["algorithm"]) == ("linear", "auto")
    assert live["events"] == old["events"] == 1000
    assert answers(api, model) == answers(second_api, model)


def test_restore_is_exact_on_every_server(api, second_api, create):
    model = create()
    ok(api.post(f"{model}/events", json=clicks(500)))
    before = answers(second_api, model)
    assert ok(api.put(f"{model}/snapshots/good"), 201) == {"tag": "good", "events": 500}
    ok(api.post(f"{model}/events", json=clicks(500, flipped=True)))
    assert answers(api, model) != before
    assert ok(second_api.post(f"{model}/snapshots/good/restore"))["events"] == 500
    assert answers(api, model) == answers(second_api, model) == before
    assert [one["tag"] for one in ok(api.get(f"{model}/snapshots"))["snapshots"]] == ["good"]
    ok(api.delete(f"{model}/snapshots/good"), 204)
    assert api.post(f"{model}/snapshots/good/restore").status_code == 404


def test_a_deleted_user_stays_deleted_after_a_restore(api, create):
    model = create("recommender")
    events = [{"user": f"u{n % 9}", "item": f"i{n * n % 23}"} for n in range(200)]
    ok(api.post(f"{model}/events", json=events))
    ok(api.put(f"{model}/snapshots/before"), 201)
    assert items(api, model, "u1") != items(api, model, "stranger")
    ok(api.delete(f"{model}/users/u1"), 204)
    ok(api.post(f"{model}/snapshots/before/restore"))
    assert items(api, model, "u1") == items(api, model, "stranger")
    assert ok(api.get(f"{model}/metrics"))["users"] == 8


def test_export_and_import_are_exact(api, second_api, create):
    model, other = create(), create(algorithm="linear")
    ok(api.post(f"{model}/events", json=clicks(500)))
    file = api.get(f"{model}/export").content
    copy = f"{model}-copy"
    assert ok(second_api.put(f"{copy}/import", content=file), 201)["events"] == 500
    assert ok(second_api.put(f"{other}/import", content=file))["spec"]["algorithm"] == "auto"
    for each in model, copy, other:
        ok(api.post(f"{each}/events", json=clicks(100, seed=1)))
    assert answers(api, copy) == answers(api, other) == answers(api, model)
    ok(api.delete(copy), 204)


def test_an_export_carries_the_catalogue(api, create):
    model = create("recommender")
    ok(api.post(f"{model}/items", json=[{"item": "tea", "categories": ["drink"]}, {"item": "pot"}]))
    other = create("recommender")
    ok(api.put(f"{other}/import", content=api.get(f"{model}/export").content))
    listed = ok(api.get(f"{other}/recommendations?user=new&category=drink"))["items"]
    assert [one["item"] for one in listed] == ["tea"]


def test_a_repeated_import_keeps_what_was_learned_since(api, create):
    file, copy = api.get(f"{create(algorithm='linear')}/export").content, create()
    api.delete(copy)
    request = {"content": file, "headers": {"Idempotency-Key": "once"}}
    ok(api.put(f"{copy}/import", **request), 201)
    ok(api.post(f"{copy}/events", json={"x": 1, "y": True}))
    assert ok(api.put(f"{copy}/import", **request))["events"] == 1


def test_import_refuses_what_it_cannot_trust(api, create):
    model = create()
    ok(api.post(f"{model}/events", json=clicks(50)))
    file = api.get(f"{model}/export").content
    flipped = file[:-1] + bytes([file[-1] ^ 1])
    for bad, cause in (b"junk", "not a Rillet export"), (flipped, "checksum"), (file[:99], "not a"):
        assert cause in ok(api.put(f"{model}/import", content=bad), 422)["detail"]
    assert api.put(f"{create('regressor')}/import", content=file).status_code == 409
    assert ok(api.get(model))["events"] == 50


def test_a_click_through_loop_on_two_servers(api, second_api, create):
    """Late and missing labels, a drift, a challenger that wins, its promotion and a rollback."""
    model = create(algorithm="linear", default_label=False, label_wait_s=3600)
    random = np.random.default_rng(0)
    learned = 0

    def serve_a_day(clicks_if):
        nonlocal learned
        views = [{"x": x, "z": z} for x, z in random.normal(size=(4000, 2)).tolist()]
        shown = ok(api.post(f"{model}/predict?remember=true", json=views))["predictions"]
        pairs = zip(views, shown, strict=True)
        late = [{"event_id": s["event_id"], "y": True} for view, s in pairs if clicks_if(**view)]
        assert ok(second_api.post(f"{model}/labels", json=late))["unknown"] == []
        learned += len(views)
        ok(api.patch(model, json={"label_wait_s": 0.01}))
        eventually(lambda: ok(second_api.get(model))["events"] == learned)
        return ok(api.patch(model, json={"label_wait_s": 3600}))["metrics"]["recent"]["accuracy"]

    serve_a_day(lambda x, z: x > 0.5)
    assert serve_a_day(lambda x, z: x > 0.5) > 0.9
    ok(api.put(f"{model}/snapshots/monday"), 201)
    monday = ok(api.post(f"{model}/predict", json={"x": 1, "z": -1}))
    drifts = ok(api.get(f"{model}/metrics"))["drift_count"]

    ok(second_api.put(f"{model}/challengers/curved", json={"algorithm": "auto"}), 201)
    assert serve_a_day(lambda x, z: x * z > 0.2) < 0.8
    assert ok(second_api.get(f"{model}/metrics"))["drift_count"] > drifts
    assert ok(api.get(f"{model}/challengers/curved"))["verdict"] == "better"
    ok(api.post(f"{model}/challengers/curved/promote"))
    assert serve_a_day(lambda x, z: x * z > 0.2) > 0.9

    ok(second_api.post(f"{model}/snapshots/monday/restore"))
    assert ok(api.post(f"{model}/predict", json={"x": 1, "z": -1})) == monday


def test_restoring_a_damaged_snapshot_says_so_and_changes_nothing(api, create, redis_server):
    model, redis = create(), redis_server.client
    keys = model_keys(model.rpartition("/")[2])
    ok(api.post(f"{model}/events", json=clicks(500)))
    ok(api.put(f"{model}/snapshots/old"), 201)
    ok(api.post(f"{model}/events", json=clicks(500, flipped=True)))
    eventually(lambda: redis.hget(keys.meta, "folded") == redis.hget(keys.meta, "head"))
    needed = Manifest.parse(redis.hget(keys.meta, "manifest")).chunk_ids()
    redis.hdel(keys.chunks, *({chunk.decode() for chunk in redis.hkeys(keys.chunks)} - needed))
    before = answers(api, model)
    refusal = ok(api.post(f"{model}/snapshots/old/restore"), 409)
    assert "the snapshot is damaged" in refusal["detail"]
    assert answers(api, model) == before


@pytest.mark.parametrize(("live", "other"), [("mean", "median"), ("median", "mean")])
def test_a_regressors_challenger_is_judged_by_the_live_objective(api, create, live, other):
    model = create("regressor", algorithm="linear", objective=live)
    ok(api.put(f"{model}/challengers/other", json={"algorithm": "linear", "objective": other}), 201)
    skewed = np.random.default_rng(0).exponential(size=20_000)
    ok(api.post(f"{model}/events", json=[{"x": n % 2, "y": y} for n, y in enumerate(skewed)]))
    assert ok(api.get(f"{model}/challengers/other"))["verdict"] == "worse"
