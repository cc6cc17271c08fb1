"""Sends generated bad requests to a service of its own: `python -m loadtest.fuzz`.

No reply may be a 500, and no refused request may change a model.
"""

import argparse
import gzip
import json
import random
import sys
from collections import Counter

from loadtest.service import scratch_service
from loadtest.speed import shapes
from rillet.learners.registry import all_algorithms, learner_type

NDJSON = "application/x-ndjson"
ODD_VALUES = [
    *(None, True, "", " ", "NaN", "inf", "-0", "\0", "\ud800", "<b>", "=1+1", "é" * 600, "1,5"),
    *(0, -1, 0.5, 1e308, -1e308, 5e-324, 2**63, 2**64, 10**400, float("inf"), float("nan")),
    *(
        [],
        {},
        [[]],
        [None],
        [1, "a"],
        {"": {}},
        {"a": [{"b": 1}]},
        "9999-99-99",
        "0001-01-01T00:00",
    ),
]
ODD_BYTES = [
    b'"',
    b",",
    b";",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"{",
    b"[",
    b"\\",
    b"1e999",
    b"\xef\xbb\xbf",
]
PARAMETERS = [
    *("predict", "on_error", "delimiter", "decimal", "date_format", "upload", "offset", "remember"),
    *("explain", "reconstruct", "user", "item", "n", "candidate", "category", "after", "limit"),
]
PARAMETER_VALUES = [
    "true",
    "skip",
    "",
    ",",
    "tab",
    "%",
    "%Q",
    "-1",
    "1e9",
    "9" * 30,
    "\0",
    "é",
    '"',
]
BODY_ROUTES = "events", "events", "events", "predict", "labels", "items"
OTHER_ROUTES = [
    *(("PUT", ""), ("PATCH", ""), ("PUT", "/challengers/c"), ("PUT", "/import")),
    *(("POST", "/recommendations"), ("POST", "/similar"), ("POST", "/users/u/merge")),
    *(("GET", "/recommendations"), ("GET", "/similar"), ("GET", "/anomalies")),
    *(("DELETE", "/pending/%ff"), ("POST", "/snapshots/%00/restore"), ("PUT", "/snapshots/%0a")),
]


class Target:
    """One model, with what a good request to it looks like."""

    def __init__(self, api, kind, algorithm):
        learner = learner_type(kind, algorithm)
        self.path = f"/v1/models/fuzz-{kind}-{algorithm}"
        spec = {"kind": kind, "algorithm": algorithm} | learner.examples[0]
        self.spec = api.put(self.path, json=spec).raise_for_status().json()["spec"]
        self.events = learner.sample_events(200, 0)
        api.post(f"{self.path}/events", json=self.events).raise_for_status()

    def state(self, api):
        return [
            api.get(self.path + part).raise_for_status().text for part in ("/summary", "/metrics")
        ]


def _spoiled(chance, good, names=()):
    return good | {chance.choice([*good, *names, ""]): chance.choice(ODD_VALUES)}


def _damaged(chance, data):
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(data))
        data = (
            data[:at] + chance.choice(ODD_BYTES) + data[at + chance.choice([0, 1, 1, 8, 10**6]) :]
        )
    return data


def _event_body(chance, target):
    events = chance.sample(target.events, chance.randint(1, 4))
    if chance.random() < 0.5:
        events = [event | {"event_id": chance.randrange(20)} for event in events]
    content_type = chance.choice([shapes.JSON, shapes.JSON, NDJSON, shapes.CSV, shapes.ARROW])
    if content_type in (shapes.CSV, shapes.ARROW):
        flat = [
            {k: v for k, v in event.items() if not isinstance(v, list | dict)} for event in events
        ]
        texts = [{name: str(value) for name, value in event.items()} for event in flat]
        table = texts if content_type == shapes.CSV else flat[:1]
        return content_type, _damaged(chance, shapes.body(table, content_type))
    events[-1] = _spoiled(chance, events[-1], ("event_id", "y", "weight", "timestamp"))
    text = "\n".join(map(json.dumps, events)) if content_type == NDJSON else json.dumps(events)
    return content_type, _damaged(chance, text.encode()) if chance.random() < 0.5 else text.encode()


def bad_request(chance, target):
    names = chance.sample(PARAMETERS, chance.choice([0, 0, 0, 1, 2]))
    params, headers = {name: chance.choice(PARAMETER_VALUES) for name in names}, {}
    if chance.random() < 0.75:
        method, route = "POST", f"/{chance.choice(BODY_ROUTES)}"
        headers["Content-Type"], content = _event_body(chance, target)
    else:
        method, route = chance.choice(OTHER_ROUTES)
        good = {"user": "u", "item": "i"} if method == "POST" else target.spec
        content = json.dumps(_spoiled(chance, good, PARAMETERS)).encode()
    if chance.random() < 0.05:
        headers["Content-Encoding"], content = (
            "gzip",
            _damaged(chance, gzip.compress(content, mtime=0)),
        )
    return {
        "method": method,
        "url": target.path + route,
        "params": params,
        "headers": headers,
        "content": content,
    }


def fuzz(api, refusals, seed):
    """Goes on until so many requests were refused. Returns the statuses and the faults found."""
    chance, statuses, faults = random.Random(seed), Counter(), []
    pairs = all_algorithms()
    for kind, algorithm in pairs:
        target, refused = Target(api, kind, algorithm), []
        while len(refused) < refusals / len(pairs):
            request = bad_request(chance, target)
            status = api.request(**request).status_code
            statuses[status] += 1
            if status >= 500:
                faults.append(f"{status} for {request}")
            if status >= 400:
                refused.append(request)
        # Others were taken in between, so only a second pass shows whether these change anything.
        before = target.state(api)
        for request in refused:
            api.request(**request)
        if target.state(api) != before:
            faults.append(f"refused requests changed {target.path}")
        api.delete(target.path)
    return statuses, faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000, help="refused ones, in all")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with scratch_service() as service, service.api() as api:
        statuses, faults = fuzz(api, given.requests, given.seed)
        print(dict(sorted(statuses.items())), *faults[:20], sep="\n")
        if faults:
            sys.exit(f"{len(faults)} faults. The service's log:\n{service.log.read_text()[-5000:]}")


if __name__ == "__main__":
    main()
