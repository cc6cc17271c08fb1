"""Saves, in the current format, the fixtures that are named: `python -m tests.stored.add NAME`."""

import json
import sys

from loadtest.service import scratch_service
from rillet.engine.manifest import FORMAT
from rillet.learners.registry import learner_type
from rillet.store.keys import model_keys
from tests.stored.fixture import (
    FOLDER,
    PARTS,
    Fixture,
    answers_path,
    checkpoint_answers,
    interview,
    specs,
)
from tests.support import eventually, ok


def _rounded(event, steps):
    return {k: round(v * steps) / steps if isinstance(v, float) else v for k, v in event.items()}


def save(service, api, name, spec, path):
    learner, model = learner_type(spec["kind"], spec["algorithm"]), f"/v1/models/{name}"
    events, keys, redis = learner.sample_events(500, 7), model_keys(name), service.redis()
    questions = [{"node": e["source"]} if spec["kind"] == "graph" else e for e in events[-8:]]
    info = ok(api.put(model, json=spec), 201)
    ok(api.post(f"{model}/events", json=events[:300]))
    ok(api.put(f"{model}/snapshots/early"), 201)
    ok(api.put(f"{model}/challengers/twin", json=spec | {"seed": 1}), 201)
    if spec["kind"] == "bandit":
        asked = {
            "event_id": "waiting",
            "context": {"width": 1},
            "actions": [events[0]["action"], "z"],
        }
        ok(api.post(f"{model}/decide", json=asked))
    elif "labels" in info["metrics"]:
        ok(api.post(f"{model}/predict?remember=true", json=events[0] | {"event_id": "waiting"}))
    if spec["kind"] == "recommender":
        ok(api.post(f"{model}/items", json={"item": "new", "categories": ["tea"], "price": 3}))
    ok(api.post(f"{model}/events", json=events[300:440]))
    eventually(lambda: redis.hget(keys.meta, "folded") == redis.hget(keys.meta, "head"))
    eventually(lambda: not redis.hexists(keys.meta, "lease"))
    ok(api.patch(model, json={"dedupe_s": 60}))
    ok(api.post(f"{model}/events", json=events[440:460]))
    # Large entries are logged in forms of their own: as short decimals, and as float32s.
    for steps in (10, 8) if not learner.is_pickled else ():
        bulk = [_rounded(event, steps) for event in learner.sample_events(3000, 8)]
        ok(api.post(f"{model}/events", json=bulk))
    if spec["algorithm"] == "linear":
        # A body this long is logged in slices.
        lines = (json.dumps(event).ljust(2000) for event in learner.sample_events(600, 9))
        headers = {"Content-Type": "application/x-ndjson"}
        ok(api.post(f"{model}/events", content="\n".join(lines), headers=headers))
    transaction = redis.pipeline()
    for part in PARTS:
        transaction.hgetall(getattr(keys, part))
    hashes = dict(zip(PARTS, transaction.execute(), strict=True))
    export = api.get(f"{model}/export").content
    answers = interview(api, model, questions, events[460:480])
    Fixture(hashes, export, questions, events[460:480], answers).write(path)


def save_checkpoint_answers(service, api, path):
    fixture, name = Fixture.read(path), f"checkpoint-{path.parent.name}-{path.name}"
    fixture.put(service.redis(), name, with_log=False)
    answers = checkpoint_answers(api, f"/v1/models/{name}", fixture.questions)
    answers_path(path).write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    with scratch_service() as service, service.api() as api:
        for name in sys.argv[1:]:
            path = FOLDER / f"format-{FORMAT}" / f"{name}.msgpack.xz"
            if not path.exists():
                save(service, api, name, specs()[name], path)
                save_checkpoint_answers(service, api, path)
                print("saved", path.name)
