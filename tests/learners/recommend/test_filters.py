"""A shop's rules: conditions, boosts, caps and fields, and removing items."""

from collections import Counter

import numpy as np
import pytest
from pydantic import ValidationError

from rillet.learners.recommend.query import Query
from tests.learners.recommend.shop import AISLES, Shop, aisle, busy_shop, listings, visits

both = pytest.mark.parametrize("algorithm", ["auto", "factorization"])


def stock(count, seed=0):
    random = np.random.default_rng(seed)
    return [
        {
            "item": f"{AISLES[n % 4]}{n // 4}",
            "categories": [f"shelf{random.integers(8)}", AISLES[n % 4]],
            "brand": f"Brand {random.integers(30)}",
            "price": round(random.uniform(1, 50), 2),
            "in_stock": bool(random.random() < 0.8),
            "tags": [f"t{tag}" for tag in random.integers(9, size=2)],
            "added": f"2026-01-{random.integers(1, 29):02}",
        }
        for n in range(count)
    ]


RULES = [
    ({"brand": ["brand 3", "BRAND 4"]}, lambda e: e["brand"] in ("Brand 3", "Brand 4")),
    ({"price": {"min": 5, "max": 7.5}}, lambda e: 5 <= e["price"] <= 7.5),
    ({"in_stock": False, "tags": "t1"}, lambda e: not e["in_stock"] and "t1" in e["tags"]),
    ({"Added": {"min": "2026-01-27"}}, lambda e: e["added"] >= "2026-01-27"),
    (
        {"category": "shelf1", "in_stock": "true"},
        lambda e: e["categories"][0] == "shelf1" and e["in_stock"],
    ),
    ({"brand": []}, lambda e: False),
]


@both
def test_conditions_match_a_plain_filter_as_the_catalogue_changes(algorithm):
    shop, held = busy_shop(algorithm=algorithm), {}
    for seed, count in enumerate((2000, 300, 2100)):
        shop.upsert(stock(count, seed))
        held |= {entry["item"]: entry for entry in stock(count, seed)}
        for gone in [*held][seed::40]:
            shop.remove(gone)
            del held[gone]
        for where, holds in RULES:
            expected = {item for item, entry in held.items() if holds(entry)}
            assert set(shop.top(user="u1", include_seen=True, where=where, n=1000)) == expected
            assert len(shop.similar("tea1", where=where)) == min(len(expected), 10)


def test_a_filtered_list_is_still_personal():
    shop = Shop()
    shop.upsert(stock(2000))
    shop.learn(visits())
    shop.click("ann", "tea1", "tea2")
    assert set(map(aisle, shop.top(user="ann", where={"price": {"max": 25}}, n=5))) == {"tea"}


def test_a_field_that_no_item_has_is_named():
    shop = busy_shop()
    shop.upsert(listings())
    reply = shop.reply(where={"colour": "red"}, boost={"where": {"sale": True}, "factor": 2})
    assert (reply["items"], reply["unknown_fields"]) == ([], ["colour", "sale"])
    assert "unknown_fields" not in shop.reply(where={"price": 99})


@both
def test_excluded_categories_leave_unlisted_items_in(algorithm):
    shop = busy_shop(algorithm=algorithm)
    shop.upsert(listings()[:90])
    assert set(map(aisle, shop.top(exclude_category=["tea", "Yarn"], n=200))) == {"bike", "drum"}


@both
@pytest.mark.parametrize("n", [5, 10, 30])
def test_capped_pages_are_full_and_repeat_nothing(algorithm, n):
    shop, items = busy_shop(algorithm=algorithm), stock(2000)
    shop.upsert(items)
    firsts = {entry["item"]: entry["categories"][0] for entry in items}
    pages = [shop.top(user="u1", max_per_category=2, n=n, offset=n * page) for page in range(12)]
    for page in pages:
        assert len(page) == min(n, 16)
        assert max(Counter(map(firsts.get, page)).values()) <= 2
    assert len({item for page in pages for item in page}) == 12 * min(n, 16)
    counts, greedy = Counter(), []
    for item in shop.top(user="u1", n=1000):
        counts[firsts[item]] += 1
        greedy += [item] * (counts[firsts[item]] <= 2)
    assert pages[0] == greedy[:n]


def test_a_cap_reaches_past_a_category_that_holds_nearly_everything():
    shop = Shop()
    shop.learn([{"user": n % 500, "item": n} for n in range(15_000)])
    rare = [{"item": f"rare{n}", "categories": f"own{n}"} for n in range(4)]
    shop.upsert([{"item": n, "categories": "bulk"} for n in range(15_000)] + rare)
    assert Counter(map(aisle, shop.top(user=1, max_per_category=1))) == {"": 1, "rare": 4}


@both
def test_boosts_lift_and_bury_and_drop_nothing(algorithm):
    shop = busy_shop(algorithm=algorithm)
    shop.upsert([*stock(2000), {"item": "obscure", "sale": True}])
    plain = shop.top(user="u0")
    lifted = shop.reply(user="u0", boost=[{"where": {"sale": True}, "factor": 1e6}])["items"]
    assert lifted[0]["item"] == "obscure"
    bury = [{"where": {"categories": aisle(plain[0])}, "factor": 1e-6}]
    assert aisle(plain[0]) not in map(aisle, shop.top(user="u0", boost=bury))
    assert len(shop.top(user="u0", boost=bury, n=1000, offset=1000)) == 2001 - 8 - 1000
    assert shop.top(user="u0", boost=[{"where": {"sale": True}, "factor": 1}]) == plain


def test_a_boost_multiplies_the_score():
    shop = busy_shop()
    shop.upsert(listings())
    asked = {"user": "u0", "candidate": ["tea20", "bike1"], "include_seen": True}
    boost = [{"where": {"category": "bike"}, "factor": factor} for factor in (2, 3)]
    plain, boosted = (
        {entry["item"]: entry["score"] for entry in shop.reply(**asked, boost=each)["items"]}
        for each in ([], boost)
    )
    assert boosted == pytest.approx(plain | {"bike1": 6 * plain["bike1"]})


def test_fields_come_back_as_they_were_sent():
    shop = Shop()
    fields = {"title": "1984 <b>Édition</b>", "sku": "007", "year": "1984", "price": 9.5}
    fields |= {"in_stock": True, "sizes": [38, 40], "tags": ["B", "a"], "categories": ["Z", "a"]}
    shop.upsert([{"item": "a", "vector": [0.5] * 100, "maker": {"Name": "Zed"}, **fields}])
    shop.upsert([{"item": "a", "price": 8, "title": None}])
    shop.click("ann", "unlisted")
    listed = shop.reply(fields=[",".join(fields), "Maker.Name", "vector"])["items"]
    by_item = {entry.pop("item"): entry for entry in listed}
    expected = fields | {"price": 8, "Maker.Name": "Zed", "vector": None}
    assert {key: by_item["a"][key] for key in expected} == expected
    assert {by_item["unlisted"][key] for key in expected} == {None}


def test_other_spellings_of_category_and_hidden_work():
    shop = Shop()
    shop.upsert(
        [{"item": "a", "category": "Tea"}, {"item": "b", "Category": "tea", "IsHidden": True}]
    )
    assert shop.top(category="tea") == shop.top() == ["a"]
    shop.upsert([{"item": "a", "categories": ["bike"]}, {"item": "b", "is_hidden": False}])
    assert shop.top(category="tea") == ["b"]


@both
def test_a_removed_item_leaves_no_trace_but_in_histories(algorithm):
    shop = busy_shop(algorithm=algorithm)
    shop.upsert([*listings(), {"item": "tea1", "title": "A secret title", "hidden": False}])
    shop.click("ann", "tea1")
    shop.remove("tea1")
    shop.remove("never listed")
    assert "tea1" not in shop.top(n=200) + shop.top(category="tea", n=50) + shop.similar("tea2")
    assert b"secret" not in shop.catalogue.documents.data.tobytes()
    assert (shop.catalogue.size, shop.learner.counts()["items"]) == (119, 119)
    shop.upsert([{"item": "tea1"}])
    assert (
        shop.top(candidate="tea1", category="tea") == shop.top(user="ann", candidate="tea1") == []
    )


def test_removed_items_give_their_memory_to_new_ones():
    shop, sizes = Shop(max_items=300), []
    for turn in range(12):
        items = [f"item{turn}-{n}" for n in range(300)]
        shop.upsert(
            [{"item": item, "title": f"about {item}", "categories": item} for item in items]
        )
        for item in items:
            shop.remove(item)
        sizes.append(shop.catalogue.array_bytes() + shop.model.array_bytes())
    assert sizes[-1] < 1.1 * sizes[1]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"where": "{brand"}, "JSON"),
        ({"where": ["brand"]}, "object"),
        ({"where": {"price": {"gte": 3}}}, "min, max"),
        ({"where": {"price": {"min": "cheap"}}}, "numbers"),
        ({"where": {"price": {"min": 3, "max": 2}}}, "above"),
        ({"where": {"brand": None}}, "text"),
        ({"where": {"brand": [*range(1001)]}}, "1,000"),
        ({"boost": [{"where": {}}]}, "factor"),
        ({"boost": [{"where": {}, "factor": -1}]}, "factor"),
        ({"fields": "score"}, "own"),
        ({"timestamp": "yesterday"}, "Unix"),
        ({"max_per_category": 1, "n": 1, "offset": 100}, "pages"),
    ],
)
def test_bad_rules_are_refused_with_the_cause(query, cause):
    with pytest.raises(ValidationError, match=cause):
        Query(**query)
