import numpy as np
import pytest

from rillet.errors import Invalid
from rillet.learners.recommend.catalogue import MAX_CATEGORIES, Catalogue
from tests.learners.recommend.shop import Shop, aisle, busy_shop, listings
from tests.support import copied_state

both = pytest.mark.parametrize("algorithm", ["auto", "factorization"])


@both
def test_a_narrow_category_fills_its_page(algorithm):
    shop = busy_shop(algorithm=algorithm)
    shop.upsert([{"item": n, "categories": ["bulk", f"shelf{n % 100}"]} for n in range(2000)])
    shop.click("u0", 7)
    page = shop.top(user="u0", category=["Shelf7", "shelf8"], n=50)
    assert sorted(map(int, page)) == [n for n in range(8, 2000) if n % 100 in (7, 8)]
    assert shop.top(category="no such shelf") == []


@both
def test_a_hidden_item_is_in_no_list(algorithm):
    shop = busy_shop(algorithm=algorithm)
    shop.upsert([{"item": "tea1", "categories": "tea", "hidden": True}])
    lists = [shop.top(n=200), shop.top(category="tea"), shop.top(candidate=["tea1", "tea2"])]
    assert not any("tea1" in items for items in [*lists, shop.similar("tea2", n=200)])
    shop.upsert([{"item": "tea1", "hidden": False}])
    assert shop.top(category="tea") == ["tea1"]


def test_a_hidden_item_still_leads_to_others():
    shop = busy_shop()
    shop.upsert([{"item": "tea1", "hidden": True}])
    assert set(map(aisle, shop.top(recent="tea1") + shop.similar("tea1"))) == {"tea"}


def test_fields_left_out_keep_their_values():
    shop = Shop()
    shop.upsert([{"item": "a", "categories": "x|y", "hidden": True}, {"item": "a", "price": 3}])
    assert shop.top() == []
    shop.upsert([{"item": "a", "hidden": False}])
    assert shop.top(category="y") == ["a"]
    shop.upsert([{"item": "a", "categories": ["z"]}])
    assert (shop.top(category="y"), shop.top(category="z")) == ([], ["a"])
    shop.upsert([{"item": "a", "categories": []}])
    assert (shop.top(category="z"), shop.top()) == ([], ["a"])


def test_a_long_description_does_not_crowd_out_categories():
    shop = Shop()
    shop.upsert([{"item": "a", "about": " ".join(f"word{n}" for n in range(200))}])
    shop.upsert([{"item": "a", "categories": ["z"]}])
    assert shop.top(category="z") == ["a"]


def test_a_new_item_is_recommended_before_anyone_touches_it():
    shop = busy_shop()
    shop.upsert([*listings(), {"item": "new", "categories": ["tea"], "price": 5}])
    shop.click("ann", "tea1", "tea3")
    shop.click("bob", "bike1", "bike3")
    [entry] = [entry for entry in shop.reply(user="ann")["items"] if entry["item"] == "new"]
    assert set(entry["because"]) == {"tea1", "tea3"}
    assert "new" not in shop.top(user="bob")
    assert set(map(aisle, shop.similar("new"))) == {"tea"}


def test_features_alone_make_lists():
    shop = Shop()
    titles = ["green tea leaves", "black tea leaves", "road bike tyre", "city bike bell", "wool"]
    shop.upsert([{"item": title, "title": title} for title in titles])
    assert shop.similar("green tea leaves", n=1) == ["black tea leaves"]
    assert shop.top(recent="road bike tyre", n=1) == ["city bike bell"]


def test_caps_are_checked_before_anything_changes():
    shop = Shop(max_items=2)
    shop.upsert([{"item": "a"}])
    with pytest.raises(Invalid, match="max_items") as refusal:
        shop.upsert([{"item": name} for name in "abbc"])
    assert refusal.value.row == 4
    with pytest.raises(Invalid, match="categories"):
        shop.upsert([{"item": "b", "categories": [f"c{n}" for n in range(MAX_CATEGORIES + 1)]}])
    assert shop.catalogue.size == 1


def test_request_size_and_reloading_do_not_matter():
    whole, cut = busy_shop(), busy_shop()
    edits = [*listings(), {"item": "tea1", "categories": ["bike"]}, {"item": "tea1", "price": 90}]
    whole.upsert(edits)
    for start in range(0, len(edits), 11):
        stored, cut.catalogue = copied_state(cut.catalogue), Catalogue()
        cut.catalogue.load(stored)
        cut.learner.use_catalogue(cut.catalogue)
        cut.upsert(edits[start : start + 11])
    np.testing.assert_equal(cut.reply(user="u1", n=200), whole.reply(user="u1", n=200))


def test_a_new_learner_takes_in_the_whole_catalogue():
    shop, challenger = Shop(), Shop()
    shop.upsert(listings())
    challenger.learner.use_catalogue(shop.catalogue)
    challenger.learner.items_changed(None)
    assert challenger.top(category="tea", n=50) == shop.top(category="tea", n=50) != []
