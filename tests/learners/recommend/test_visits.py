"""The next visit, time, repeats, and what each type of event means."""

from itertools import count

import numpy as np
import pytest

from rillet.learners.recommend import blend
from tests.learners.recommend.shop import AISLES, Shop, aisle, busy_shop, visits

START, HOUR, DAY = 1_700_000_000, 3600, 86_400


def orders(weeks=6, users=120):
    """A user mostly keeps to one aisle, but ends each order with two items from any other."""
    random, events = np.random.default_rng(0), []
    for week, user in np.ndindex(weeks, users):
        aisles = [AISLES[user % 4]] * 3 + [AISLES[random.integers(4)]] * 2
        time = START + week * 7 * DAY + user * HOUR
        events += [
            {"user": user, "item": f"{name}{random.integers(30)}", "timestamp": time}
            for name in aisles
        ]
    return events


def groceries(days=70, users=40):
    """Everyone comes daily for a treat, buys milk every 5 days, and soap every 20."""
    random, events = np.random.default_rng(0), []
    for day, user in np.ndindex(days, users):
        due = [item for item, every in (("milk", 5), ("soap", 20)) if (day + user) % every == 0]
        events += [
            {"user": user, "item": item, "type": "purchase", "timestamp": START + day * DAY + user}
            for item in (*due, f"treat{random.integers(300)}")
        ]
    return events


def test_a_list_follows_the_visit_in_progress_and_then_the_whole_history():
    shop, now = Shop(), START + 42 * DAY
    shop.learn(orders())
    shop.click("ann", *(f"tea{n}" for n in range(12)), timestamp=now - 9 * DAY)
    shop.click("ann", "bike1", "bike2", timestamp=now)
    during, later = (shop.reply(user="ann", timestamp=now + wait) for wait in (60, DAY))
    assert (during["visit"], later["visit"]) == ("current", "new")
    assert shop.reply(user="ann") == shop.reply(user="ann", timestamp=now)
    teas = [sum(aisle(e["item"]) == "tea" for e in reply["items"]) for reply in (during, later)]
    assert teas[0] < teas[1] >= 9
    assert shop.reply(user="ann", recent="yarn1", timestamp=now + DAY)["visit"] == "current"


def test_taste_reaches_past_the_latest_items():
    shop = busy_shop()
    shop.click("ann", *(f"tea{n}" for n in range(10)))
    shop.click("ann", *(f"unshared{n}" for n in range(60)))
    shop.learn([event | {"user": f"other {event['user']}"} for event in visits()])
    reply = shop.reply(user="ann")
    assert reply["visit"] == "new"
    assert {aisle(entry["item"]) for entry in reply["items"]} == {"tea"}


def test_popularity_fades_by_time_where_events_have_times():
    shop = Shop()
    for item, size, day in ("old", 3000, 0), ("new", 100, 90), ("flood", 9000, 91):
        users = range(day * 10_000, day * 10_000 + size)
        shop.learn([{"user": n, "item": item, "timestamp": START + day * DAY} for n in users])
    top = {entry["item"]: entry["score"] for entry in shop.model.summary()["top_items"]}
    expected = {"flood": 9000, "new": 100 * np.exp(-1 / 7), "old": 3000 * np.exp(-13)}
    assert top == pytest.approx(expected, rel=0.02)
    assert shop.top(user="stranger") == ["flood", "new", "old"]


def test_a_few_wrong_dates_do_not_stop_the_trends():
    shop = Shop()
    shop.learn([{"user": n, "item": "old", "timestamp": START + n} for n in range(100)])
    shop.click("wrong", "a", "b", "c", timestamp="2090-01-01")
    shop.learn([{"user": n, "item": "new", "timestamp": START + n} for n in range(100, 200)])
    assert shop.model.summary()["top_items"][0]["item"] == "new"
    assert shop.learner.stream_time() == START + 199


@pytest.mark.parametrize("step_s", [None, 120])
def test_a_user_who_loops_counts_as_one(step_s):
    shop = Shop()
    loop = ({"user": "bot", "item": f"loop{n % 30}"} for n in count())
    events = [each for event in visits() for each in (event, next(loop), next(loop))]
    shop.learn([e | {"timestamp": step_s and START + n * step_s} for n, e in enumerate(events)])
    assert "loop" not in map(aisle, shop.top(n=20))
    scores = {entry["item"]: entry["score"] for entry in shop.model.summary()["top_items"]}
    assert "loop" not in map(aisle, scores)


def test_a_repeatable_item_comes_back_when_it_is_due():
    shop, now = Shop(seen_types=["purchase"]), START + 70 * DAY
    shop.upsert([{"item": item, "repeatable": True} for item in ("milk", "soap")])
    shop.learn(groceries())
    shop.click("ann", "milk", "soap", "treat1", type="purchase", timestamp=now)
    shop.click("ann", "milk", type="view", timestamp=now + 4 * DAY)
    own = {"milk", "soap", "treat1"}

    def back(days, n):
        return own & set(shop.top(user="ann", n=n, timestamp=now + days * DAY))

    assert [back(1, 400), back(5, 400), back(21, 400)] == [set(), {"milk"}, {"milk", "soap"}]
    assert "milk" in back(5, 3)
    assert "soap" in back(21, 3)


def test_a_users_own_interval_comes_first():
    shop = Shop()
    shop.upsert([{"item": "milk", "repeatable": True}])
    shop.learn(groceries(days=30))
    for day in 30, 60, 90:
        shop.click("ann", "milk", type="purchase", timestamp=START + day * DAY)
    milk = shop.history("ann")["milk"]
    assert (milk["visits"], milk["interval_s"]) == (3, 30 * DAY)
    assert not shop.top(user="ann", candidate="milk", timestamp=START + 100 * DAY)
    assert shop.top(user="ann", candidate="milk", timestamp=START + 118 * DAY)


def test_with_include_seen_what_is_due_comes_first():
    shop, milk = Shop(), [[] for _ in range(5)]
    shop.learn(groceries())
    for user in range(40):
        reply = shop.reply(user=user, n=400, include_seen=True, timestamp=START + 70 * DAY + user)
        scores = {entry["item"]: entry["score"] for entry in reply["items"]}
        due = {item for item, every in (("milk", 5), ("soap", 20)) if (70 + user) % every == 0}
        assert set([*scores][: len(due)]) == due
        milk[(70 + user) % 5].append(scores["milk"])
    assert min(milk[0]) > 10 * max(milk[1])


@pytest.mark.parametrize("as_events", [False, True])
def test_a_cart_is_read_as_a_set(as_events):
    shop, cart = busy_shop(), ["tea1", "bike1", "yarn1"]
    twin = busy_shop()
    if as_events:
        shop.click("ann", *cart, type="cart")
        twin.click("ann", *cart[::-1], type="cart")
        assert len(set(shop.top(user="ann")) & set(twin.top(user="ann"))) >= 7
    else:
        assert shop.top(recent=cart) == twin.top(recent=cart[::-1])


@pytest.mark.parametrize("withdrawal", ["dislike", "refund", "remove_from_cart"])
def test_interest_can_be_taken_back(withdrawal):
    shop = busy_shop()
    for item in "tea1", "tea2", "tea3":
        shop.click("ann", item, type="view")
        shop.click("ann", item, type=withdrawal)
    shop.click("ann", "bike1", "tea3", type="view")
    assert set(map(aisle, shop.top(user="ann"))) == {"bike"}
    shop.click("ann", "tea3", type="purchase")
    assert "tea" in map(aisle, shop.top(user="ann"))


def test_impressions_are_no_interest_and_crowd_nothing_out():
    shop = busy_shop(seen_types=["view"])
    shop.click("ann", "tea1", type="view")
    shop.click("ann", *(f"{name}{n}" for name in AISLES[1:] for n in range(20)), type="impression")
    assert set(map(aisle, shop.top(user="ann"))) == {"tea"}


def test_patched_weights_are_merged():
    shop = Shop()
    shop.retune(type_weights={"Wishlist": 3, "like": None})
    weights = shop.model.spec.type_weights
    assert (weights["wishlist"], weights["purchase"], "like" in weights) == (3, 4, False)


def test_patched_seen_types_apply_to_earlier_events():
    shop = busy_shop()
    shop.click("ann", "tea1", "tea2", type="view")
    shop.click("ann", "tea2", type="purchase")
    for types, left in (["purchase"], ["tea1"]), (["view"], []), ([], ["tea1", "tea2"]), (None, []):
        shop.retune(seen_types=types)
        assert sorted(shop.top(user="ann", candidate=["tea1", "tea2"])) == left


def test_more_types_than_bits_still_count_as_they_did_at_the_time():
    shop = Shop(seen_types=["t3", "t30"])
    for number in range(40):
        shop.click("ann", number, type=f"t{number}")
    assert {*map(str, range(40))} - set(shop.top(user="ann", n=50)) == {"3", "30"}


def test_play_counts_are_interest():
    shop, random = Shop(), np.random.default_rng(0)
    shop.learn([event | {"rating": int(random.lognormal(1, 1.3)) + 1} for event in visits()])
    shop.click("ann", "tea1", "tea2", rating=1)
    assert set(map(aisle, shop.top(user="ann"))) == {"tea"}


@pytest.mark.parametrize("place", [0, 3000])
def test_one_review_among_clicks_leaves_predictions_as_interest(place):
    plain, reviewed, events = busy_shop(), Shop(), visits()
    reviewed.learn([*events[:place], events[place] | {"rating": 5}, *events[place + 1 :]])
    for item in "tea7", "bike7":
        assert reviewed.rating("u0", item) == pytest.approx(plain.rating("u0", item), abs=0.15)


def test_a_newton_step_matches_one_written_with_matrices():
    random = np.random.default_rng(0)
    root, gradient = random.normal(size=(5, 5)), random.normal(size=3)
    covariance, weights = root @ root.T, np.ones(5, np.float32)
    padded = np.r_[gradient, 0, 0]
    posterior = np.linalg.inv(np.linalg.inv(covariance) + np.outer(padded, padded))
    blend.newton_step(weights, covariance, gradient, np.zeros(5))
    np.testing.assert_allclose(weights, 1 - posterior @ padded, rtol=1e-5)
    drifted = posterior + blend.DRIFT * (blend.VARIANCE * np.eye(5) - posterior)
    np.testing.assert_allclose(covariance, drifted, atol=1e-9)


def test_a_history_matches_a_list_kept_by_time():
    random, shop, latest = np.random.default_rng(0), Shop(), {}
    times = (START + 4000 * random.permutation(600)).tolist()
    for item, time in zip(random.integers(90, size=600).tolist(), times, strict=True):
        shop.click("ann", item, timestamp=time)
        latest[str(item)] = [*latest.get(str(item), []), time]
    shop.learn([{"user": n, "item": 0, "timestamp": max(times)} for n in range(2)])
    history = shop.history("ann")
    assert {item: e["visits"] for item, e in history.items()} == {
        item: len(each) for item, each in latest.items()
    }
    assert [*history] == sorted(latest, key=lambda item: -max(latest[item]))
