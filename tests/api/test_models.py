from urllib.parse import quote

import pytest

from tests.support import clicks, ok


def test_create_is_repeatable_and_never_overwrites(api, create):
    model = create(target="Clicked")
    ok(api.post(f"{model}/events", json={"a": 1, "clicked": 1}))
    shown = ok(api.put(model, json={"kind": "classifier", "target": "clicked"}))
    assert ok(api.put(model, json=shown["spec"]))["events"] == 1
    assert api.put(model, json={"kind": "regressor"}).status_code == 409
    assert ok(api.get(model)).keys() == {"name", "spec", "events", "metrics", "memory_bytes"}
    assert ok(api.get(model))["events"] == 1


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({}, "kind must be one of"),
        ({"kind": "oracle"}, "'oracle'"),
        ({"kind": ["classifier"]}, "kind must be one of"),
        ({"kind": "classifier", "algorithm": "magic"}, "auto, linear, river"),
        ({"kind": "classifier", "lerning_rate": 1}, "unknown key 'lerning_rate'"),
        ({"kind": "clusterer", "k": -1}, "received -1"),
        ({"kind": "clusterer", "k": 10**9}, "k should be less than"),
        ({"kind": "classifier", "ignore": ["y"]}, "cannot be both"),
    ],
)
def test_a_bad_spec_is_refused_with_its_cause(api, spec, cause):
    reply = api.put("/v1/models/refused", json=spec)
    assert reply.headers["content-type"] == "application/problem+json"
    assert cause in ok(reply, 422)["detail"]
    assert api.get("/v1/models/refused").status_code == 404


@pytest.mark.parametrize("name", ["<b>x</b>", "a/events", "}{ *", "модель", "50%25"])
def test_any_printable_name_is_only_a_name(api, name):
    model = f"/v1/models/{quote(name, safe='')}"
    assert ok(api.put(model, content='{"kind": "regressor"}'), 201)["name"] == name
    assert ok(api.post(f"{model}/events", json={"x": 1, "y": 2}))["events"] == 1
    assert name in [card["name"] for card in ok(api.get("/v1/models"))["models"]]
    ok(api.delete(model), 204)
    assert api.delete(model).status_code == 404


@pytest.mark.parametrize("name", ["x" * 129, "a%0Ab", "%20"])
def test_unusable_names_are_refused(api, name):
    assert "name" in ok(api.put(f"/v1/models/{name}", json={"kind": "regressor"}), 422)["detail"]


def test_the_list_is_current_on_another_server(api, second_api, create):
    model = create()
    ok(api.post(f"{model}/events", json=clicks(7)))
    listed = {card["name"]: card for card in ok(second_api.get("/v1/models"))["models"]}
    assert listed[model.rpartition("/")[2]]["events"] == 7


def test_patch_changes_operating_settings_only(api, second_api, create):
    model = create()
    ok(api.post(f"{model}/events", json=clicks(300)))
    question = {"price": 50, "page": "b"}
    before = ok(api.post(f"{model}/predict", json=question))
    changed = ok(api.patch(model, json={"label_wait_s": 5, "target": "y"}))
    assert (changed["spec"]["label_wait_s"], changed["events"]) == (5, 300)
    assert ok(second_api.post(f"{model}/predict", json=question)) == before
    for refused in {"target": "z"}, {"kind": "regressor"}, {"label_wait_s": -1}, {"nope": 1}:
        assert api.patch(model, json=refused).status_code == 422
    for spec in {"kind": "classifier"}, {"kind": "classifier", "label_wait_s": 5}:
        ok(second_api.put(model, json=spec))


def test_a_model_made_anew_elsewhere_is_noticed(api, second_api, create):
    model = create("regressor")
    ok(second_api.post(f"{model}/events", json={"x": 1, "y": 2}))
    ok(api.delete(model), 204)
    ok(api.put(model, json={"kind": "classifier", "target": "z"}), 201)
    assert ok(second_api.post(f"{model}/events", json={"x": 1, "z": "a"}))["events"] == 1
    ok(api.delete(model), 204)
    assert second_api.post(f"{model}/predict", json={"x": 1}).status_code == 404


def test_summary_says_how_fields_were_read(api, create):
    model = create()
    events = [
        {"n": "2", "city": "Oslo", "at": "2026-03-01T10:00:00", "note": "so far so good", "y": 1},
        {"n": 3, "city": " oslo", "y": 0},
        {"city": "Lima", "y": 0},
    ]
    ok(api.post(f"{model}/events", json=events))
    fields = {field["name"]: field for field in ok(api.get(f"{model}/summary"))["fields"]}
    read = {name: (field["type"], field["missing"]) for name, field in fields.items()}
    assert read == {
        "n": ("number", 1),
        "city": ("category", 0),
        "at": ("time", 2),
        "note": ("text", 2),
    }
    assert fields["city"]["distinct"] == 2


def test_unknown_routes_and_methods_give_problem_documents(api):
    assert ok(api.get("/v2/models"), 404)["status"] == 404
    assert ok(api.post("/v1/models"), 405)["title"] == "Method Not Allowed"


def test_openapi_lists_hot_routes_and_specs(api):
    document = ok(api.get("/openapi.json"))
    events = document["paths"]["/v1/models/{name}/events"]["post"]
    assert "example" in events["requestBody"]["content"]["application/json"]
    titles = [choice["title"] for choice in document["components"]["schemas"]["Spec"]["anyOf"]]
    assert "anomaly: series" in titles
    assert "swagger" in api.get("/docs").text
