import numpy as np
import pytest

from rillet.learners.recommend import ratings
from tests.learners.recommend.shop import Shop, aisle, busy_shop, listings, reviews


def low_rank_events(count, offset=3.0, unit=1.0):
    random = np.random.default_rng(0)
    users, items = random.normal(size=(80, 2)), random.normal(size=(50, 2))
    pairs = random.integers([80, 50], size=(count, 2)).tolist()
    return [
        {
            "user": u,
            "item": i,
            "rating": offset + unit * (users[u] @ items[i] + random.normal(0, 0.1)),
        }
        for u, i in pairs
    ]


def rmse(predicted, events):
    return np.sqrt(np.mean((np.array(predicted) - [event["rating"] for event in events]) ** 2))


def test_a_step_matches_a_kalman_filter_written_with_matrices():
    shop = Shop(algorithm="factorization", factors=3)
    shop.learn(reviews(500))
    state = shop.learner.memory.model().ratings
    user, item, own, its = (
        state.users[0],
        state.items[0],
        state.user_factors[0],
        state.item_factors[0],
    )
    first = reviews(1)[0]

    def estimates():
        terms = [user[name] for name in ("bias", "short_bias", "slope", "affinity")] + [
            item["bias"]
        ]
        return np.hstack([np.array(terms).T, own, its]).astype(float)

    means, variances = estimates()
    kept = ratings.SHORT_BIAS_KEPT
    means[1] *= kept
    variances[1] = kept**2 * variances[1] + (1 - kept**2) * ratings.SHORT_BIAS_PRIOR
    variances[[0, 4]] += ratings.BIAS_DRIFT
    covariance = np.diag(variances)
    covariance[0, 1] = covariance[1, 0] = kept * user["bias_covariance"]
    popularity = np.log1p(item["count"]) - user["usual_popularity"]
    bias, short_bias, slope, affinity, item_bias = means[:5]
    standard = bias + short_bias + (1 + slope) * item_bias + affinity * popularity + own[0] @ its[0]
    gradient = np.array([1, 1, item_bias, popularity, 1 + slope, *its[0], *own[0]])
    gain = covariance @ gradient / (gradient @ covariance @ gradient + ratings.NOISE)
    given = np.array([event["rating"] for event in reviews(500)] + [3])

    [predicted] = shop.learn([first | {"rating": 3}])

    assert predicted == pytest.approx(max(given[:-1].mean() + given[:-1].std() * standard, 1), 1e-5)
    error = (3 - given.mean()) / given.std() - standard
    expected = means + gain * error, np.diag(covariance - np.outer(gain, gradient @ covariance))
    np.testing.assert_allclose(estimates(), expected, atol=1e-5)


@pytest.mark.parametrize(("offset", "unit"), [(3, 1), (0, 1e-4), (-500, 100), (1e9, 1e6)])
def test_low_rank_ratings_are_learned_on_any_scale(offset, unit):
    events = low_rank_events(8000, offset, unit)
    predicted = Shop(algorithm="factorization").learn(events)
    assert rmse(predicted[-1000:], events[-1000:]) < 0.35 * unit


def test_strangers_get_the_items_standing_or_the_mean():
    shop = Shop(algorithm="factorization")
    marks = {"good": 5, "poor": 2}
    shop.learn([{"user": u, "item": i, "rating": marks[i]} for u in range(200) for i in marks])
    assert shop.rating("stranger", "good") == pytest.approx(5, abs=0.3)
    assert shop.rating("stranger", "poor") == pytest.approx(2, abs=0.3)
    assert shop.rating("stranger", "unheard of") == pytest.approx(3.5)
    assert shop.top(user="stranger") == ["good", "poor"]


def test_one_wild_rating_does_not_spoil_later_ones():
    events = low_rank_events(5000)
    calm, shocked = Shop(), Shop()
    shocked.learn([*events[:4000], events[0] | {"rating": 1e200}])
    calm.learn(events[:4000])
    later = events[4000:]
    assert rmse(shocked.learn(later), later) < 1.1 * rmse(calm.learn(later), later)


@pytest.mark.parametrize("row", [0, 1, 4])
@pytest.mark.parametrize("absurd", [3e6, -3e6, 1e200])
def test_an_absurd_early_rating_does_not_skew_the_scale(row, absurd):
    events = low_rank_events(3000)
    spoiled = [*events[:row], events[row] | {"rating": absurd}, *events[row + 1 :]]
    calm, shocked = (rmse(Shop().learn(each)[2000:], events[2000:]) for each in (events, spoiled))
    assert shocked < 1.1 * calm


def test_a_rare_rating_keeps_its_value():
    shop = Shop()
    shop.learn([{"user": n % 37, "item": n % 100, "rating": n % 100 == 50} for n in range(5000)])
    assert shop.rating(1, 50) > 0.8
    assert shop.rating(1, 51) < 0.1


def test_a_weight_of_zero_teaches_nothing():
    shop = Shop(weight_field="w")
    shop.click("ann", "tea", rating=1, w=0)
    assert shop.learner.counts()["users"] == 0


def test_factorization_ranks_unseen_items_by_rating():
    shop = Shop(algorithm="factorization")
    shop.learn(reviews(4000))
    seen = {event["item"] for event in reviews(4000) if event["user"] == "u1"}
    items = shop.reply(user="u1", n=5)["items"]
    assert {aisle(entry["item"]) for entry in items} == {"bike"}
    assert not seen & {entry["item"] for entry in items}
    assert items[0]["score"] == pytest.approx(shop.rating("u1", items[0]["item"]))
    assert set(map(aisle, shop.similar("yarn3"))) == {"yarn"}


def test_factorization_learns_from_clicks_alone():
    shop = Shop(algorithm="factorization")
    random = np.random.default_rng(0)
    pairs = random.integers([40, 30], size=(600, 2)).tolist()
    shop.learn([{"user": u, "item": f"{('tea', 'bike')[u % 2]}{n}"} for u, n in pairs * 3])
    assert set(map(aisle, shop.top(user=1, n=5))) == {"bike"}
    assert 0 <= shop.rating(1, "tea1") < shop.rating(1, "bike1") <= 1


def test_clicks_do_not_bend_the_ratings_that_follow():
    clicked, fresh = busy_shop(), Shop()
    later = reviews(3000)[1000:]
    errors = [rmse(shop.learn(reviews(3000))[1000:], later) for shop in (clicked, fresh)]
    assert errors[0] == pytest.approx(errors[1], rel=0.1)


@pytest.mark.parametrize("listed_first", [True, False])
def test_an_untouched_item_is_rated_by_its_features(listed_first):
    shop = Shop()
    steps = [lambda: shop.upsert(listings()), lambda: shop.learn(reviews())]
    for step in steps if listed_first else steps[::-1]:
        step()
    shop.upsert([{"item": "new", "categories": ["bike"]}])
    assert shop.rating("u1", "new") > 3.5
    assert shop.rating("u2", "new") < 2
