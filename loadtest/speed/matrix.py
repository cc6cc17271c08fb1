"""Every kind through every interface: events a second, then p50 / p99 of a request in ms."""

import subprocess
import sys
import tempfile
import time

import pyarrow as pa

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import model, worker_mib
from loadtest.speed.wrk import drive
from rillet import Client

COLUMNS = (
    *("model", "events", "workers", "single JSON", "JSON array", "CSV", "Arrow"),
    *("client", "send", "predict", "workers' MiB"),
)
FEATURE_SPECS = {
    "classifier": {"kind": "classifier"},
    "regressor": {"kind": "regressor"},
    "clusterer": {"kind": "clusterer"},
    "anomaly": {"kind": "anomaly"},
    "pca": {"kind": "pca", "k": 8},
    "nmf": {"kind": "nmf", "k": 8},
    "pipeline": {"kind": "pipeline", "steps": [{"kind": "pca", "k": 8}, {"kind": "classifier"}]},
}
VALUES = 400_000
"""In each set of events, so that wide ones have fewer rows."""


def _feature_events(shape):
    rows = VALUES // len(shapes.features(shape, 1)[0]) if shape == "wide" else VALUES // 20
    return shapes.labelled(shapes.features(shape, rows))


def _readings():
    events = shapes.features("narrow", 20_000, width=1)
    return [
        {"host": row % 100, "timestamp": 1.7e9 + row // 100 * 60, "value": event["x0"]}
        for row, event in enumerate(events)
    ]


def _cases():
    for shape in shapes.SHAPES:
        events = _feature_events(shape)
        for name, spec in FEATURE_SPECS.items():
            yield name, shape, spec, events
    clicks = shapes.interactions(20_000, 5000, 2000)
    yield "recommender", "clicks", {"kind": "recommender"}, clicks.to_pylist()
    yield (
        "graph",
        "edges",
        {"kind": "graph"},
        clicks.rename_columns(["source", "target"]).to_pylist(),
    )
    yield (
        "series",
        "readings",
        {"kind": "anomaly", "algorithm": "series", "key_field": "host"},
        _readings(),
    )


def _by_wrk(plan, url, path, events, rows, content_type=shapes.JSON):
    requests = [(path, body) for body in shapes.bodies(events, rows, content_type)]
    timing = drive(url, requests, content_type, 64 if rows == 1 else 4, plan.seconds)
    return f"{timing.per_s * rows:,.0f} ({timing.p50_ms:.0f}/{timing.p99_ms:.0f})"


def _by_client(plan, url, name, table):
    """Returns events a second."""
    with Client(url) as client:
        # This waits for the requests that wrk left behind.
        client.learn(name, table[:1])
        started, rows = time.perf_counter(), 0
        while time.perf_counter() < started + plan.seconds / 2:
            rows += client.learn(name, table)["learned"]
        return rows / (time.perf_counter() - started)


def _by_command(url, name, body, rows):
    """Includes the command's start."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        file.write(body)
        file.flush()
        started = time.perf_counter()
        command = [sys.executable, "-m", "rillet", "send", name, file.name, "--url", url]
        subprocess.run(command, check=True, capture_output=True)
        return rows / (time.perf_counter() - started)


def _row(plan, service, shape, spec, events):
    url, bulk = service.url, len(events) // 2
    with model(service, **spec) as path:
        name, learn = path.rpartition("/")[2], f"{path}/events"
        yield _by_wrk(plan, url, learn, events[:5000], 1)
        yield _by_wrk(plan, url, learn, events, bulk // 10)
        if shape == "sparse":
            # As a table this would be thousands of empty columns, which nobody sends.
            yield from ["", "", round(_by_client(plan, url, name, events)), ""]
        else:
            table = shapes.as_table(events)
            yield _by_wrk(plan, url, learn, table, bulk, shapes.CSV)
            yield _by_wrk(plan, url, learn, table, bulk, shapes.ARROW)
            client_rate = _by_client(plan, url, name, table)
            yield round(client_rate)
            long = pa.concat_tables(
                [table] * max(round(client_rate * plan.seconds / len(table)), 1)
            )
            yield round(_by_command(url, name, shapes.body(long, shapes.CSV), len(long)))
        asked = [{"node": e["source"]} for e in events] if spec["kind"] == "graph" else events
        yield _by_wrk(plan, url, f"{path}/predict", asked[:5000], 1)
        yield round(worker_mib(service))


def run(plan):
    plan = plan._replace(seconds=max(plan.seconds // 3, 1))
    with scratch_service() as one, scratch_service("--workers", 2) as two:
        for name, shape, spec, events in _cases():
            # A second worker changes how requests are shared out, which no shape affects.
            also_two = shape == "narrow" or name not in FEATURE_SPECS
            for workers, service in enumerate([one, two] if also_two else [one], 1):
                if plan.only in f"{name} {shape} {workers}":
                    yield name, shape, workers, *_row(plan, service, shape, spec, events)
