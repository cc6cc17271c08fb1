"""Sends ever-new users, categories and fields at a fixed rate, and watches memory and disk."""

import argparse
import random
import re
import time
from contextlib import suppress
from itertools import count
from uuid import uuid4

from loadtest.service import scratch_service

ROUNDS_PER_S = 10
ROWS = 20
NEW_FIELDS_PER_ROUND = 10
LOOK_EVERY_S = 5
REPORT_EVERY_S = 30
MB = 1e6
MARK = re.compile(rb"marked-[0-9a-f]{32}")
SPECS = {
    "shop": {"kind": "recommender", "max_users": 5000, "max_items": 2000},
    "clicks": {
        "kind": "classifier",
        "max_categories": 5000,
        "max_pending": 5000,
        "label_wait_s": 60,
        "dedupe_s": 600,
        "max_dedupe_ids": 5000,
    },
    "hosts": {"kind": "anomaly", "key_field": "host", "max_keys": 2000},
    "plain": {"kind": "regressor", "algorithm": "linear"},
}


def requests_of(number, dice):
    """One round's paths and bodies. No id, category or field name is in any other round."""
    ids = [f"{number}-{row}" for row in range(ROWS)]
    visits = [{"user": f"u{at[:-1]}", "item": f"i{number}-{dice.randrange(8)}"} for at in ids]
    pages = [{"price": dice.random(), "page": f"p{at}"} for at in ids]
    clicks = [p | {"event_id": at, "y": p["price"] < 0.3} for p, at in zip(pages, ids, strict=True)]
    fields = [{f"f{at}": dice.random(), "y": dice.random()} for at in ids[:NEW_FIELDS_PER_ROUND]]
    return [
        ("shop/events", visits),
        ("clicks/events", clicks),
        ("clicks/predict?remember=true", pages),
        ("hosts/events", [{"host": f"h{at[:-1]}", "load": dice.gauss(0, 1)} for at in ids]),
        ("plain/events", fields),
    ]


def from_each_file(folder, read):
    while True:
        # Redis removes old files as it rewrites.
        with suppress(FileNotFoundError):
            return [read(path) for path in folder.rglob("*") if path.is_file()]


class Marks:
    """Follows marked events until no file holds them."""

    def __init__(self, api, folder):
        self.api, self.folder = api, folder
        self.sent, self.lifetimes = {}, []

    def send(self):
        mark = f"marked-{uuid4().hex}"
        event = {"event_id": mark, "y": 1}
        self.api.post("/v1/models/plain/events", json=event).raise_for_status()
        self.sent[mark] = time.monotonic()
        assert mark in self._on_disk(), "an acknowledged event is in none of the files"

    def _on_disk(self):
        found = from_each_file(self.folder, lambda path: MARK.findall(path.read_bytes()))
        return {mark.decode() for marks in found for mark in marks}

    def query(self):
        for mark in self.sent.keys() - self._on_disk():
            self.lifetimes.append(time.monotonic() - self.sent.pop(mark))


def soak(service, api, seconds):
    for name, spec in SPECS.items():
        api.put(f"/v1/models/{name}", json=spec).raise_for_status()
    dice, marks, redis = random.Random(0), Marks(api, service.data_dir), service.redis()
    started, events = time.monotonic(), 0
    print("seconds    events  worker MB  Redis MB  Redis RSS MB  disk MB  models MB", flush=True)
    for number in count():
        for path, body in requests_of(number, dice):
            headers = {"Idempotency-Key": uuid4().hex}
            api.post(f"/v1/models/{path}", json=body, headers=headers).raise_for_status()
            events += len(body)
        elapsed = time.monotonic() - started
        if number % (ROUNDS_PER_S * LOOK_EVERY_S) == 0:
            marks.query()
        if number % (ROUNDS_PER_S * REPORT_EVERY_S) == 0 or elapsed >= seconds:
            marks.send()
            worker = service.worker_mib() * 2**20
            memory = redis.info("memory")
            disk = sum(from_each_file(service.data_dir, lambda path: path.stat().st_size))
            models = sum(info["memory_bytes"] for info in api.get("/v1/models").json()["models"])
            print(
                f"{elapsed:7.0f} {events:9} {worker / MB:10.1f} {memory['used_memory'] / MB:9.1f}"
                f" {memory['used_memory_rss'] / MB:13.1f} {disk / MB:8.1f} {models / MB:10.1f}",
                flush=True,
            )
        if elapsed >= seconds:
            return marks
        time.sleep(max((number + 1) / ROUNDS_PER_S - elapsed, 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    seconds = parser.parse_args().minutes * 60
    # Short, so that the receipts level off within the run.
    with scratch_service("--idempotency-ttl-s", 60) as service, service.api() as api:
        marks = soak(service, api, seconds)
        left, longest = len(marks.lifetimes), max(marks.lifetimes, default=0)
        oldest = time.monotonic() - min(marks.sent.values())
        print(f"{left} marked events left Redis's files, the slowest after {longest:.0f} s")
        print(f"{len(marks.sent)} were still there, the oldest sent {oldest:.0f} s ago")
        service.stop()
        marks.query()
        print(f"{len(marks.sent)} are there after a clean stop")


if __name__ == "__main__":
    main()
