"""Saves, in the current format, the fixtures that are named: `python -m tests.stored.add NAME`."""

import sys

from loadtest.service import scratch_service
from rillet.engine.manifest import FORMAT
from rillet.learners.registry import learner_type
from rillet.store.keys import model_keys
from tests.stored.fixture import FOLDER, PARTS, Fixture, interview, specs
from tests.support import eventually, ok


def _rounded(event, steps):
    return {k: round(v * steps) / steps if isinstance(v, float) else v for k, v in event.items()}


def save(service, api, name, spec, path):
    learner, model = learner_type(spec["kind"], spec["algorithm"]), f"/v1/models/{name}"
    events, keys, redis = learner.sample_events(500, 7), model_keys(name), service.redis()
    questions = [{"node": e["source"]} if spec["kind"] == "graph" else e for e in events[-8:]]
    card = ok(api.put(model, json=spec), 201)
    ok(api.post(f"{model}/events", json=events[:300]))
    ok(api.put(f"{model}/snapshots/early"), 201)
    ok(api.put(f"{model}/challengers/twin", json=spec | {"seed": 1}), 201)
    if "labels" in card["metrics"]:
        ok(api.post(f"{model}/predict?remember=true", json=events[0] | {"event_id": "waiting"}))
    if spec["kind"] == "recommender":
        ok(api.post(f"{model}/items", json={"item": "new", "categories": ["tea"], "price": 3}))
    ok(api.post(f"{model}/events", json=events[300:440]))
    eventually(lambda: redis.hget(keys.meta, "folded") == redis.hget(keys.meta, "head"))
    eventually(lambda: not redis.hexists(keys.meta, "lease"))
    ok(api.patch(model, json={"dedupe_s": 60}))
    ok(api.post(f"{model}/events", json=events[440:460]))
    # Large entries are logged in forms of their own: as short decimals, and as float32s.
    for steps in (10, 8) if learner.portable else ():
        bulk = [_rounded(event, steps) for event in learner.sample_events(3000, 8)]
        ok(api.post(f"{model}/events", json=bulk))
    transaction = redis.pipeline()
    for part in PARTS:
        transaction.hgetall(getattr(keys, part))
    hashes = dict(zip(PARTS, transaction.execute(), strict=True))
    export = api.get(f"{model}/export").content if learner.portable else None
    answers = interview(api, model, questions, events[460:480])
    Fixture(hashes, export, questions, events[460:480], answers).write(path)


if __name__ == "__main__":
    with scratch_service() as service, service.api() as api:
        for name in sys.argv[1:]:
            path = FOLDER / f"format-{FORMAT}" / f"{name}.msgpack.xz"
            if not path.exists():
                save(service, api, name, specs()[name], path)
                print("saved", path.name)
