"""Exports and backups, which come back from a client and so cannot be trusted."""

import gzip
import pickle
from uuid import uuid4

import msgspec
import numpy as np
import pytest
import safetensors.numpy

from rillet.engine.export import file_pieces, from_file, to_file
from rillet.engine.freeze import Frozen
from rillet.engine.manifest import FORMAT
from rillet.learners.registry import learner_type
from rillet.store.keys import model_keys
from tests.stored.fixture import predictions, specs
from tests.support import clicks, ok


@pytest.fixture
def copy(api):
    path = f"/v1/models/copy-{uuid4().hex}"
    yield path
    api.delete(path)


def forged(state):
    with Frozen(state | {"format": FORMAT}) as frozen:
        return b"".join(file_pieces(frozen))


def everything(api, model, questions):
    pages = "metrics", "summary", "challengers", "snapshots", "anomalies", "uploads/u"
    pages += "recommendations?user=u1", "recommendations?category=tea"
    found = [api.get(f"{model}/{page}").json() for page in pages]
    return found, predictions(api, model, questions)


@pytest.mark.parametrize("spec", specs().values(), ids=specs())
def test_a_restored_model_is_the_same_and_learns_the_same(api, second_api, create, copy, spec):
    model = create(**spec)
    events = learner_type(spec["kind"], spec["algorithm"]).sample_events(700, 3)
    questions = [{"node": e["source"]} if spec["kind"] == "graph" else e for e in events[-5:]]
    ok(api.post(f"{model}/events?upload=u", json=events[:300]))
    ok(api.put(f"{model}/snapshots/early"), 201)
    ok(api.put(f"{model}/challengers/twin", json=spec | {"seed": 1}), 201)
    api.post(f"{model}/predict?remember=true", json=events[0] | {"event_id": "waiting"})
    api.post(f"{model}/items", json={"item": "new", "categories": ["tea"]})
    ok(api.post(f"{model}/events", json=events[300:600]))
    ok(api.put(f"{copy}/backup", content=api.get(f"{model}/backup").content), 201)
    assert everything(second_api, copy, questions) == everything(api, model, questions)
    ok(api.put(copy, json=spec))
    label = {"event_id": "waiting", "y": events[0].get("y")}
    for step, body in (
        ("labels", label),
        ("events", events[600:]),
        ("snapshots/early/restore", None),
    ):
        replies = [api.post(f"{path}/{step}", json=body).json() for path in (model, copy)]
        assert replies[0].get("events") == replies[1].get("events")
        assert predictions(api, copy, questions) == predictions(api, model, questions)


def test_a_restore_is_all_or_nothing(api, create, redis_server):
    source, target = create(algorithm="linear"), create("regressor", algorithm="linear")
    ok(api.post(f"{source}/events", json=clicks(30)))
    ok(api.put(f"{source}/snapshots/s"), 201)
    ok(api.post(f"{target}/events", json={"x": 1, "y": 2}))
    backup = api.get(f"{source}/backup").content
    assert "exists" in ok(api.put(f"{target}/backup", content=backup), 409)["detail"]
    export = api.get(f"{source}/export").content
    flipped = backup[:-30] + bytes([backup[-30] ^ 1]) + backup[-29:]
    for bad in b"", backup[:-1], backup[: len(backup) // 2], backup + b"x", flipped, export:
        ok(api.put(f"{target}/backup?replace=true", content=bad), 422)
        assert ok(api.get(target))["events"] == 1
    headers = {"Idempotency-Key": "once", "Content-Encoding": "gzip"}
    request = {"content": gzip.compress(backup), "headers": headers}
    assert ok(api.put(f"{target}/backup?replace=true", **request))["events"] == 30
    ok(api.post(f"{target}/events", json=clicks(1)))
    ok(api.put(f"{target}/backup?replace=true", **request))
    assert ok(api.get(target))["events"] == 31


def test_a_user_who_was_forgotten_stays_out_of_a_restored_snapshot(api, create, copy):
    model = create("recommender")
    ok(api.post(f"{model}/events", json=[{"user": u, "item": i} for u in "ab" for i in "xyz"]))
    ok(api.put(f"{model}/snapshots/s"), 201)
    ok(api.delete(f"{model}/users/a"), 204)
    ok(api.put(f"{copy}/backup", content=api.get(f"{model}/backup").content), 201)
    ok(api.post(f"{copy}/snapshots/s/restore"))
    stranger = ok(api.get(f"{copy}/recommendations?user=nobody"))
    assert ok(api.get(f"{copy}/recommendations?user=a")) == stranger


def test_a_model_of_a_newer_format_is_never_replaced(api, create, redis_server, copy):
    source = create(algorithm="linear")
    export, backup = (api.get(f"{source}/{route}").content for route in ("export", "backup"))
    meta = model_keys(copy.rpartition("/")[2]).meta
    fields = redis_server.client.hgetall(model_keys(source.rpartition("/")[2]).meta)
    redis_server.client.hset(meta, mapping=fields | {b"format": FORMAT + 1})
    before = redis_server.client.hgetall(meta)
    for route, file in ("import", export), ("backup?replace=true", backup):
        assert "left as it is" in ok(api.put(f"{copy}/{route}", content=file), 409)["detail"]
    assert redis_server.client.hgetall(meta) == before


def test_an_export_is_a_safetensors_file(api, create, copy):
    arrays = safetensors.numpy.load(api.get(f"{create(algorithm='linear')}/export").content)
    ok(api.put(f"{copy}/import", content=safetensors.numpy.save(arrays)), 201)


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("nmf", lambda state: state["live.spec"].update(k=64)),
        ("nmf", lambda state: state.update({"live.estimator.learner.batch_size": 10**6})),
        ("pca", lambda state: state.update({"live.estimator.learner.events": 10**6})),
        ("classifier", lambda state: state.update(events="many")),
        ("classifier", lambda state: state.update(events=-1)),
        ("classifier", lambda state: state.update(events=10**400)),
        ("classifier", lambda state: state.update({"live.scorecard.drifts": [{"time": 3}]})),
        ("clusterer", lambda state: state["live.estimator.learner.progress.counts"].fill(10**6)),
    ],
)
def test_an_edited_export_is_refused_though_its_checksum_fits(api, create, copy, kind, edit):
    model = create(kind)
    ok(api.post(f"{model}/events", json=[{"a": n, "b": n % 7, "y": n % 2} for n in range(99)]))
    state = from_file(api.get(f"{model}/export").content)
    edit(state)
    ok(api.put(f"{copy}/import", content=to_file(state)), 422)
    assert api.get(copy).status_code == 404
    assert api.get("/metrics").status_code == 200


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_from_a_client_is_unpickled_or_called(api, create, copy, tmp_path):
    model, witness = create(algorithm="river", estimator="naive_bayes.GaussianNB"), tmp_path / "ran"
    ok(api.post(f"{model}/events", json=clicks(20)))
    state = from_file(api.get(f"{model}/export").content)
    [key] = (key for key in state if key.endswith(".pickle"))
    del state[key]
    attempts = {key: [pickle.dumps(Touches(witness))], key.replace("pickle", "river_data"): []}
    for name in "builtins:open", "river.tree.padded:np", "river.stream.cache:Cache", "io:FileIO":
        call = ["tuple", "call", ["name", name], str(witness), "w"]
        data = msgspec.msgpack.encode(["object", call, None, ["dict"]])
        attempts[key.replace("pickle", "river_data")].append(data)
    for place, datas in attempts.items():
        for data in datas:
            file = forged(state | {place: np.frombuffer(data, np.uint8)})
            detail = ok(api.put(f"{copy}/import", content=file), 422)["detail"]
            assert "pickle" in detail or "River" in detail
    assert not witness.exists()
