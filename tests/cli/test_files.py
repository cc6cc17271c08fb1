import json
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

from rillet.cli.failures import BAD_INPUT, CONFLICT, NOT_FOUND


@pytest.fixture(params=["csv", "jsonl"])
def saved(request, tmp_path):
    def save(name, rows):
        path, frame = tmp_path / f"{name}.{request.param}", pd.DataFrame(rows)
        if request.param == "csv":
            frame.to_csv(path, index=False)
        else:
            frame.to_json(path, orient="records", lines=True)
        return path

    return save


def test_send_ends_with_the_fields_and_the_quality(rillet, model, table):
    lines = [line.split() for line in rillet("send", model, table).stdout.splitlines()]
    assert lines[0][:3] == ["Learned", "200", "rows"]
    assert ["x", "number", "0", "17"] in lines
    assert ["measure", "overall", "baseline", "recent", "recent", "baseline"] in lines


def test_a_repeat_is_announced(rillet, model, table):
    rillet("send", model, table)
    assert "all 200 rows already" in rillet("send", model, "-", input=table.read_bytes()).stderr
    assert rillet.json("send", model, table, "--again")["events"] == 400


def test_a_stop_says_where_and_how_to_go_on(rillet, model, table):
    clean = table.read_text()
    table.write_text(clean.replace("120;1,5;0", "120;1,5;"))
    stopped = rillet("send", model, table, "--rows-per-request", 50, "--json", code=BAD_INPUT)
    assert "error: row 121: " in stopped.stderr
    assert "Learned 100 rows." in stopped.stderr
    assert json.loads(stopped.stdout)["learned"] == 100
    skipping = rillet("send", model, table, env={"RILLET_ON_ERROR": "skip"})
    assert "Learned 99 rows" in skipping.stdout
    assert "skipped row 121" in skipping.stderr
    table.write_text(clean)
    assert "--skip-rows 200" in rillet("send", model, table, code=CONFLICT).stderr


def test_predict_prints_a_line_for_each_row(rillet, model, table):
    rillet("send", model, table)
    printed = rillet("predict", model, table, "--rows-per-request", 64).stdout
    answers = [json.loads(line) for line in printed.splitlines()]
    assert [answer["event_id"] for answer in answers] == [f"{i:03}" for i in range(200)]
    assert (answers[0]["label"], answers[16]["label"]) == (0, 1)
    rows = '{"x": 1e999}\n{"x": 1}'
    printed = rillet("predict", model, "-", "--on-error", "skip", input=rows).stdout
    assert [line == "null" for line in printed.splitlines()] == [True, False]


def test_remembered_rows_get_their_labels(rillet, model, table):
    rillet("predict", model, table, "--remember")
    rillet("forget", "event", model, "007")
    labelled = rillet.json("label", model, table, "--rows-per-request", 64)
    assert labelled == {"rows": 200, "learned": 199, "events": 199, "unknown": ["007"]}


@pytest.mark.parametrize("command", ["send", "predict", "label", "import"])
def test_a_missing_file(rillet, model, tmp_path, command):
    assert "No such file" in rillet(command, model, tmp_path / "none", code=NOT_FOUND).stderr


def test_evaluate_compares_specs_and_leaves_nothing(rillet, table):
    specs = "classifier", '{"kind": "classifier", "ignore": ["x"]}'
    shared = "--set", "algorithm=linear"
    seeing, blind = rillet.json("evaluate", "-", *specs, *shared, input=table.read_bytes())
    assert seeing["events"] == blind["events"] == 200
    assert seeing["metrics"]["overall"]["log_loss"] < blind["metrics"]["overall"]["log_loss"]
    assert "accuracy" in rillet("evaluate", table, "classifier l2=0.1", *shared).stdout
    rillet("evaluate", table, "classifier", "classifier l2=-1", *shared, code=BAD_INPUT)
    rillet("evaluate", table, "classifier target=none", *shared, code=BAD_INPUT)
    assert "evaluate-" not in rillet("list").stdout


def test_evaluate_scores_a_frozen_model_or_holds_labels_back(rillet, saved):
    # The rule turns over at row 1,600, and the ids repeat.
    rows = [{"Event_ID": n % 7, "x": n % 2, "y": n % 2 ^ (n >= 1600)} for n in range(2000)]
    whole, first, last = (
        saved("whole", rows),
        saved("first", rows[:1600]),
        saved("last", rows[1600:]),
    )

    def overall(path, *options):
        [result] = rillet.json("evaluate", path, "classifier algorithm=linear", *options)
        return result["metrics"]["overall"]

    held_out = overall(whole, "--holdout", 0.2)
    assert (held_out["events"], held_out["accuracy"]) == (400, 0)
    assert overall(first, "--test", last) == held_out
    prompt, late = overall(whole), overall(whole, "--label-delay", 160)
    assert prompt["events"] == late["events"] == 2000
    assert 2 * 150 <= (prompt["accuracy"] - late["accuracy"]) * 2000 <= 2 * 180
    assert "no labels" in rillet("evaluate", whole, "pca", "--holdout", 0.2, code=BAD_INPUT).stderr
    rillet("evaluate", whole, "classifier", "--holdout", 20, code=2)


def test_metrics_can_start_again(rillet, model, table):
    rillet("send", model, table)
    assert rillet.json("metrics", model, "--reset")["overall"]["events"] == 200
    shown = rillet.json("show", model)
    assert (shown["events"], shown["metrics"]["overall"]["events"]) == (200, 0)


def started(*words):
    command = [sys.executable, "-m", "rillet", *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture
def long_table(tmp_path):
    path = tmp_path / "long.csv"
    path.write_text("x,y\n" + "1,0\n2,1\n" * 10_000)
    return path


def test_an_interrupted_send_counts_exactly_and_resumes(rillet, api, model, long_table):
    with started("send", model, long_table, "--rows-per-request", 2) as process:
        while process.poll() is None and not api.get(f"/v1/models/{model}").json()["events"]:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        _, errors = process.communicate()
    learned = rillet.json("show", model)["events"]
    assert process.returncode == 130
    assert errors.splitlines()[:2] == ["error: interrupted", f"Learned {learned:,} rows."]
    resumed = rillet.json("send", model, long_table)
    assert (resumed["earlier"], resumed["events"]) == (learned, 20_000)


def test_a_closed_pipe_ends_predict_quietly(model, long_table):
    with started("predict", model, long_table) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == "warning: the model has never learned 'x'\n"
        assert process.wait() == 141


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("users.txt", "007\r\n\r\nbob\r\n"),
        ("users.csv", "\ufeffUser\n007\nbob"),
        ("users.csv", "# Exported today\nemail;User\na@example.com;007\nb@example.com;bob\n"),
        ("users.jsonl", '{"user": "007"}\n{"user": "bob"}\n'),
    ],
)
def test_a_mailing_has_a_line_for_each_user(rillet, name, tmp_path, file, text):
    rillet("create", name, "recommender")
    rillet("send", name, "-", input="user,item\n007,mug\nbob,pot\n")
    (tmp_path / file).write_text(text)
    lines = rillet("recommend", name, "--users", tmp_path / file).stdout.splitlines()
    lists = [(one["user"], [e["item"] for e in one["items"]]) for one in map(json.loads, lines)]
    assert lists == [("007", ["pot"]), ("bob", ["mug"])]
    (tmp_path / "other.csv").write_text("email,name\na@example.com,Ann\n")
    failed = rillet("recommend", name, "--users", tmp_path / "other.csv", code=BAD_INPUT)
    assert "'user' is missing" in failed.stderr


def test_evaluate_scores_a_recommender_on_the_next_visit(rillet, saved):
    def visit(hour, user, steps, kind="view"):
        """Each user keeps to one of 20 aisles of 12 items."""
        items = (f"0{user % 20}-{(user // 20 + step) % 12}" for step in steps)
        return [{"User": user, "item": i, "type": kind, "timestamp": 3600 * hour} for i in items]

    first = [event for user in range(240) for event in visit(1 + user, user, range(5))]
    last = [event for user in range(60) for event in visit(300, user, (5, 6))]
    last += [event for user in range(60) for event in visit(300, user, (7, 8, 9), "impression")]
    whole = saved("whole", first + last)
    [result] = rillet.json("evaluate", whole, "recommender", "--holdout", 0.2)
    metrics = result["metrics"]
    assert metrics["overall"] == pytest.approx({"events": 300, "precision_at_10": 0.2, "lists": 60})
    assert metrics["baseline"]["precision_at_10"] < 0.05
    apart = "evaluate", saved("first", first), "recommender"
    assert rillet.json(*apart, "--test", saved("last", last))[0]["metrics"] == metrics
    assert "precision_at_10" in rillet("evaluate", whole, "recommender", "--holdout", 0.2).stdout
    assert "no next visit" in rillet(*apart, "--holdout", 0.2, code=BAD_INPUT).stderr
    assert "no labels" in rillet(*apart, "--label-delay", 5, code=BAD_INPUT).stderr
