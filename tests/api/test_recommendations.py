import time
from urllib.parse import quote

import numpy as np
import pytest

from tests.support import ok

IDS = [42, "007", 2**63, "a/b", "0b9e7c1e-52d5-4f3b-8d0c-1f6a1f1c9a10", "顧客 7"]


@pytest.fixture
def shop(api, create):
    model = create("recommender")
    events = [{"user": f"u{n // 5}", "item": f"i{(n // 5 * 3 + n % 5) % 30}"} for n in range(500)]
    ok(api.post(f"{model}/events", json=events))
    return model


def listed(api, model, route="recommendations", **params):
    return [one["item"] for one in ok(api.get(f"{model}/{route}", params=params))["items"]]


def test_pages_hold_no_seen_excluded_or_repeated_item(api, second_api, shop):
    ok(api.post(f"{shop}/events", json={"user": "new", "item": "i3"}))
    query = {"user": "new", "n": 14, "exclude": ["i4", "i5"]}
    pages = listed(second_api, shop, **query) + listed(api, shop, offset=14, **query)
    assert sorted(pages) == sorted({f"i{n}" for n in range(30)} - {"i3", "i4", "i5"})
    posted = ok(api.post(f"{shop}/recommendations", json=query))
    assert [one["item"] for one in posted["items"]] == pages[:14]


@pytest.mark.parametrize("given", IDS)
def test_one_identity_in_bodies_queries_and_paths(api, shop, given):
    text = str(given)
    ok(api.post(f"{shop}/events", json=[{"user": given, "item": given}, {"user": 7, "item": "i1"}]))
    assert listed(api, shop, user=text, candidate=[text, "i1"]) == ["i1"]
    assert (
        ok(api.post(f"{shop}/recommendations", json={"user": given, "candidate": [given]}))["items"]
        == []
    )
    ok(api.delete(f"{shop}/users/{quote(text, safe='')}"), 204)
    assert listed(api, shop, user=text, candidate=text) == [text]


def test_the_catalogue_filters_and_hides(api, shop):
    csv = "item,categories,hidden\ni1,Tea|gifts,false\ni2,tea,true\nfresh,tea,\n"
    reply = api.post(f"{shop}/items", content=csv, headers={"Content-Type": "text/csv"})
    assert ok(reply) == {"upserted": 3, "items": 3}
    assert sorted(listed(api, shop, category="tea")) == ["fresh", "i1"]
    assert "i2" not in listed(api, shop, "similar", item="i1", n=50)


def test_a_merge_moves_the_history(api, shop):
    ok(api.post(f"{shop}/events", json={"user": "cookie", "item": "i3"}))
    ok(api.post(f"{shop}/users/a%2Fb/merge", json={"from": "cookie"}))
    assert listed(api, shop, user="a/b", candidate="i3") == []
    assert listed(api, shop, user="cookie", candidate="i3") == ["i3"]


def test_bad_queries_and_other_kinds_are_refused(api, shop, create):
    assert ok(api.get(f"{shop}/recommendations?n=0"), 422)["field"] == "n"
    assert ok(api.get(f"{shop}/similar"), 422)["field"] == "item"
    other = create("regressor")
    assert "regressor" in ok(api.get(f"{other}/recommendations?user=u"), 422)["detail"]
    assert "regressor" in ok(api.delete(f"{other}/users/u"), 422)["detail"]


def test_the_catalogue_counts_once_toward_memory(api, create):
    model = create("recommender", algorithm="factorization")
    items = [{"item": n, "categories": [f"c{n}", f"d{n}"], "title": "x" * 400} for n in range(5000)]
    ok(api.post(f"{model}/items", json=items))
    alone = ok(api.get(model))["memory_bytes"]
    assert alone < 1.3 * len(api.get(f"{model}/export").content)


def test_rules_in_a_query_string_and_the_catalogue_read_back(api, second_api, shop):
    csv = "item,Title,price,sku,in_stock\ni1,Big Mug,9.50,007,true\na/b,1984 poster,30,12,false\n"
    ok(api.post(f"{shop}/items", content=csv, headers={"Content-Type": "text/csv"}))
    params = {"where": '{"price": {"max": 20}, "in_stock": true}', "fields": "title,sku"}
    [mug] = ok(second_api.get(f"{shop}/recommendations", params=params))["items"]
    assert (mug["item"], mug["title"], mug["sku"]) == ("i1", "Big Mug", "007")
    flags = {"hidden": False, "repeatable": False}
    poster = {"item": "a/b", "title": "1984 poster", "price": 30, "sku": 12, "in_stock": False}
    assert ok(api.get(f"{shop}/items/a/b")) == poster | flags
    assert ok(api.get(f"{shop}/items?limit=1"))["next"] == 1
    page = ok(api.get(f"{shop}/items?limit=1&offset=1"))
    assert page == {"items": [poster | flags], "total": 2, "next": None}
    assert ok(api.get(f"{shop}/recommendations?where=cheap"), 422)["field"] == "where"


def test_a_first_filter_on_a_large_catalogue_is_answered(api, create):
    model = create("recommender")
    ok(api.post(f"{model}/items", json=[{"item": n, "price": n} for n in range(6000)]))
    assert listed(api, model, where='{"price": 5999}') == ["5999"]


def test_a_removed_item_stays_removed_after_a_restore(api, second_api, shop):
    ok(api.post(f"{shop}/items", json={"item": "i1", "price": 3}))
    ok(api.put(f"{shop}/snapshots/before"), 201)
    ok(api.delete(f"{shop}/items/i1"), 204)
    ok(api.post(f"{shop}/snapshots/before/restore"))
    ok(second_api.get(f"{shop}/items/i1"), 404)
    assert sorted(listed(second_api, shop, n=50)) == sorted(f"i{n}" for n in range(30) if n != 1)


def test_a_user_is_read_until_deleted(api, shop):
    bought = {"user": "a/b", "item": "i3", "type": "purchase", "timestamp": "2026-05-01T10:00:00Z"}
    ok(api.post(f"{shop}/events", json=bought))
    [entry] = ok(api.get(f"{shop}/users/a%2Fb"))["history"]
    assert (entry["item"], entry["types"], entry["seen"]) == ("i3", ["purchase"], True)
    assert entry["time"] == "2026-05-01T10:00:00+00:00"
    ok(api.delete(f"{shop}/users/a%2Fb"), 204)
    ok(api.get(f"{shop}/users/a%2Fb"), 404)


def test_lists_for_many_users_are_each_users_own(api, shop):
    users, asked = [*(f"u{n}" for n in range(450)), 7], {"n": 5, "exclude": "i1"}
    lists = ok(api.post(f"{shop}/recommendations", json={"users": users} | asked))["lists"]
    assert [one["user"] for one in lists] == [*map(str, users)]
    for one in lists[::50]:
        alone = ok(api.post(f"{shop}/recommendations", json={"user": one["user"]} | asked))
        assert one == {"user": one["user"]} | alone
    assert ok(api.post(f"{shop}/recommendations", json={"users": []})) == {"lists": []}
    for bad in {"users": [1], "user": 1}, {"users": [1] * 10_001}, {"users": users, "n": 1000}:
        assert "users" in ok(api.post(f"{shop}/recommendations", json=bad), 422)["detail"]


def test_without_times_a_timestamp_is_taken_against_when_events_came(api, shop):
    ok(api.post(f"{shop}/events", json={"user": "ann", "item": "i3"}))
    for wait_s, visit in (0, "current"), (7200, "new"):
        params = {"user": "ann", "timestamp": time.time() + wait_s}
        assert ok(api.get(f"{shop}/recommendations", params=params))["visit"] == visit


@pytest.mark.parametrize("algorithm", ["auto", "factorization"])
def test_histories_outlast_promotion_and_restore(api, second_api, shop, algorithm):
    ok(api.put(f"{shop}/snapshots/before"), 201)
    ok(api.put(f"{shop}/challengers/young", json={"algorithm": algorithm}), 201)
    ok(api.post(f"{shop}/events", json=[{"user": u, "item": "just bought"} for u in ("u1", "new")]))
    held = {user: ok(api.get(f"{shop}/users/{user}"))["history"] for user in ("u1", "u2", "new")}
    for step in "challengers/young/promote", "snapshots/before/restore":
        assert ok(api.post(f"{shop}/{step}"))["metrics"]["users"] == 101
        for user, history in held.items():
            assert ok(second_api.get(f"{shop}/users/{user}"))["history"] == history
            had = {entry["item"] for entry in history}
            assert had.isdisjoint(listed(second_api, shop, user=user, n=50))


def test_an_import_brings_its_own_users(api, shop, create):
    other = create("recommender")
    ok(api.put(f"{other}/challengers/twin", json={}), 201)
    ok(api.post(f"{other}/events", json={"user": "local", "item": "i1"}))
    ok(api.put(f"{other}/import", content=api.get(f"{shop}/export").content))
    assert listed(api, other, user="u1") == listed(api, shop, user="u1")
    assert ok(api.post(f"{other}/challengers/twin/promote"))["metrics"]["users"] == 100
    ok(api.get(f"{other}/users/local"), 404)


def test_a_week_of_a_small_shop_gives_a_verdict_and_enough_samples(api, create):
    random = np.random.default_rng(0)

    def orders(first, count):
        return [
            {"user": user, "item": f"{user % 20}-{item}", "timestamp": 1.7e9 + 216 * order}
            for order, user in enumerate(random.integers(3000, size=count).tolist(), first)
            for item in random.integers(60, size=5).tolist()
        ]

    model, alone = create("recommender"), create("recommender")
    past, week = orders(0, 30_000), orders(30_000, 2800)
    for path in model, alone:
        ok(api.post(f"{path}/events", json=past))
    for name, spec in ("bad", {"max_items": 50}), ("plain", {"algorithm": "factorization"}):
        ok(api.put(f"{model}/challengers/{name}", json=spec), 201)
    for path in model, alone:
        ok(api.post(f"{path}/events", json=week))
    challengers = ok(api.get(f"{model}/challengers"))["challengers"]
    assert [challenger["verdict"] for challenger in challengers] == ["worse", "worse"]
    assert listed(api, model, user=1) == listed(api, alone, user=1)
    metrics = ok(api.get(f"{alone}/metrics"))
    for case in "", "next_click_", "next_visit_":
        assert metrics["recent"][f"{case}sampled"] == 1000 < metrics["overall"][f"{case}sampled"]
        rate = f"{case}hit_rate"
        assert metrics["recent"][rate] > 5 * metrics["recent_baseline"][rate]
