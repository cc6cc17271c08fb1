"""`rillet backfill` with a real service and real Dask processes."""

import gzip
import json
import os
import signal
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from rillet import Client
from rillet.backfill import run
from rillet.cli import app
from rillet.errors import Conflict, Invalid

ROWS = 80_000
GAUSSIAN = {"kind": "anomaly", "algorithm": "gaussian"}


@pytest.fixture
def client(service):
    with Client(service.url) as client:
        yield client


@pytest.fixture
def model(create):
    return lambda **spec: create(**spec).rpartition("/")[2]


@pytest.fixture
def rillet(service):
    def rillet(*words, code=0):
        result = CliRunner().invoke(
            app, [*map(str, words), "--url", service.url], catch_exceptions=False
        )
        assert result.exit_code == code, result.output
        return result

    return rillet


@pytest.fixture
def backfill(rillet, cluster):
    address = cluster.scheduler_address
    return lambda *words, code=0: rillet("backfill", *words, "--scheduler", address, code=code)


def lines(seed, count=ROWS):
    values = np.random.default_rng(seed).normal(50, 5, (count, 2)).round(6)
    return [f"{a},{b},{int(a > b)}\n" for a, b in values.tolist()]


@pytest.fixture
def history(tmp_path):
    path = tmp_path / "history.csv"
    path.write_text("a,b,y\n" + "".join(lines(0)))
    return path


def while_running(monkeypatch, action):
    """Does something once, when half of the work is done and pieces run side by side."""
    advance, actions = run.Backfill._advance, [action]

    def advance_and_act(backfill, source, rows, share):
        advance(backfill, source, rows, share)
        if actions and share > 0.5:
            actions.pop()()

    monkeypatch.setattr(run.Backfill, "_advance", advance_and_act)


def test_history_joins_the_live_events_once(
    backfill, rillet, client, model, history, second_api, monkeypatch
):
    name, reference = model(**GAUSSIAN), model(**GAUSSIAN)
    zipped = history.with_name("more.csv.gz")
    zipped.write_bytes(gzip.compress(("b,a,y\n" + "".join(lines(1, 500))).encode()))
    live = [{"z": row % 7, "b": 40 + row % 5} for row in range(100)]
    while_running(monkeypatch, lambda: client.learn(name, live))
    report = json.loads(backfill(name, history, zipped, history, "--json").stdout)
    assert [(file["merged"], file["rows"]) for file in report["files"]] == [
        (True, ROWS),
        (True, 500),
    ]

    client.learn(reference, live)
    rillet("send", reference, history)
    rillet("send", reference, zipped)
    summary = second_api.get(f"/v1/models/{name}/summary").json()
    assert summary == client.summary(name)
    for field, normal in client.summary(reference)["normal"].items():
        assert summary["normal"][field] == pytest.approx(normal, rel=1e-9)

    for each in name, reference:
        assert "Learned 0 rows" in backfill(each, zipped, history).stdout
    assert f"all {ROWS:,} rows already" in rillet("send", name, history).stderr
    with history.open("a") as file:
        file.writelines(lines(2, 10))
    assert "Learned 10 rows" in backfill(name, history).stdout
    assert "Learned 0 rows" in backfill(name, history).stdout
    assert "Learned 500 rows" in backfill(name, zipped, "--again").stdout
    assert client.model(name)["events"] == 100 + ROWS + 500 + 10 + 500


def test_send_goes_on_after_a_merged_file(backfill, rillet, client, model, history):
    name, rows = model(**GAUSSIAN), lines(0, 120)
    history.write_text("a,b,y\n" + "".join(rows[:100]))
    backfill(name, history)
    zipped = history.with_name("history.csv.gz")
    zipped.write_bytes(gzip.compress(history.read_bytes()))
    assert "a backfill merged them" in rillet("send", name, zipped, code=5).stderr
    history.write_text("a,b,y\n" + "".join(rows[:110]))
    assert "Learned 10 rows" in rillet("send", name, history).stdout
    assert "Learned 0 rows" in backfill(name, history).stdout
    rows[105] = "1,2,0\n"
    history.write_text("a,b,y\n" + "".join(rows))
    rillet("send", name, history, code=5)
    backfill(name, history, code=5)
    assert client.model(name)["events"] == 110


def test_a_killed_worker_costs_no_row(backfill, client, model, history, cluster, monkeypatch):
    name = model(kind="classifier", algorithm="linear")
    while_running(monkeypatch, lambda: os.kill(cluster.workers[0].pid, signal.SIGKILL))
    backfill(name, history)
    assert client.model(name)["events"] == ROWS
    assert {field["missing"] for field in client.summary(name)["fields"]} == {0}
    assert [client.predict(name, {"a": a, "b": 50})["label"] for a in (48, 52)] == [0, 1]


def test_a_result_is_merged_only_once(backfill, client, model, history, monkeypatch):
    name, bodies = model(**GAUSSIAN), []
    learn_files = run.learn_files
    monkeypatch.setattr(run, "learn_files", lambda *a: bodies.append(learn_files(*a)) or bodies[0])
    backfill(name, history)
    [(body, _)] = bodies
    with pytest.raises(Conflict, match="already"):
        client.merge_history(name, body)
    with pytest.raises(Conflict, match="spec"):
        client.merge_history(model(kind="anomaly", algorithm="multivariate"), body)
    for bad in body[:-1], client.export_model(name):
        with pytest.raises(Invalid, match=r"cut short|the result of a backfill"):
            client.merge_history(name, bad)
    assert client.model(name)["events"] == ROWS


def test_a_bad_row_is_named_and_can_be_skipped(backfill, client, model, history):
    name, rows = model(kind="classifier", algorithm="linear"), lines(0)
    rows[30_000] = "1.5,2.5,\n"
    history.write_text("a,b,y\n" + "".join(rows))
    refusal = backfill(name, history, code=3).stderr
    assert "row 30001" in refusal
    assert history.name in refusal
    assert client.model(name)["events"] == 0
    assert "skipped row 30001" in backfill(name, history, "--on-error", "skip").stderr
    assert client.model(name)["events"] == ROWS - 1


@pytest.mark.parametrize("cause", ["half_life", "dedupe_s", "challengers"])
def test_other_models_get_the_rows_in_order(backfill, rillet, client, model, history, cause):
    spec = GAUSSIAN | ({} if cause == "challengers" else {cause: 1000})
    name, reference = model(**spec), model(**spec)
    if cause == "challengers":
        client.add_challenger(name, "other", GAUSSIAN)
    notice = backfill(name, history).stderr
    assert cause in notice
    assert "sent in order" in notice
    rillet("send", reference, history)
    assert client.summary(name) == client.summary(reference)
    assert "already" in rillet("send", name, history).stderr


def test_pca_that_turns_out_wide_is_sent(backfill, client, model, tmp_path):
    name, path = model(kind="pca", k=2), tmp_path / "wide.jsonl"
    path.write_text("".join(json.dumps({"v": [row + 0.5] * 600}) + "\n" for row in range(3)))
    assert "sketch" in backfill(name, path).stderr
    assert client.model(name)["events"] == 3


def test_it_starts_processes_of_its_own(rillet, client, model, history):
    name = model(kind="clusterer", k=2)
    rillet("backfill", name, history, "--processes", 1)
    assert sum(cluster["size"] for cluster in client.summary(name)["clusters"]) == ROWS


def test_it_asks_for_the_extra(rillet, history, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "rillet[backfill]" in rillet("backfill", "any", history, code=1).stderr


def test_it_refuses_an_address_that_is_none(rillet, history):
    refusal = rillet("backfill", "any", history, "--scheduler", "nonsense://x", code=3)
    assert "unknown address scheme" in refusal.stderr
