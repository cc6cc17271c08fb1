"""The client and `rillet send` beside bare HTTP, one request at a time, on 4 million rows."""

import tempfile
import time
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from loadtest.service import scratch_service
from loadtest.speed import shapes
from loadtest.speed.harness import alternating, command_s, model, name_of
from rillet import Client

COLUMNS = "way in", "rows a second", "bare HTTP", "share"
TABLE_ROWS, REPEATS = 100_000, 40


def run(plan):
    table = shapes.as_table(shapes.labelled(shapes.features("narrow", TABLE_ROWS)))
    with tempfile.TemporaryDirectory() as folder, scratch_service() as service:
        whole = pa.concat_tables([table] * REPEATS)
        csv, parquet = Path(folder, "rows.csv"), Path(folder, "rows.parquet")
        csv.write_bytes(shapes.body(whole, shapes.CSV))
        pyarrow.parquet.write_table(whole, parquet, TABLE_ROWS)

        def rate(send, *arguments):
            with model(service, kind="classifier", algorithm="linear") as path:
                started = time.perf_counter()
                send(path, *arguments)
                return len(whole) / (time.perf_counter() - started)

        def bare(path, content_type, content):
            with service.api(headers={"Content-Type": content_type}) as api:
                for _ in range(REPEATS):
                    api.post(f"{path}/events", content=content).raise_for_status()

        def by_client(path, rows):
            with Client(service.url) as client:
                for _ in range(REPEATS):
                    client.learn(name_of(path), rows)

        def by_command(path, file):
            command_s("send", name_of(path), file, "--url", service.url)

        ways = {
            "client, Arrow table": (by_client, table, shapes.ARROW),
            "send, Parquet, with its start": (by_command, parquet, shapes.ARROW),
            "send, CSV, with its start": (by_command, csv, shapes.CSV),
        }
        for name, (send, rows, kind) in ways.items():
            if plan.only in name:
                sides = (
                    partial(rate, send, rows),
                    partial(rate, bare, kind, shapes.body(table, kind)),
                )
                ours, raw = alternating(plan, *sides)
                yield name, round(ours), round(raw), f"{ours / raw:.0%}"
