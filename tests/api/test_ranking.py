"""Ranking, answers by challengers, and forgetting a value."""

import pytest

from tests.support import clicks, ok


def chance(answer):
    return answer["probabilities"]["true"]


def test_candidates_are_scored_as_the_context_plus_their_own_fields(api, create):
    model = create()
    ok(api.post(f"{model}/events", json=clicks(500)))
    context = {"page": "b", "price": 50}
    candidates = [{"id": 7, "price": 40}, {"id": "x"}, {"id": "y", "page": "c", "colour": "red"}]
    reply = ok(api.post(f"{model}/rank", json={"context": context, "candidates": candidates}))
    rows = ok(api.post(f"{model}/predict", json=[context | c for c in candidates]))["predictions"]
    expected = [{"id": c["id"], "score": chance(r)} for c, r in zip(candidates, rows, strict=True)]
    assert reply == {"items": expected, "unknown_fields": ["colour"]}
    worst = {"candidates": candidates, "context": context, "n": 1, "label": False}
    assert [item["id"] for item in ok(api.post(f"{model}/rank", json=worst))["items"]] == ["y"]
    assert ok(api.post(f"{model}/rank", json={"candidates": []})) == {"items": []}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "candidates"),
        ({"candidates": [{"price": 1}]}, "id"),
        ({"candidates": [{"id": 1}], "n": 0}, "n"),
        ({"candidates": [{"id": 1}], "context": []}, "context"),
        ({"candidates": [{"id": 1}, {"id": 2, "price": "low"}]}, "candidate: "),
        ({"candidates": [{"id": 1}] * 10_001}, "10000"),
    ],
)
def test_a_bad_ranking_names_its_cause(api, create, body, cause):
    model = create(features={"price": "number"})
    assert cause in ok(api.post(f"{model}/rank", json=body), 422)["detail"]


def test_a_copy_of_the_live_model_answers_for_itself(api, create):
    model, question = create(), {"price": 30, "page": "c"}
    ok(api.post(f"{model}/events", json=clicks(500)))
    ok(api.put(f"{model}/challengers/same", json={"from": "live"}), 201)
    ok(api.put(f"{model}/challengers/blind", json={"from": "live", "ignore": ["price"]}), 201)
    ok(api.post(f"{model}/events", json=clicks(500, seed=1)))
    live, same, blind = (
        ok(api.post(f"{model}/predict?challenger={name}", json=question))
        for name in ("", "same", "blind")
    )
    assert live == same
    assert chance(blind) < 0.6 < 0.9 < chance(live)
    body = {"context": question, "candidates": [{"id": 1}]}
    ranked = ok(api.post(f"{model}/rank?challenger=blind", json=body))
    assert ranked["items"][0]["score"] == chance(blind)
    kept = ok(api.post(f"{model}/predict?challenger=blind&remember=true", json=question))
    assert chance(kept) == chance(blind)
    for route in "predict?", "predict?remember=true&":
        assert api.post(f"{model}/{route}challenger=none", json=question).status_code == 404
    refusal = api.put(f"{model}/challengers/odd", json={"from": "live", "algorithm": "linear"})
    assert refusal.status_code == 422


def test_a_copy_of_a_recommender_makes_lists(api, create):
    model = create("recommender")
    ok(api.post(f"{model}/events", json=[{"user": n % 9, "item": n % 14} for n in range(60)]))
    ok(api.put(f"{model}/challengers/same", json={"from": "live"}), 201)
    ok(api.put(f"{model}/challengers/new", json={}), 201)
    live = ok(api.get(f"{model}/recommendations?user=1"))
    assert ok(api.get(f"{model}/recommendations?user=1&challenger=same")) == live
    assert ok(api.post(f"{model}/recommendations?challenger=new", json={"user": 1})) != live


def test_patch_adds_to_the_ignored_fields(api, second_api, create):
    model = create(ignore=["note"])
    ok(second_api.post(f"{model}/events", json=clicks(300)))
    assert ok(api.patch(model, json={"ignore": ["Price"]}))["spec"]["ignore"] == ["note", "price"]
    cheap, dear = ({"page": "a", "price": price} for price in (1, 99))
    first, second = ok(second_api.post(f"{model}/predict", json=[cheap, dear]))["predictions"]
    assert first == second
    assert "the target" in ok(api.patch(model, json={"ignore": ["y"]}), 422)["detail"]


@pytest.mark.parametrize("algorithm", ["auto", "linear"])
def test_a_forgotten_person_is_a_stranger_even_after_a_restore(api, create, algorithm):
    model = create(algorithm=algorithm)
    events = [
        {"user": f"u-{n % 10}", "page": "ab"[n % 7 > 2], "y": n % 10 < 2} for n in range(2000)
    ]
    ok(api.post(f"{model}/events", json=events))
    ok(api.post(f"{model}/predict?remember=true", json=events[:3]))
    ok(api.put(f"{model}/snapshots/before"), 201)
    ok(api.delete(f"{model}/values/User/U-1"), 204)
    assert ok(api.get(model))["metrics"]["labels"]["pending"] == 2
    for _ in range(2):
        asked = [{"user": f"u-{n}", "page": "a"} for n in (0, 1, *range(50, 70))]
        kept, forgotten, *strangers = map(
            chance, ok(api.post(f"{model}/predict", json=asked))["predictions"]
        )
        assert kept > 0.9
        assert forgotten <= max(strangers) + 0.05 < 0.7
        ok(api.post(f"{model}/snapshots/before/restore"))
    assert api.delete(f"{model}/values/nobody/u-1").status_code == 404
