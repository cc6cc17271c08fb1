import json

import pytest
from typer.main import get_command

from loadtest.service import free_port
from rillet.cli import app
from rillet.cli.failures import BAD_INPUT, CONFLICT, NOT_FOUND, UNAVAILABLE
from rillet.cli.options import KINDS, parse_settings
from rillet.learners import registry


def lines_of(events):
    return "\n".join(map(json.dumps, events))


def test_a_model_from_creation_to_deletion(rillet, model, table):
    rillet("send", model, table)
    assert "another spec" in rillet("create", model, "regressor", code=CONFLICT).stderr
    assert rillet.json("set", model, "threshold=0.7")["spec"]["threshold"] == 0.7
    assert "fixed at creation" in rillet("set", model, "seed=1", code=BAD_INPUT).stderr
    [row] = (line.split() for line in rillet("list").stdout.splitlines() if model in line)
    assert row[:5] == [model, "classifier", "linear", "200", "accuracy"]
    assert "threshold" in rillet("show", model).stdout
    assert "log_loss" in rillet("metrics", model).stdout
    assert "importance" in rillet("summary", model).stdout
    assert "ready" in rillet("status").stdout
    rillet("delete", model)
    rillet("show", model, code=NOT_FOUND)


@pytest.mark.parametrize(
    ("assignment", "expected"),
    [
        ("k=3", {"k": 3}),
        ("scale=false", {"scale": False}),
        ("positive_label=a=b", {"positive_label": "a=b"}),
        ("target=2024", {"target": "2024"}),
        ("time_field=null", {"time_field": None}),
        ("ignore=id", {"ignore": ["id"]}),
        ('ignore=["a,b"]', {"ignore": ["a,b"]}),
        ("key_field=host,port", {"key_field": ["host", "port"]}),
        ("features.address.zip=category", {"features": {"address.zip": "category"}}),
    ],
)
def test_settings(assignment, expected):
    assert parse_settings([assignment], {}) == expected


@pytest.mark.parametrize("assignment", ["k", "=3", "ignore=[a", "kind.x=1", "l2=Infinity"])
def test_a_bad_setting(rillet, name, assignment):
    failed = rillet("create", name, "classifier", "--set", assignment, code=BAD_INPUT)
    assert failed.stderr.startswith("error: ")


def test_challengers_and_snapshots(rillet, model, table):
    rillet("snapshots", "save", model, "empty")
    rillet("challengers", "add", model, "slow", "--set", "algorithm=linear", "--set", "decay=0.5")
    rillet("send", model, table)
    assert "slow" in rillet("challengers", "list", model).stdout
    assert "verdict" in rillet("challengers", "show", model, "slow").stdout
    assert rillet.json("challengers", "promote", model, "slow")["spec"]["decay"] == 0.5
    rillet("challengers", "delete", model, "slow")
    assert "empty" in rillet("snapshots", "list", model).stdout
    assert rillet.json("snapshots", "restore", model, "empty")["events"] == 0
    assert rillet.json("send", model, table)["learned"] == 200
    rillet("snapshots", "delete", model, "empty")
    assert rillet.json("snapshots", "list", model) == []


def test_an_import_replaces_a_model_only_if_asked(rillet, model, table, tmp_path):
    rillet("export", model, tmp_path / "backup")
    rillet("send", model, table)
    piped = rillet("export", model, "-").stdout_bytes
    assert "--replace" in rillet("import", model, tmp_path / "backup", code=CONFLICT).stderr
    assert rillet.json("import", model, tmp_path / "backup", "--replace")["events"] == 0
    rillet("delete", model)
    assert rillet.json("import", model, "-", input=piped)["events"] == 200


def test_a_recommender(rillet, name):
    rillet("create", name, "recommender")
    clicks = "".join(f"u{u},0{i}\n" for u in range(9) for i in range(u, u + 3))
    rillet("send", name, "-", input=f"user,item\n{clicks}")
    assert "1 item" in rillet("items", name, "-", input="item,categories\n05,toys|new").stdout
    [toy] = rillet.json("recommend", name, "u0", "--category", "toys")["items"]
    assert toy["item"] == "05"
    assert "strategy" in rillet("recommend", name, "--recent", "03").stdout
    assert len(rillet.json("similar", name, "03", "-n", 2)["items"]) == 2
    rillet("merge", name, "account", "u0")
    assert not rillet.json("recommend", name, "account", "--candidate", "00")["items"]
    rillet("forget", "user", name, "account")
    assert rillet.json("recommend", name, "account", "--candidate", "00")["items"]


def test_a_recommenders_rules_catalogue_and_users(rillet, name):
    rillet("create", name, "recommender")
    rillet("send", name, "-", input="user,item\nann,mug\nbob,mug\nbob,pot\nbob,jar\n")
    rillet("items", name, "-", input="item;title;price;sku\npot;Pot;30;12\njar;Jam jar;4,5;007\n")
    rules = "--where", '{"price": {"max": 5}}', "--fields", "title"
    [jar] = rillet.json("recommend", name, "ann", *rules)["items"]
    held = rillet.json("catalogue", name, "jar")
    assert (jar["title"], held["price"], held["sku"]) == ("Jam jar", 4.5, "007")
    assert "'colour'" in rillet("similar", name, "mug", "--where", '{"colour": "red"}').stderr
    assert [entry["item"] for entry in rillet.json("user", name, "ann")["history"]] == ["mug"]
    rillet("forget", "item", name, "jar")
    assert json.loads(rillet("catalogue", name).stdout)["item"] == "pot"
    assert [entry["item"] for entry in rillet.json("recommend", name, "ann")["items"]] == ["pot"]


def test_markup_and_escapes_show_as_text(rillet, name, api):
    nasty, shown = "[red]\x1b[2j\x9b:smile:[/x]", "[red]\\x1b[2j\\x9b:smile:[/x]"
    rillet("create", name, "anomaly algorithm=gaussian key_field=host")
    events = [{"host": nasty, nasty: x} for x in [*range(7)] * 100 + [1e6]]
    results = [
        rillet("send", name, "-", input=lines_of(events)),
        rillet("summary", name),
        rillet("anomalies", name),
        rillet("anomalies", name, "--follow", "--after", 0, "-n", 1),
        rillet("forget", "key", name, nasty),
    ]
    assert all(shown in result.stdout for result in results)
    results.append(rillet("summary", name, "--json"))
    results.append(rillet("send", name, "-", input=lines_of([{nasty: 1}]), code=BAD_INPUT))
    assert not any({"\x1b", "\x9b"} & set(result.output) for result in results)
    assert json.loads(results[-2].stdout)["fields"][0]["name"] == nasty


def test_a_service_that_is_down(rillet):
    url = f"http://127.0.0.1:{free_port()}"
    assert url in rillet("status", "--url", url, code=UNAVAILABLE).stderr


def test_model_names_are_completed(rillet, model):
    words = {"COMP_WORDS": f"rillet show {model[:-2]}", "COMP_CWORD": "2"}
    assert rillet(env={"_RILLET_COMPLETE": "complete_bash"} | words).stdout.split() == [model]


def test_the_help_lists_every_kind():
    assert set(KINDS) == set(registry.KINDS)


def test_every_option_is_an_environment_variable():
    root = get_command(app)
    groups = [root, *(each for each in root.commands.values() if hasattr(each, "commands"))]
    commands = [command for group in groups for command in group.commands.values()]
    options = [p for each in commands for p in each.params if p.param_type_name == "option"]
    # Each limit has a variable of its own.
    assert {option.name for option in options if not option.envvar} == {"limit"}


def test_incidents_keys_and_forecasts(rillet, name):
    rillet("create", name, "anomaly", "--set", "algorithm=series", "--set", "key_field=host")
    levels = [50 + row % 7 / 7 for row in range(200)] + [90] * 5
    events = [{"host": "db", "timestamp": 1.7e9 + 60 * t, "value": v} for t, v in enumerate(levels)]
    rillet("send", name, "-", input=lines_of(events))
    [incident] = rillet.json("incidents", name, "--state", "open", "--key", "db")
    assert (incident["cause"], incident["value"]) == ("high", 90)
    assert "open  db  value  high" in rillet("incidents", name, "-f", "--after", 0, "-n", 1).stdout
    assert rillet.json("keys", name)[0]["has_open_incident"]
    assert rillet.json("anomalies", name, "--key", "nope") == []
    assert "resolved" in rillet("accept", name, incident["id"]).stdout
    steps = rillet.json("forecast", name, "--key", "db", "--steps", 2)
    assert [round(step["value"], -1) for step in steps] == [90, 90]
