"""A saved model: its Redis keys with a checkpoint and a log, its export, and what it answered."""

import lzma
from pathlib import Path

import msgspec

from rillet.learners.registry import ALGORITHMS, learner_type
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

    def write(self, path):
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(lzma.compress(msgspec.msgpack.encode(self)))


def specs():
    """By fixture name: every algorithm, and every one of River's estimators."""
    found = {}
    for kind, algorithms in ALGORITHMS.items():
        for algorithm in algorithms:
            for example in learner_type(kind, algorithm).examples:
                name = "-".join(filter(None, [kind, algorithm, example.get("estimator")]))
                found.setdefault(name, {"kind": kind, "algorithm": algorithm} | example)
    return found


def predictions(api, model, questions):
    return ok(api.post(f"{model}/predict", json=questions))["predictions"]


def interview(api, model, questions, more_events):
    """Goes through everything that the model has stored, and changes it on the way."""
    card = ok(api.get(model))
    answers = {"events": card["events"], "live": predictions(api, model, questions)}
    if card["spec"]["kind"] == "recommender":
        answers["list"] = ok(api.get(f"{model}/recommendations?user={questions[0]['user']}"))
    if card["spec"]["kind"] == "anomaly":
        answers["flagged"] = len(ok(api.get(f"{model}/anomalies"))["anomalies"])
    if "labels" in card["metrics"]:
        label = {"event_id": "waiting", "y": more_events[0]["y"]}
        answers["labelled"] = ok(api.post(f"{model}/labels", json=label))
    answers["events after more"] = ok(api.post(f"{model}/events", json=more_events))["events"]
    ok(api.post(f"{model}/snapshots/early/restore"))
    answers["restored"] = predictions(api, model, questions)
    return answers
