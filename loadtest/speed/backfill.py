"""A merging backfill of one CSV file: 10 million rows of 20 numbers, a category and a label."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import alternating, command_s, model, name_of
from rillet import Client

COLUMNS = "model", "1 process", "2 processes", "speed-up", "largest process", "error ÷ send's"
ROWS, DISTINCT_ROWS, HELD_OUT_ROWS, NUMBERS = 10_000_000, 500_000, 50_000, 20


def _log_loss(answers, table):
    pairs = zip(answers, table["y"].to_pylist(), strict=True)
    return -np.mean([np.log(answer["probabilities"][str(truth)]) for answer, truth in pairs])


def _mean(key, power=1):
    return lambda answers, table: np.mean([answer[key] ** power for answer in answers])


MODELS = {
    "multivariate": ({"kind": "anomaly", "algorithm": "multivariate"}, _mean("score")),
    "pca": ({"kind": "pca", "k": 8}, _mean("error")),
    "kmeans": ({"kind": "clusterer"}, _mean("distance", 2)),
    "linear": ({"kind": "classifier", "algorithm": "linear"}, _log_loss),
}
"""Each spec, and the measure of its answers to rows that it has not learned."""


def write_history(path, rows):
    """Returns more rows of the same kind."""
    random = np.random.default_rng(0)
    group = random.integers(8, size=DISTINCT_ROWS + HELD_OUT_ROWS)
    numbers = random.normal(size=(8, NUMBERS))[group] + random.normal(size=(len(group), NUMBERS))
    columns = {f"x{at}": column for at, column in enumerate(numbers.round(4).T)}
    label = numbers[:, :3].sum(axis=1) > random.normal(size=len(group))
    table = pa.table(columns | {"group": np.array([*"abcdefgh"])[group], "y": label.astype(int)})
    header, _, body = shapes.body(table[:DISTINCT_ROWS], shapes.CSV).partition(b"\n")
    with path.open("wb") as file:
        file.writelines([header + b"\n", *[body] * (rows // DISTINCT_ROWS)])
        # Writing it back later would slow the first run.
        os.fsync(file)
    return table[DISTINCT_ROWS:]


def _backfilled(service, spec, path, error_of, processes):
    """Seconds for the whole command, the most MiB that one of its processes had, and the error."""
    with model(service, **spec) as route:
        name = name_of(route)
        words = ["backfill", name, path, "--processes", str(processes), "--url", service.url]
        started, peak = time.perf_counter(), 0
        command = psutil.Popen([sys.executable, "-m", "rillet", *words], stdout=subprocess.DEVNULL)
        while command.poll() is None:
            with suppress(psutil.Error):
                family = [command, *command.children(recursive=True)]
                peak = max(peak, *(process.memory_info().rss for process in family))
                command.wait(0.5)
        if command.wait():
            raise RuntimeError("the backfill failed")
        return time.perf_counter() - started, peak >> 20, error_of(name)


def _row(plan, service, spec, path, error_of):
    sides = (partial(_backfilled, service, spec, path, error_of, count) for count in (1, 2))
    (one_s, _, _), (two_s, peak, error) = alternating(plan, *sides)
    with model(service, **spec) as route:
        command_s("send", name_of(route), path, "--url", service.url)
        share = error / error_of(name_of(route))
    return (
        f"{one_s:.1f} s",
        f"{two_s:.1f} s",
        f"{one_s / two_s:.2f}x",
        f"{peak} MiB",
        f"{share:.6f}",
    )


def run(plan, rows=ROWS):
    with tempfile.TemporaryDirectory() as folder, scratch_service() as service:
        path = Path(folder) / "history.csv"
        held_out = write_history(path, rows)

        def error_of(measure, name):
            with Client(service.url) as client:
                return measure(client.predict(name, held_out), held_out)

        for name, (spec, measure) in MODELS.items():
            if plan.only in name:
                yield name, *_row(plan, service, spec, path, partial(error_of, measure))
