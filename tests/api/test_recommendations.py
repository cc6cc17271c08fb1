from urllib.parse import quote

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
