"""Late labels, a small model beside a large request, and the usual pickle-per-request design."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import httpx

from loadtest.service import RedisServer, scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import model
from loadtest.speed.peers import peer_event, peer_service
from loadtest.speed.wrk import drive

COLUMNS = "work", "events a second", "p50, ms", "p99, ms", "notes"
REMEMBERED = 200_000


def _cells(timing, rows=1):
    return round(timing.per_s * rows), f"{timing.p50_ms:.1f}", f"{timing.p99_ms:.1f}"


def _requests(path, events, rows=1, content_type=shapes.JSON):
    return [(path, body) for body in shapes.bodies(events, rows, content_type)]


def late_labels(plan):
    events = shapes.labelled(shapes.features("narrow", REMEMBERED))
    with scratch_service() as service, service.api() as api:
        with model(service, kind="classifier") as path:
            for rows, connections in (1, 64), (1000, 4):
                requests = _requests(f"{path}/predict?remember=true", events[:20_000], rows)
                timing = drive(service.url, requests, connections=connections, seconds=plan.seconds)
                yield f"predict and remember, {rows:,} a request", *_cells(timing, rows), ""
        with model(service, kind="classifier", max_pending=REMEMBERED) as path:
            named = [event | {"event_id": row} for row, event in enumerate(events)]
            for url, body in _requests(f"{path}/predict?remember=true", named, 10_000):
                api.post(url, content=body).raise_for_status()
            labels = [{"event_id": event["event_id"], "y": event["y"]} for event in named]
            timing = drive(service.url, _requests(f"{path}/labels", labels), seconds=plan.seconds)
            unknown = api.get(f"{path}/metrics").json()["labels"]["unknown"]
            yield "labels, 1 a request", *_cells(timing), f"{unknown} unknown"


def neighbours(plan):
    events = shapes.labelled(shapes.features("narrow", 100_000))
    river = {"algorithm": "river", "estimator": "forest.ARFClassifier"}
    loads = {
        "JSON arrays of 100,000": ({}, "events", 100_000, shapes.JSON),
        "CSV of 100,000": ({}, "events", 100_000, shapes.CSV),
        "Arrow of 100,000": ({}, "events", 100_000, shapes.ARROW),
        "predictions for 100,000": ({}, "events?predict=true", 100_000, shapes.JSON),
        "a River forest": (river, "events", 500, shapes.JSON),
    }
    with scratch_service() as service, model(service, kind="classifier") as small:
        singles = _requests(f"{small}/events", events[:1000])
        alone = drive(service.url, singles, connections=1, seconds=plan.seconds)
        yield "single learns on 1 connection, alone", *_cells(alone), ""
        for name, (keys, route, rows, content_type) in loads.items():
            with model(service, kind="classifier", **keys) as large, ThreadPoolExecutor() as pool:
                heavy = _requests(f"{large}/{route}", events[:rows], rows, content_type)
                load = pool.submit(drive, service.url, heavy, content_type, 1, plan.seconds)
                timing = drive(service.url, singles, connections=1, seconds=plan.seconds)
                load.result()
                longest = f"longest {timing.max_ms:.0f} ms"
                yield f"the same, beside {name}", *_cells(timing), longest


def pickles(plan):
    events = [*map(peer_event, shapes.labelled(shapes.features("narrow", 5000)))]
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder) as redis,
        peer_service(redis.url) as url,
    ):
        timing = drive(url, _requests("/learn", events), seconds=plan.seconds)
        lost = timing.requests - httpx.get(f"{url}/events", trust_env=False).json()
    note = f"{lost:,} of {timing.requests:,} acknowledged events lost"
    yield "River with a pickle in Redis, 1 a request", *_cells(timing), note


def run(plan):
    for measure in late_labels, neighbours, pickles:
        if plan.only in measure.__name__:
            yield from measure(plan)
