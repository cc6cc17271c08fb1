"""A saved model: its Redis keys with a checkpoint and a log, its export, and what it answered."""

import lzma
from pathlib import Path

import msgspec

from rillet.learners.registry import all_algorithms, learner_type
from rillet.store.keys import model_keys
from tests.support import ok

FOLDER = Path(__file__).parent
PARTS = "meta", "log", "chunks"


class Fixture(msgspec.Struct):
    hashes: dict[str, dict[bytes, bytes]]
    export: bytes | None
    questions: list[dict]
    more_events: list[dict]
    answers: dict[str, object]

    @staticmethod
    def read(path):
        return msgspec.msgpack.decode(lzma.decompress(path.read_bytes()), type=Fixture)

    def put(self, redis, name, with_log=True):
        hashes = self.hashes
        if not with_log:
            meta = hashes["meta"]
            at_checkpoint = {b"head": meta[b"folded"], b"token": meta[b"folded_token"]}
            hashes = {"meta": meta | at_checkpoint, "chunks": hashes["chunks"]}
        transaction = redis.pipeline()
        for part, fields in hashes.items():
            transaction.hset(getattr(model_keys(name), part), mapping=fields)
        transaction.execute()

    def write(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(lzma.compress(msgspec.msgpack.encode(self)))


def specs():
    """By fixture name: every algorithm, and every one of River's estimators."""
    found = {}
    for kind, algorithm in all_algorithms():
        for example in learner_type(kind, algorithm).examples:
            name = "-".join(filter(None, [kind, algorithm, example.get("estimator")]))
            found.setdefault(name, {"kind": kind, "algorithm": algorithm} | example)
    return found


def predictions(api, model, questions):
    return ok(api.post(f"{model}/predict", json=questions))["predictions"]


def answers_path(path):
    """Of what the release that saved a fixture answers from its checkpoint alone."""
    return path.with_name(path.name.replace(".msgpack.xz", ".checkpoint.json"))


def checkpoint_answers(api, model, questions):
    """Learns nothing, so that a change to a learning rule does not show in it."""
    info = ok(api.get(model))
    kind, metrics = info["spec"]["kind"], info["metrics"]
    if labels := metrics.get("labels"):
        assert labels.pop("remembered_share") == 1
    answers = {"events": info["events"], "labels": labels}
    answers |= {"overall": metrics["overall"], "live": predictions(api, model, questions)}
    answers |= ok(api.get(f"{model}/snapshots"))
    answers["challenger"] = ok(api.get(f"{model}/challengers/twin"))["comparison"]
    if kind == "recommender":
        answers["list"] = ok(api.get(f"{model}/recommendations?user={questions[0]['user']}"))
        answers["catalogue"] = ok(api.get(f"{model}/recommendations?category=tea"))
    if kind == "anomaly":
        answers |= ok(api.get(f"{model}/anomalies"))
    ok(api.post(f"{model}/challengers/twin/promote"))
    answers["promoted"] = predictions(api, model, questions)
    ok(api.post(f"{model}/snapshots/early/restore"))
    return answers | {"restored": predictions(api, model, questions)}


def interview(api, model, questions, more_events):
    """Goes through everything that the model has stored, and changes it on the way."""
    info = ok(api.get(model))
    answers = {"events": info["events"], "live": predictions(api, model, questions)}
    if info["spec"]["kind"] == "recommender":
        answers["list"] = ok(api.get(f"{model}/recommendations?user={questions[0]['user']}"))
    if info["spec"]["kind"] == "anomaly":
        answers["flagged"] = len(ok(api.get(f"{model}/anomalies"))["anomalies"])
    if "labels" in info["metrics"]:
        target = info["spec"].get("target", "reward" if info["spec"]["kind"] == "bandit" else "y")
        label = {"event_id": "waiting", target: more_events[0][target]}
        answers["labelled"] = ok(api.post(f"{model}/labels", json=label))
    answers["events after more"] = ok(api.post(f"{model}/events", json=more_events))["events"]
    ok(api.post(f"{model}/snapshots/early/restore"))
    answers["restored"] = predictions(api, model, questions)
    return answers
