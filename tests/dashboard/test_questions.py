"""Each question that a user brings is answered, at desktop and at phone width."""

import json
import random
import re

import pytest
from playwright.sync_api import expect

from rillet.demo.back_office import Servers
from tests.dashboard.browsing import box, open_model, panel, points, poll_now, traces, try_out

LINEAR = {"algorithm": "linear"}


def payments(count, rate=0.3):
    draw = random.Random(0)
    frauds = [draw.random() < rate for _ in range(count)]
    return [
        {"amount": draw.gauss(3000 if fraud else 100, 30), "y": "fraud" if fraud else "legit"}
        for fraud in frauds
    ]


def test_which_host_since_when_and_what_was_wrong(screen, service, client):
    servers, now = Servers(client), 1_750_000_000
    servers.create()
    servers.play(now - 280, 160, on_sale=False)
    servers.play(now - 120, 120, on_sale=True)
    open_model(screen, service, servers.name)
    expect(screen.locator("article > header")).to_contain_text(re.compile(r"\d open incident"))
    incident = panel(screen, "Incidents").locator(".open", has_text="databasetoo high")
    expect(incident).to_contain_text(re.compile(r"since .*latency_ms .* expected (1[6-9]|20)"))
    listed = client.incidents(servers.name, state="open", key="database")[:1]
    began = screen.evaluate("at => new Date(at).toLocaleTimeString()", listed[0]["started"])
    expect(incident).to_contain_text(began)

    incident.get_by_role("button", name="database").click()
    expected = panel(screen, "What is expected")
    expect(expected).to_contain_text(re.compile("Next for database.*90% within.*too high"))
    drawn = traces(expected)
    forecast = client.forecast(servers.name, "database", steps=48)
    for name, key in ("Low", "low"), ("Expected", "value"), ("High", "high"):
        assert drawn[name]["y"] == [step[key] for step in forecast]
    assert drawn["Normal"]["y"][0] == listed[0]["expected"]
    expected.get_by_label("Key").fill("cache")
    expect(expected).to_contain_text(re.compile(r"Next for cache: [23]\.\d\d"))
    expected.get_by_label("Key").fill("nowhere")
    expect(expected).to_contain_text("no values of the key")

    client.accept(servers.name, listed[0]["id"])
    poll_now(screen)
    past = panel(screen, "Incidents").locator(".past", has_text=f"incident {listed[0]['id']}")
    expect(past).to_contain_text(re.compile(r"database.*for \d+ (min|s)"))


def test_a_number_is_read_or_refused_and_reasons_name_their_class(screen, service, client):
    client.create("cards", "classifier", **LINEAR)
    client.learn("cards", payments(400))
    open_model(screen, service, "cards")
    for typed in "3,500", "$120", "12,5":
        expect(try_out(screen, {"amount": typed})).to_contain_text(f"“{typed}” is not a plain")
    for typed, label in (" 3500", "fraud"), ("1.2e2", "legit"):
        result = try_out(screen, {"amount": typed})
        expect(result).to_contain_text(re.compile(f"^{label}.*amounttowards {label}"))
    expect(panel(screen, "What it learned")).to_contain_text("a higher number points to fraud")
    screen.get_by_label("Edit as JSON").check()
    expect(try_out(screen, {"Request as JSON": '{"Amount": "3,500"}'})).to_contain_text("not a")
    result = try_out(screen, {"Request as JSON": '{"amount": 3500, "amuont": 1}'})
    expect(result).to_contain_text("The model does not know: amuont")


def test_a_narrow_interval_keeps_its_digits(screen, service, client):
    draw = random.Random(0)
    client.create("pressure", "regressor", **LINEAR)
    client.learn("pressure", [point | {"y": draw.gauss(1013.2, 0.06)} for point in points(900)])
    open_model(screen, service, "pressure")
    answer = client.predict("pressure", {"width": 0.5})
    expect(try_out(screen, {"width": "0.5"})).to_contain_text(
        "{value:,.2f}90% within {low:,.2f} to {high:,.2f}".format(**answer)
    )


def test_a_rare_class_has_its_verdict_threshold_and_calibration(screen, service, client):
    client.create("rare", "classifier", **LINEAR)
    client.learn("rare", payments(8000, rate=0.007))
    open_model(screen, service, "rare")
    expect(screen.locator("article > header")).to_contain_text("beats baseline")
    metrics = client.metrics("rare")
    drawn = traces(panel(screen, "Threshold"))
    assert drawn["Recall"]["y"] == [row["recall"] for row in metrics["thresholds"]]
    assert drawn["Precision"]["y"] == [row["precision"] for row in metrics["thresholds"]]
    expect(panel(screen, "Threshold")).to_contain_text(re.compile(r"0\.\d+% of events.* fraud"))
    observed = traces(panel(screen, "Calibration"))["Observed"]
    table = {(row["predicted"], row["observed"]) for row in metrics["calibration"]}
    assert set() < set(zip(observed["x"], observed["y"], strict=True)) <= table


def test_the_form_and_the_json_follow_each_other(screen, service, client):
    client.create("edited", "regressor", **LINEAR)
    client.learn("edited", [point | {"y": point["width"]} for point in points(50)])
    open_model(screen, service, "edited")
    as_json, text = screen.get_by_label("Edit as JSON"), box(screen, "Request as JSON")
    box(screen, "width").fill("1")
    as_json.check()
    text.fill('{"depth": 2, "tags": ["a"]}')
    as_json.uncheck()
    expect(box(screen, "width")).to_have_value("")
    expect(box(screen, "depth")).to_have_value("2")
    expect(screen.locator(".trial")).to_contain_text("Also sent, from the JSON: tags")
    box(screen, "width").fill("3")
    as_json.check()
    assert json.loads(text.input_value()) == {"depth": 2, "tags": ["a"], "width": "3"}
    text.fill("{")
    as_json.click()
    expect(screen.locator(".result")).to_contain_text("not valid JSON")
    expect(text).to_be_visible()


def test_the_form_has_every_field_and_a_graphs_own(screen, service, client):
    draw = random.Random(0).random
    rows = [{f"f{index:02}": draw() for index in range(20)} for _ in range(300)]
    client.create("wide", "regressor", **LINEAR)
    client.learn("wide", [row | {"y": 9 * row["f19"]} for row in rows])
    open_model(screen, service, "wide")
    expect(box(screen, "f19")).to_be_visible()
    screen.get_by_text("8 more fields").click()
    expect(screen.locator(".inputs input:visible")).to_have_count(20)

    client.create("friends", "graph", k=2, node_field="person")
    client.learn("friends", [{"source": row % 20, "target": row % 7} for row in range(99)])
    open_model(screen, service, "friends")
    expect(try_out(screen, {"person": "2"})).to_contain_text(re.compile("Cluster [01]"))


def test_recommendations_have_titles_and_causes(screen, service, client):
    title = "Cast-iron teapot with an infuser, a trivet and two cups, in a gift box"
    client.create("teas", "recommender")
    client.upsert_items("teas", [{"item": "p1", "title": title}, {"item": "k1", "title": "Kettle"}])
    pairs = ("ann", "k1"), ("ann", "p1"), ("bob", "k1")
    client.learn("teas", [{"user": user, "item": item} for user, item in pairs])
    open_model(screen, service, "teas")
    expect(panel(screen, "What it learned")).to_contain_text(title)
    result = try_out(screen, {"user": "bob"})
    expect(result).to_contain_text(re.compile(f"^{title}.*p1Because of Kettle"))
    assert result.get_by_text(title).evaluate("name => name.scrollWidth <= name.clientWidth")
    expect(try_out(screen, {"user": "zed"})).to_contain_text("knows nothing of the user zed")


def test_segments_say_what_sets_them_apart(screen, service, client):
    plans = [point | {"plan": "team" if point["depth"] > 7 else "free"} for point in points()]
    client.create("plans", "clusterer", k=2, ignore=["width"])
    client.learn("plans", plans)
    open_model(screen, service, "plans")
    learned = panel(screen, "What it learned")
    for plan, arrow in ("team", "↑"), ("free", "↓"):
        segment = learned.locator(".entries > li", has_text=f"plan: {plan} 100.0%")
        expect(segment).to_contain_text(f"depth {arrow}")
    costs = [row["cost"] for row in client.summary("plans")["cost_by_k"]]
    assert traces(panel(screen, "Number of clusters"))["Cost"]["y"] == costs
    expect(panel(screen, "Number of clusters")).to_contain_text("clearest at k = 2")


def test_a_bandit_shows_its_earnings_and_is_tried_without_deciding(screen, service, client):
    client.create("offers", "bandit", default_reward=None, min_probability=0.1)
    routes, best = ["north", "south"] * 20, {"north": "ferry", "south": "truck"}
    for _ in range(8):
        asked = [{"context": {"route": route}, "actions": ["ferry", "truck"]} for route in routes]
        rewards = [
            {"event_id": made["event_id"], "reward": 5 * (made["actions"][0]["id"] == best[route])}
            for route, made in zip(routes, client.decide_many("offers", asked), strict=True)
        ]
        client.label("offers", rewards)
    summary = client.summary("offers")
    open_model(screen, service, "offers")
    expect(screen.locator("article > header")).to_contain_text("beats baseline")
    expect(panel(screen, "What it earned")).to_contain_text(
        re.compile(
            f"This bandit{summary['mean_reward']:.3g}.*at random2.* to .*Always (ferry|truck)"
        )
    )
    shares = panel(screen, "Share of each action").locator(".numeric").all_inner_texts()
    assert [float(share[:-1]) for share in shares] == pytest.approx(
        [100 * action["share"] for action in summary["actions"]], abs=0.051
    )
    for route, action in best.items():
        expect(try_out(screen, {"route": route})).to_contain_text(f"{action}is expected to earn")
    expect(try_out(screen, {"actions": "ferry"})).to_contain_text("ferryis expected")
    assert client.summary("offers") == summary


def test_an_empty_model_has_first_steps_and_one_made_anew_has_new_inputs(screen, service, client):
    client.create("anew", "regressor", target="hours", **LINEAR)
    open_model(screen, service, "anew")
    steps = panel(screen, "First steps")
    expect(steps).to_contain_text(re.compile("column hours.*rillet send anew", re.DOTALL))
    client.learn("anew", [point | {"hours": 1} for point in points(30)])
    poll_now(screen)
    expect(try_out(screen, {"width": "1"})).to_contain_text("90% within")
    expect(steps).to_have_count(0)

    client.delete("anew")
    client.create("anew", "regressor", **LINEAR)
    client.learn("anew", [{"price": row, "y": row} for row in range(90)])
    poll_now(screen)
    expect(screen.locator(".inputs label")).to_have_text(["price"])
    expect(screen.locator(".result")).to_be_hidden()
    screen.get_by_label("Edit as JSON").check()
    expect(box(screen, "Request as JSON")).to_have_value("{}")


def test_the_focus_stays_on_its_model_when_the_list_changes(screen, service, client):
    client.create("focus-b", "regressor", **LINEAR)
    screen.goto(f"{service.url}/#")
    screen.get_by_label("Filter models").fill("focus-")
    poll_now(screen)
    card = screen.get_by_role("link", name=re.compile("^focus-b"))
    card.focus()
    client.create("focus-a", "regressor", **LINEAR)
    poll_now(screen)
    expect(screen.locator(".card .name")).to_have_text(["focus-a", "focus-b"])
    expect(card).to_be_focused()
    client.delete("focus-a")
    poll_now(screen)
    expect(screen.locator(".card")).to_have_count(1)
    expect(card).to_be_focused()
    screen.get_by_label("Filter models").fill("")


@pytest.mark.parametrize(
    ("kind", "awaited"),
    [("regressor", r"events to score: it has \d\d of the 500"), ("anomaly", "events with a true")],
)
def test_a_waiting_challenger_says_what_for(screen, service, client, kind, awaited):
    client.create("contest", kind)
    client.add_challenger("contest", "other", seed=1)
    client.learn("contest", [point | {"y": 1} for point in points(60)])
    open_model(screen, service, "contest")
    expect(panel(screen, "Challengers")).to_contain_text(re.compile(f"Waiting for {awaited}"))


def test_the_api_page_needs_no_other_host(screen, service):
    screen.goto(f"{service.url}/docs")
    expect(screen.locator("#operations-events-learn_events")).to_contain_text("Learn one event")
