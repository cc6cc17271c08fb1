import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from rillet.errors import Invalid
from tests.learners.tables import answers, events_of, fitted, table_of
from tests.support import estimator, learn, predict

CORNERS = [[0, 0], [10, 0], [0, 10]]


def centres(model):
    return table_of(cluster["centre"] for cluster in model.summary()["clusters"])


def clusters(model, events):
    return [answer["cluster"] for answer in predict(model, events)]


@pytest.mark.parametrize("order", ["shuffled", "by cluster", "along a field"])
@pytest.mark.parametrize(
    ("sizes", "width", "spread"),
    [([150] * 20, 2, 0.5), ([4000, 2000, 40, 30, 20], 3, 0.6), ([400] * 6, 12, 5.0)],
    ids=["many", "unequal", "overlapping"],
)
def test_one_pass_costs_what_batch_kmeans_does(sizes, width, spread, order):
    table, labels = make_blobs(sizes, width, cluster_std=spread, random_state=3)
    keys = {"shuffled": np.arange(len(table)), "by cluster": labels, "along a field": table[:, 0]}
    model = fitted("clusterer", table[keys[order].argsort()], k=len(sizes), scale=False)
    cost = np.square(answers(model, table, "distance")).sum()
    assert cost < 1.02 * KMeans(len(sizes), n_init=10, random_state=0).fit(table).inertia_


def test_summary_is_exact_and_in_the_users_units():
    table, labels = make_blobs(2000, centers=CORNERS, cluster_std=0.5, random_state=0)
    table = table * [1, 1000] + [1.7e9, 0]
    model = fitted("clusterer", table, k=3, scale=False, seed=1)
    assert sum(cluster["size"] for cluster in model.summary()["clusters"]) == 2000

    model = fitted("clusterer", table, k=3)
    found = answers(model, table, "cluster")
    assert adjusted_rand_score(labels, found) == 1
    means = np.array([table[found == cluster].mean(axis=0) for cluster in range(3)])
    np.testing.assert_allclose(centres(model), means, rtol=0, atol=1e-4)
    summary = model.summary()
    assert [cluster["size"] for cluster in summary["clusters"]] == np.bincount(found).tolist()
    scaled_cost = np.square((table - means[found]) / table.std(axis=0)).sum()
    assert summary["cost"] == pytest.approx(scaled_cost, rel=0.02)


def test_distance_is_to_the_centre_over_the_fields_given():
    model = estimator("clusterer", k=2, scale=False)
    first, *_ = learn(model, [{"a": 0, "b": 0}, {"a": 100, "b": 50}] * 10)
    assert first == {"cluster": None, "distance": None}
    assert predict(model, [{"a": 3, "b": 4}, {"b": 48}]) == [
        {"cluster": 0, "distance": pytest.approx(5)},
        {"cluster": 1, "distance": pytest.approx(2)},
    ]


def test_cluster_numbers_last():
    table, _ = make_blobs(5000, centers=CORNERS, random_state=1)
    model = fitted("clusterer", table[:100], k=3)
    numbers = answers(model, np.array(CORNERS), "cluster").tolist()
    assert sorted(numbers) == [0, 1, 2]
    for part in np.array_split(table[100:], 20):
        learn(model, events_of(part))
        assert answers(model, np.array(CORNERS), "cluster").tolist() == numbers


def test_half_life_follows_moving_clusters_under_their_numbers():
    table, _ = make_blobs(6000, centers=[[0, 0], [0, 10]], cluster_std=0.5, random_state=2)
    table[:, 0] += np.linspace(0, 30, len(table))
    model = fitted("clusterer", table[:200], k=2, scale=False, half_life=100)
    start = centres(model)
    learn(model, events_of(table[200:]))
    np.testing.assert_allclose(centres(model), start + np.array([28.7, 0]), atol=0.6)


def test_categories_count_as_much_as_numbers():
    random = np.random.default_rng(0)
    plans = random.integers(3, size=900)
    events = [
        {"plan": "abc"[plan], "region": "xyz"[plan], "app": "same", "noise": random.normal(0, 1e6)}
        for plan in plans
    ]
    model = estimator("clusterer", k=3, half_life=333)
    learn(model, events)
    assert adjusted_rand_score(plans, clusters(model, events)) == 1


@pytest.mark.parametrize("as_text", [True, False], ids=["text", "sparse counts"])
def test_documents_fall_into_their_topics(as_text):
    random = np.random.default_rng(0)
    topics = random.integers(3, size=400)
    documents = [[f"w{topic}n{word}" for word in random.integers(30, size=8)] for topic in topics]
    events = [{"text": " ".join(d)} if as_text else dict.fromkeys(d, 1) for d in documents]
    model = estimator("clusterer", k=3)
    learn(model, events)
    assert adjusted_rand_score(topics, clusters(model, events)) > 0.95


def test_a_centre_is_the_mean_of_the_values_that_were_there():
    model = estimator("clusterer", k=1)
    learn(model, [{"a": 1}] * 100 + [{"a": 3, "late": 50}, {"a": 3, "late": 70}] * 50)
    assert model.summary()["clusters"][0]["centre"] == pytest.approx({"a": 2, "late": 60})


def test_weights_count_and_a_weight_of_zero_teaches_nothing():
    model = estimator("clusterer", k=1, weight_field="w")
    learn(model, [{"a": 9, "b": 1, "w": 0}, {"a": 0, "w": 3}, {"a": 4, "w": 1}])
    [cluster] = model.summary()["clusters"]
    assert (cluster["size"], cluster["centre"]) == (4, {"a": 1})


def test_one_wild_value_costs_no_cluster():
    table, labels = make_blobs(600, centers=CORNERS, random_state=0)
    spoilt = table.copy()
    spoilt[[0, 300], 0] = 1e200
    model = fitted("clusterer", spoilt, k=3)
    assert adjusted_rand_score(labels, answers(model, table, "cluster")) == 1


def test_a_lasting_change_of_magnitude_is_believed():
    model = estimator("clusterer", k=2, scale=False)
    learn(model, [{"x0": 1}] * 100 + [{"x0": 1e9}] * 20)
    np.testing.assert_allclose(centres(model), [[1], [1e9]])


def test_ever_new_categories_take_bounded_memory():
    model = estimator("clusterer", k=2)
    learn(model, [{"id": f"a{row}"} for row in range(2000)])
    settled = model.learner.array_bytes()
    learn(model, [{"id": f"b{row}"} for row in range(2000)])
    assert model.learner.array_bytes() == settled < 2_000_000


@pytest.mark.parametrize("keys", [{"k": 0}, {"k": 257}, {"half_life": 0}])
def test_settings_out_of_bounds_are_named(keys):
    with pytest.raises(Invalid, match=next(iter(keys))):
        estimator("clusterer", **keys)
