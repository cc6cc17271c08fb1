import re

from playwright.sync_api import expect

from loadtest.service import Service
from rillet import Client
from rillet.store.keys import model_keys
from tests.dashboard.browsing import PHONE, open_model, panel, points, poll_now, try_out

MARKUP = "<img src=x onerror=alert(1)>&amp;/#?"


def test_files_carry_a_content_policy_and_are_revalidated(api):
    for path in "/", "/favicon.ico", "/docs", "/static/main.js", "/static/plotly.min.js":
        reply = api.get(path)
        assert reply.status_code == 200
        assert "script-src 'self';" in reply.headers["Content-Security-Policy"]
        assert api.get(path, headers={"If-None-Match": reply.headers["ETag"]}).status_code == 304
    for name in "nothing.js", "..%2Froutes.py", "%2e%2e", "%00", "x" * 5000:
        assert api.get(f"/static/{name}").status_code == 404


def test_every_kind_shows_what_it_learned_and_answers(page, service, client):
    values = {"width": "0.5", "depth": "12"}
    labelled = [point | {"y": point["depth"] > 7} for point in points()]
    amounts = [point | {"y": 3 * point["depth"]} for point in points()]
    views = [{"user": f"u{row % 30}", "item": f"i{row % 17}"} for row in range(200)]
    edges = [
        {"source": f"n{row % 20}", "target": f"n{(row % 7) * 2 + row % 2}"} for row in range(99)
    ]
    steps = [{"kind": "pca", "k": 1}, {"kind": "classifier"}]
    cases = [
        ({"kind": "classifier"}, labelled, "depth ↑", values, "trueProbabilities"),
        ({"kind": "regressor"}, amounts, "depth ↑", values, "90% within"),
        ({"kind": "clusterer", "k": 2}, points(), "Centres", values, "Cluster [01]Distance"),
        ({"kind": "anomaly"}, points(), "Threshold", {"depth": "900"}, "Anomalyscore.*depth"),
        ({"kind": "recommender"}, views, "Trending items", {"user": "u1"}, r"i\d.*personalized"),
        ({"kind": "pca"}, points(), "Component 0", values, "Components.*Error"),
        ({"kind": "nmf", "k": 2}, points(), "Component 1", values, "Cluster [01]Components"),
        ({"kind": "graph", "k": 2}, edges, "Communities", {"node": "n2"}, "Cluster [01]"),
        ({"kind": "pipeline", "steps": steps}, labelled, "Step 2", values, "trueProbabilities"),
    ]
    for spec, events, learned, typed, answer in cases:
        name = f"shown-{spec['kind']}"
        client.create(name, spec)
        open_model(page, service, name)
        expect(panel(page, "What it learned")).to_contain_text("no events")
        client.learn(name, events)
        poll_now(page)
        expect(panel(page, "What it learned")).to_contain_text(learned)
        expect(page.locator(".curve .scatterlayer .trace")).to_have_count(2)
        expect(try_out(page, typed)).to_contain_text(re.compile(answer))
        assert not re.search(r"undefined|NaN|\[object", page.locator("main").inner_text())
        assert client.model(name)["events"] == len(events)


def test_polling_brings_rate_drift_and_versions_and_keeps_what_is_typed(page, service, client):
    client.create("moving", "regressor")
    client.add_challenger("moving", "frozen", algorithm="linear", learning_rate=1e-9)
    client.learn("moving", [point | {"y": point["width"]} for point in points(2000)])
    page.goto(service.url)
    card = page.get_by_role("link", name=re.compile("^moving"))
    expect(card).to_contain_text("beats baseline")
    card.press("Enter")
    page.get_by_text("Spec", exact=True).click()
    typed = page.get_by_label("width", exact=True)
    typed.press_sequentially("0.2")

    client.snapshot("moving", "calm")
    shifted = [point | {"y": 50 * point["width"], "new": 1} for point in points(1000)]
    client.learn("moving", shifted)
    expect(page.locator(".figures")).to_contain_text(re.compile(r"3,000.*Rate[\d.]+K?/s"))
    expect(page.locator(".drifts")).to_contain_text("The loss rose")
    expect(page.locator(".curve .shapelayer path")).to_have_count(
        client.metrics("moving")["drift_count"]
    )
    verdict = client.challenger("moving", "frozen")["verdict"]
    expect(panel(page, "Challengers")).to_contain_text(f"frozen{verdict}")
    expect(panel(page, "Snapshots")).to_contain_text(re.compile("calm.*2,000 events"))
    expect(page.get_by_label("new", exact=True)).to_be_visible()
    expect(page.locator("details pre")).to_be_visible()
    expect(typed).to_be_focused()
    expect(typed).to_have_value("0.2")

    page.get_by_label("Edit as JSON").check()
    expect(page.get_by_label("Request as JSON")).to_have_value(re.compile('"width": "0.2"'))
    expect(try_out(page, {"Request as JSON": "{"})).to_contain_text("JSON")


def test_markup_stays_text_and_fits_a_phone(page, service, client):
    page.set_viewport_size(PHONE)
    field = MARKUP + "w" * 80
    spikes = [{field: 1e6, "event_id": MARKUP}]
    models = {
        "classifier": [{field: row % 2, "y": MARKUP * (1 + row % 2)} for row in range(50)],
        "anomaly": [{field: point["width"]} for point in points()] + spikes,
        "recommender": [{"user": "u", "item": field}],
    }
    for kind, events in models.items():
        name = kind + field
        client.create(name, kind)
        client.add_challenger(name, field, seed=1)
        client.learn(name, events)
        client.snapshot(name, field)
        open_model(page, service, name)
        feed = ["Flagged events"] if kind == "anomaly" else []
        for title in "What it learned", "Challengers", "Snapshots", *feed:
            expect(panel(page, title)).to_contain_text(MARKUP)
        expect(try_out(page, {} if kind == "recommender" else {field: "900"})).to_contain_text(
            MARKUP
        )
        expect(page.locator("main img")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.get_by_role("link", name="All models").click()
    page.get_by_label("Filter models").fill("<IMG")
    expect(page.locator(".card")).to_have_count(len(models))
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_locked_then_empty_then_damaged_then_down(page, tmp_path):
    keys = {"RILLET_ADMIN_KEYS": "for-admins", "RILLET_READ_KEYS": "for-readers"}
    with Service(tmp_path, env=keys) as service, Client(service.url, "for-admins") as client:
        page.goto(service.url)
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("not one of this service's keys")).to_be_visible()
        page.get_by_label("API key").fill("for-readers")
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"rillet demo --url {service.url}")).to_be_visible()

        client.create("it's new", "regressor", target="hours")
        poll_now(page)
        expect(page.locator(".card")).to_have_count(1)
        expect(page.locator(".first-steps")).to_contain_text(
            re.compile(r"column hours:.*rillet send -- 'it'\\''s new' events.csv", re.DOTALL)
        )
        client.delete("it's new")

        open_model(page, service, "broken")
        expect(page.locator("article")).to_contain_text("There is no model of this name")
        client.create("broken", "regressor")
        service.redis().hset(model_keys("broken").meta, "damaged", "its checkpoint is torn")
        page.reload()
        expect(page.locator(".card")).to_contain_text("damaged")
        expect(page.locator("article")).to_contain_text("its checkpoint is torn")
    poll_now(page)
    expect(page.get_by_role("status")).to_have_text("Offline")
    with service:
        expect(page.get_by_role("status")).to_have_text("Live")
        page.get_by_role("button", name="Forget key").click()
        expect(page.get_by_label("API key")).to_be_visible()
