import numpy as np
import pytest
from pydantic import ValidationError

from rillet.learners.recommend.history import MAX_HISTORY
from rillet.learners.recommend.query import Query
from rillet.learners.recommend.sources import CLICK_SOURCES
from tests.learners.recommend.shop import Shop, aisle, busy_shop, listings, visits
from tests.support import batch_of, copied_state

both = pytest.mark.parametrize("algorithm", ["auto", "factorization"])


@both
def test_an_empty_model_has_empty_lists(algorithm):
    shop = Shop(algorithm=algorithm)
    assert shop.top(user="ann", recent=["tea"]) == shop.similar("tea") == []


def test_a_stranger_gets_what_is_trending():
    shop = Shop()
    for item, first, count in ("classic", 0, 3000), ("other", 3000, 500), ("craze", 4000, 2000):
        shop.learn([{"user": user, "item": item} for user in range(first, first + count)])
    reply = shop.reply(user="stranger")
    assert reply["strategy"] == "trending"
    assert reply["items"][0]["item"] == "craze"
    assert shop.model.summary()["top_items"][0]["item"] == "craze"


def test_a_backfill_of_old_events_is_not_a_trend():
    shop = Shop()
    shop.learn([{"user": n, "item": "current", "timestamp": "2026-05-01"} for n in range(100)])
    shop.learn([{"user": n, "item": "past", "timestamp": "2024-05-01"} for n in range(100, 400)])
    assert [entry["item"] for entry in shop.model.summary()["top_items"]] == ["current"]


def test_each_of_a_new_users_first_clicks_changes_the_next_list():
    shop = busy_shop()
    lists = [shop.top(user="new")]
    for item in "tea1", "tea2", "tea3":
        shop.click("new", item)
        lists.append(shop.top(user="new"))
        assert lists[-1] != lists[-2]
        assert set(map(aisle, lists[-1])) == {"tea"}


def test_items_name_what_led_to_them():
    shop = busy_shop()
    shop.click("ann", "tea1", "bike1")
    reply = shop.reply(user="ann", n=40)
    assert reply["strategy"] == "personalized"
    assert all(entry["because"] == [f"{aisle(entry['item'])}1"] for entry in reply["items"])


@both
def test_pages_are_cuts_of_one_list_with_nothing_seen_excluded_or_repeated(algorithm):
    shop = busy_shop(algorithm=algorithm)
    shop.learn([{"user": f"once{n}", "item": f"rare{n}"} for n in range(500)])
    shop.click("ann", "tea1", "rare7")
    asked = {"user": "ann", "exclude": ["tea2", "rare8"]}
    whole = shop.reply(n=1000, **asked)["items"]
    names, scores = [entry["item"] for entry in whole], [entry["score"] for entry in whole]
    assert len(set(names)) == len(names) == 120 + 500 - 4
    assert not {"tea1", "rare7", "tea2", "rare8"} & set(names)
    assert scores == sorted(scores, reverse=True)
    pages = [shop.reply(n=37, offset=offset, **asked)["items"] for offset in range(0, 700, 37)]
    assert [entry for page in pages for entry in page] == whole


@both
def test_include_seen_and_seen_types(algorithm):
    shop = busy_shop(algorithm=algorithm, seen_types=["Purchase"])
    shop.click("ann", "tea1", "tea2", type="view")
    shop.click("ann", "tea2", "tea3", type=" PURCHASE")
    shop.click("ann", "tea3", type="view")
    everything = set(shop.top(user="ann", n=200, include_seen=True))
    assert everything - set(shop.top(user="ann", n=200)) == {"tea2", "tea3"}


def test_a_heavy_user_is_not_shown_seen_items():
    shop = Shop()
    shop.click("bob", "unseen")
    shop.click("ann", *range(MAX_HISTORY))
    for _ in range(3):
        shop.click("ann", *range(MAX_HISTORY - 2000, MAX_HISTORY))
    assert shop.top(user="ann") == ["unseen"]


def test_past_the_cap_the_oldest_seen_items_return():
    shop = Shop()
    shop.click("ann", *range(MAX_HISTORY + 4000))
    returned = list(map(int, shop.top(user="ann", n=1000)))
    assert len(returned) == 1000
    assert max(returned) < 4000


def test_recent_works_with_and_without_a_user():
    shop = busy_shop()
    visit = shop.top(recent=["drum1", "unheard of", "drum2"])
    assert set(map(aisle, visit)) == {"drum"}
    assert not {"drum1", "drum2"} & set(visit)
    shop.click("ann", "tea1")
    joint = shop.top(user="ann", recent=["drum1", "drum2"], n=57)
    assert aisle(joint[0]) == "drum"
    assert set(map(aisle, joint)) == {"drum", "tea"}


@both
def test_only_candidates_are_ranked(algorithm):
    shop = busy_shop(algorithm=algorithm)
    shop.click("ann", "tea1", "tea2")
    candidates = ["unheard of", "bike1", "tea1", "tea9", "bike1", "yarn1"]
    ranked = shop.top(user="ann", candidate=candidates, exclude="yarn1")
    assert sorted(ranked) == ["bike1", "tea9", "unheard of"]
    assert algorithm != "auto" or ranked == ["tea9", "bike1", "unheard of"]
    assert shop.top(user="ann", candidate=[]) == []


def test_similar_items_take_the_same_filters():
    shop = busy_shop()
    shop.upsert(listings())
    alike = shop.similar("tea1", n=29)
    assert set(alike) == {f"tea{n}" for n in range(30)} - {"tea1"}
    assert shop.similar("tea1", n=3, offset=2) == alike[2:5]
    assert shop.similar("tea1", n=3, exclude=alike[0]) == alike[1:4]
    assert shop.similar("tea1", candidate=["bike1", alike[4]]) == [alike[4], "bike1"]
    assert set(map(aisle, shop.similar("tea1", category="yarn"))) == {"yarn"}
    shop.click("ann", alike[0])
    assert alike[0] not in shop.similar("tea1", user="ann")


def test_a_purchase_outweighs_a_later_view():
    shop = busy_shop()
    shop.click("ann", "tea1", type="purchase")
    shop.click("ann", "bike1", type="view")
    assert aisle(shop.top(user="ann")[0]) == "tea"


def test_a_type_with_no_weight_neither_leads_nor_cancels():
    shop = busy_shop(type_weights={"shown": 0})
    shop.click("ann", "tea1", "bike1", type="shown")
    shop.click("ann", "tea1", type="click")
    shop.click("ann", "tea1", type="shown")
    reasons = {item for entry in shop.reply(user="ann", n=99)["items"] for item in entry["because"]}
    assert reasons == {"tea1"}


def test_a_low_rating_is_not_interest():
    shop = Shop()
    shop.learn([event | {"rating": 3 + n % 3} for n, event in enumerate(visits())])
    shop.click("ann", "tea1", rating=5)
    shop.click("ann", "bike1")
    shop.click("ann", "bike1", "bike2", rating=1)
    shop.click("ann", "bike2")
    assert set(map(aisle, shop.top(user="ann"))) == {"tea"}


def test_repeats_by_one_user_make_no_trend():
    shop = busy_shop()
    shop.click("fan", *["obscure"] * 2000)
    assert "obscure" not in shop.top(n=50)


def test_history_follows_timestamps_rather_than_arrival():
    shop = busy_shop()
    shop.click("ann", "tea1", "tea2", timestamp="2026-05-02T10:00:00Z")
    shop.click("ann", *(f"bike{n}" for n in range(25)), timestamp=1_700_000_000)
    assert "tea2" in shop.reply(user="ann", candidate="tea3")["items"][0]["because"]
    assert len(shop.top(user="ann", n=200)) == 120 - 27


def test_an_event_with_no_time_is_the_newest():
    shop = busy_shop()
    shop.click("bob", "tea1", timestamp="2030-01-01T00:00:00Z")
    shop.click("bob", *(f"yarn{n}" for n in range(CLICK_SOURCES)))
    assert shop.reply(user="bob", candidate="tea2")["items"][0]["because"] == []


def test_ids_have_one_identity_in_events_and_queries():
    shop = Shop()
    ids = [42, "007", "7", 2**63, "a/b", "0b9c3c1e-52f1-4d5e-9d0a-1c2b3d4e5f60", "Чай", "чай"]
    shop.learn([{"user": one, "item": one} for one in ids])
    for one in ids:
        others = {str(other) for other in ids if other != one}
        assert set(shop.top(user=one)) == set(shop.top(user=str(one))) == others
        assert set(shop.top(exclude=one)) == others


@pytest.mark.parametrize(
    "query",
    [{"n": 0}, {"n": 1001}, {"offset": -1}, {"user": ""}, {"user": True}, {"limit": 3}],
)
def test_bad_queries_are_refused(query):
    with pytest.raises(ValidationError):
        Query(**query)


def test_the_largest_query_is_answered():
    shop = Shop()
    shop.learn([{"user": n % 900, "item": n} for n in range(30_000)])
    exclude, recent, candidate = (list(range(n, n + 10_000)) for n in (0, 10_000, 20_000))
    page = shop.top(
        user=1, exclude=exclude, recent=recent, candidate=candidate, n=1000, offset=8000
    )
    assert len(set(page)) == 1000
    assert min(map(int, page)) >= 20_000


@both
def test_asking_changes_nothing(algorithm):
    shop = busy_shop(algorithm=algorithm)
    shop.upsert(listings())
    before = copied_state(shop.model), copied_state(shop.catalogue)
    shop.top(user="stranger", recent=["tea1", "unheard of"], category="tea", n=200)
    shop.similar("tea1", user="u1")
    np.testing.assert_equal((copied_state(shop.model), copied_state(shop.catalogue)), before)


def test_sampled_hits_beat_the_trending_baseline():
    model = Shop().model
    outputs = model.learn(batch_of(visits(), model.spec.event_schema("learn")))
    hits, baseline_hits = outputs["hits"].T[:2]
    sampled = ~np.isnan(hits)
    assert 0 < sampled.mean() < 1
    assert (sampled == ~np.isnan(baseline_hits)).all()
    assert hits[sampled].mean() > 2 * baseline_hits[sampled].mean()


def test_the_blend_learns_that_only_the_last_item_matters():
    random = np.random.default_rng(0)
    events = []
    for user in range(1500):
        for first in random.integers(200, size=3).tolist():
            events += [
                {"user": user, "item": f"ask{first}"},
                {"user": user, "item": f"reply{first}"},
            ]
    shop = Shop()
    before = shop.model.summary()["blend"]["after_last_item"]
    shop.learn(events)
    assert shop.model.summary()["blend"]["after_last_item"] > before + 0.3
    shop.click("ann", "ask1", "ask2", "ask3")
    assert shop.top(user="ann")[0] == "reply3"
