"""Every kind through every interface: events a second, then p50 / p99 of a request in ms."""

import tempfile
import time

import pyarrow as pa

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import command_s, model, name_of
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
    for shape in "narrow", "mixed", "categorical", "text", "wide", "sparse":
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


def _by_client(plan, url, name, events):
    """Returns events a second."""
    with Client(url) as client:
        # This waits for the requests that wrk left behind.
        client.learn(name, events[:1])
        started, rows = time.perf_counter(), 0
        while time.perf_counter() < started + plan.seconds / 2:
            rows += client.learn(name, events)["learned"]
        return round(rows / (time.perf_counter() - started))


def _by_command(url, name, events, repeats):
    """Events a second, less the command's start."""
    if isinstance(events, pa.Table):
        header, *lines = shapes.body(events, shapes.CSV).splitlines(keepends=True)
    else:
        header, lines = b"", [body + b"\n" for body in shapes.bodies(events, 1)]

    def seconds(rows):
        with tempfile.NamedTemporaryFile() as file:
            file.writelines([header, *rows])
            file.flush()
            return command_s("send", name, file.name, "--again", "--url", url)

    return round(repeats * len(lines) / (seconds(lines * repeats) - seconds(lines[:2])))


def _row(plan, service, shape, spec, events):
    url, bulk = service.url, len(events) // 2
    # As a table, sparse events would be thousands of empty columns, which nobody sends.
    rows = events if shape == "sparse" else shapes.as_table(events)
    with model(service, **spec) as path, Client(url) as client:
        name, learn = name_of(path), f"{path}/events"
        client.learn(name, events[:bulk])
        yield _by_wrk(plan, url, learn, events[:5000], 1)
        yield _by_wrk(plan, url, learn, events, bulk // 10)
        for content_type in shapes.CSV, shapes.ARROW:
            yield "" if rows is events else _by_wrk(plan, url, learn, rows, bulk, content_type)
        yield (client_rate := _by_client(plan, url, name, rows))
        yield _by_command(url, name, rows, max(round(client_rate * plan.seconds / len(rows)), 1))
        asked = [{"node": e["source"]} for e in events] if spec["kind"] == "graph" else events
        yield _by_wrk(plan, url, f"{path}/predict", asked[:5000], 1)
        yield round(service.worker_mib())


def _import_pyarrow(service):
    """In every worker, which would otherwise do so during a timing."""
    with model(service, kind="regressor") as path:
        drive(service.url, [(f"{path}/events", b"x,y\n1,2\n")], shapes.CSV, seconds=3)


def run(plan):
    plan = plan._replace(seconds=max(plan.seconds // 3, 1))
    for workers in 1, 2:
        with scratch_service("--workers", workers) as service:
            _import_pyarrow(service)
            for name, shape, spec, events in _cases():
                if plan.only in f"{name} {shape} {workers}":
                    yield name, shape, workers, *_row(plan, service, shape, spec, events)
