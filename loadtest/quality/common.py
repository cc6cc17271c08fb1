"""What the task modules share. Each has `score(api, folder, spec)`, which yields Results."""

import csv
import gzip
import io
from contextlib import contextmanager
from typing import NamedTuple
from uuid import uuid4


class Result(NamedTuple):
    data: str
    measure: str
    value: float
    peer: str = ""
    peer_value: float | None = None
    note: str = ""


def peers(folder, task, data):
    """Peer name to score."""
    with (folder / "peers.csv").open() as lines:
        rows = list(csv.DictReader(lines))
    return {r["peer"]: float(r["score"]) for r in rows if (r["task"], r["data"]) == (task, data)}


def data_sets(folder):
    """Each set's name and path, less its side files such as `.labels.csv.gz`."""
    named = ((path.name.removesuffix(".csv.gz"), path) for path in sorted(folder.glob("*.csv.gz")))
    return [(name, path) for name, path in named if not name.endswith((".labels", ".items"))]


def read_rows(path):
    with gzip.open(path, "rt", encoding="utf-8", newline="") as lines:
        return list(csv.DictReader(lines))


@contextmanager
def scratch_model(api, spec):
    """Yields the model's path; `api` is an `httpx.Client` on the service."""
    path = f"/v1/models/quality-{uuid4().hex}"
    api.put(path, json=spec).raise_for_status()
    try:
        yield path
    finally:
        api.delete(path)


def post_rows(api, path, rows, **params):
    """Posts dicts as one CSV body."""
    body = io.StringIO()
    writer = csv.DictWriter(body, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    headers = {"Content-Type": "text/csv"}
    reply = api.post(path, content=body.getvalue(), headers=headers, params=params)
    if reply.is_error:
        raise RuntimeError(reply.text)
    return reply.json()


def predict_then_learn(api, model, rows):
    return post_rows(api, f"{model}/events", rows, predict="true")["predictions"]
