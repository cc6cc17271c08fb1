"""Deletion, merging, and the caps on users and items."""

import numpy as np

from rillet.events.texts import hash_text
from rillet.state.records import Table
from tests.learners.recommend.shop import Shop, aisle, busy_shop, reviews


def stored_bytes(shop):
    arrays = (part for part in shop.model.state().values() if isinstance(part, np.ndarray))
    return b"".join(array.tobytes() for array in arrays)


def test_a_deleted_user_is_a_stranger():
    shop = Shop()
    shop.learn(reviews(2000))
    shop.forget("u1")
    shop.forget("never seen")
    assert shop.reply(user="u1") == shop.reply(user="stranger")
    assert shop.rating("u1", "bike1") == shop.rating("stranger", "bike1")
    assert shop.learner.counts()["users"] == 59


def test_a_deleted_users_data_is_zeroed():
    shop = Shop()
    shop.learn(
        [{"user": "ann", "item": n % 70, "rating": n % 5, "timestamp": n} for n in range(300)]
    )
    trace = np.uint64(hash_text("ann")).tobytes()
    assert trace in stored_bytes(shop)
    shop.forget("ann")
    memory = shop.learner.memory
    assert trace not in stored_bytes(shop)
    for table in memory.chains, memory.blocks, memory.raters, memory.user_factors:
        assert not table.data.any()


def test_a_visitors_history_moves_to_the_account():
    shop = busy_shop()
    shop.click("ann", "tea1", "yarn1", timestamp=1000)
    shop.click("cookie", "bike1", "tea1", "bike2", timestamp=2000)
    shop.merge("ann", "cookie")
    top = shop.top(user="ann", n=200)
    assert aisle(top[0]) == "bike"
    assert len(top) == 120 - 4
    assert shop.reply(user="cookie")["strategy"] == "trending"


def test_merging_into_a_new_account_keeps_everything_and_evicts_nobody():
    shop = Shop(max_users=60)
    shop.learn(reviews(3000))
    before = shop.reply(user="u1"), shop.rating("u1", "bike1")
    shop.merge("account", "u1")
    shop.merge("account", "account")
    shop.merge("account", "never seen")
    assert shop.rating("account", "bike1") == before[1]
    assert set(shop.top(user="account", n=200)) >= {entry["item"] for entry in before[0]["items"]}
    assert shop.learner.counts()["evicted_users"] == 0


def test_the_least_recently_active_go_first():
    shop = Shop(max_users=2, max_items=2)
    for user, item in ("ann", "a"), ("bob", "b"), ("ann", "a"), ("cy", "c"):
        shop.click(user, item)
    assert shop.top(user="ann") == ["c"]
    assert sorted(shop.top(user="bob")) == ["a", "c"]
    assert shop.learner.counts() == {"users": 2, "items": 2, "evicted_users": 1, "evicted_items": 1}


def test_a_reused_row_inherits_nothing():
    shop = Shop(max_items=3)
    for user in range(20):
        shop.click(user, "old", "partner")
    shop.click("bob", "other")
    shop.click("cy", "heir")
    assert "heir" in shop.top(user=0)
    assert not any(entry["because"] for entry in shop.reply(user=0)["items"])
    assert not any(entry["because"] for entry in shop.reply(user="cy")["items"])
    assert [entry["item"] for entry in shop.model.summary()["top_items"]][:1] == ["partner"]
    shop.click("cy", "old")
    assert "old" not in shop.top(user=0)


def test_caps_can_be_lowered_and_raised():
    shop = busy_shop()
    shop.retune(max_users=5, max_items=8)
    assert shop.learner.counts() == {
        "users": 5,
        "items": 8,
        "evicted_users": 395,
        "evicted_items": 112,
    }
    assert set(map(aisle, shop.top(n=100))) == {"drum"}
    shop.retune(max_users=1000, max_items=1000)
    shop.learn([{"user": n, "item": n} for n in range(600)])
    assert len(set(shop.top(n=1000))) == 608


def test_memory_levels_off_with_ever_new_ids():
    shop, sizes = Shop(max_users=500, max_items=300), []
    for start in range(0, 20_000, 2000):
        shop.learn([{"user": n // 3, "item": 10**6 + n} for n in range(start, start + 2000)])
        sizes.append(shop.model.array_bytes())
    assert sizes[-1] < 1.05 * sizes[0]


def test_a_new_model_is_small():
    shop = Shop()
    shop.click("ann", "tea", "bike")
    assert shop.model.array_bytes() < 100_000


def test_growing_a_table_leaves_held_views_valid():
    table = Table(np.dtype("<i4"), length=2)
    held = table.rows()
    held[:] = 7, 8
    table.grow(100_000)
    assert held.tolist() == table.rows()[:2].tolist() == [7, 8]
    assert not table.rows()[2:].any()
