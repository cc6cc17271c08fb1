from itertools import combinations

import numpy as np
import pytest
import scipy.sparse
from sklearn.cluster import SpectralClustering
from sklearn.datasets import make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from rillet.errors import Invalid
from rillet.learners.common.local_moves import improved
from rillet.learners.graph.embedding import lowest_modes
from rillet.learners.registry import parse_spec
from tests.support import estimator, learn, predict

each_algorithm = pytest.mark.parametrize("algorithm", ["ncut", "ratiocut", "symnmf"])


def planted(size, k, count, mixing, seed=0):
    """Pairs of nodes; node n is in group n % k."""
    random = np.random.default_rng(seed)
    groups = random.integers(k, size=(count, 2))
    groups[:, 1] = np.where(random.random(count) < mixing, groups[:, 1], groups[:, 0])
    pairs = random.integers(size // k, size=(count, 2)) * k + groups
    return pairs[pairs[:, 0] != pairs[:, 1]].tolist()


def matrix(pairs, size):
    half = scipy.sparse.csr_array((np.ones(len(pairs)), tuple(np.transpose(pairs))), (size, size))
    return half + half.T


def edges(pairs, **extra):
    return [{"source": source, "target": target, **extra} for source, target in pairs]


def graph_of(pairs, **keys):
    model = estimator("graph", **keys)
    learn(model, edges(pairs))
    return model


def clusters(model, nodes):
    return [answer["cluster"] for answer in predict(model, [{"node": node} for node in nodes])]


@each_algorithm
def test_finds_planted_groups_as_scikit_learn_does(algorithm):
    pairs, groups = planted(200, 4, 1200, 0.3), np.arange(200) % 4
    peer = SpectralClustering(4, affinity="precomputed", random_state=0)
    best = adjusted_rand_score(groups, peer.fit_predict(matrix(pairs, 200).toarray()))
    model = graph_of(pairs, algorithm=algorithm, k=4)
    assert adjusted_rand_score(groups, clusters(model, range(200))) > best - 0.05


@each_algorithm
def test_fringes_do_not_become_communities(algorithm):
    fringes = [("a", "b"), (0, "c"), ("c", "d"), ("d", "e"), ("f", "f")]
    model = graph_of(fringes + planted(60, 2, 400, 0.2), algorithm=algorithm, k=2)
    assert adjusted_rand_score(np.arange(60) % 2, clusters(model, range(60))) == 1
    assert None not in clusters(model, "abcdef")


def test_a_neighbour_graph_of_rings():
    table, rings = make_circles(200, noise=0.03, factor=0.4, random_state=0)
    pairs = np.transpose(kneighbors_graph(table, 6).nonzero())
    model = graph_of(np.random.default_rng(0).permutation(pairs).tolist(), k=2)
    assert adjusted_rand_score(rings, clusters(model, range(200))) == 1


def test_weights_decide_and_add_up_in_either_direction():
    model = estimator("graph", k=2)
    learn(model, edges(["ab", "cd"], weight=5) + edges(["bc", "da"]) + edges(["az"], weight=0))
    a, b, c, d, z = clusters(model, "abcdz")
    assert (a == b != c == d) and z is None
    learn(model, edges(["cb", "ad", "bc", "da"] * 5))
    a, b, c, d = clusters(model, "abcd")
    assert a == d != b == c
    assert model.summary()["edges"] == 4


def test_numbers_last_and_a_newcomer_is_placed_before_the_next_solve():
    pairs = planted(60, 3, 1500, 0.05)
    model = graph_of(pairs[:400], k=3)
    numbers = clusters(model, range(60))
    learn(model, edges(pairs[400:]))
    assert clusters(model, range(60)) == numbers
    solved_at = model.summary()["solved_at"]
    said = learn(model, edges([("new", 1)]))
    assert said == [{"source_cluster": None, "target_cluster": numbers[1]}]
    assert clusters(model, ["new"]) == [numbers[1]]
    learn(model, edges([("new", 2), (5, "new")]))
    assert clusters(model, ["new"]) == [numbers[2]]
    assert model.summary()["solved_at"] == solved_at


def test_a_node_between_two_cliques_belongs_to_both():
    pairs = [*combinations("abcde", 2), *combinations("vwxyz", 2), "ma", "mb", "my", "mz"]
    model = graph_of(pairs, algorithm="symnmf", k=2)
    middle, inner, unknown = predict(model, [{"node": node} for node in ("m", "c", "?")])
    assert middle["memberships"] == pytest.approx([0.5, 0.5], abs=0.1)
    assert inner["memberships"][inner["cluster"]] > 0.95
    assert unknown == {"cluster": None, "memberships": None}


def test_summary_names_members_by_their_exact_ids():
    left, right = [42, "007", "7"], ["a/b", "Åsa", "åsa"]
    summary = graph_of([*combinations(left, 2), *combinations(right, 2)], k=2).summary()
    members = sorted(sorted(community["members"]) for community in summary["communities"])
    assert members == [["007", "42", "7"], right]
    assert summary["modularity"] == pytest.approx(0.5)


def test_an_evicted_node_takes_its_edges_with_it():
    model = graph_of(combinations("abcd", 2), k=2, max_nodes=6)
    learn(model, edges([*combinations("uvw", 2), *combinations("xyz", 2)]))
    summary = model.summary()
    assert (summary["nodes"], summary["edges"], summary["evicted_nodes"]) == (6, 6, 4)
    assert summary["modularity"] == pytest.approx(0.5)
    assert clusters(model, "abcd") == [None] * 4


def test_memory_levels_off_with_ever_new_nodes():
    model, sizes = estimator("graph", k=2, max_nodes=100, max_edges=80), []
    for start in range(0, 12_000, 3000):
        learn(model, edges((node, node + 1) for node in range(start, start + 3000)))
        sizes.append(model.array_bytes())
    assert max(sizes) < 1.2 * sizes[0]


def test_caps_can_be_lowered():
    model = graph_of([*combinations("abc", 2), *combinations("xyz", 2)], k=2)
    model.learner.retune(parse_spec(model.spec.as_json() | {"max_nodes": 3, "max_edges": 2}))
    learn(model, edges(["yz"]))
    summary = model.summary()
    assert (summary["nodes"], summary["edges"]) == (3, 2)
    assert {name for c in summary["communities"] for name in c["members"]} == set("xyz")


@pytest.mark.parametrize(
    ("event", "field"),
    [({"source": 1}, "target"), ({"source": 1, "target": 2, "weight": -1}, "weight")],
)
def test_bad_edges_are_refused(event, field):
    with pytest.raises(Invalid) as refusal:
        learn(estimator("graph"), [event])
    assert refusal.value.field == field


@each_algorithm
def test_extreme_weights_leave_the_communities_whole(algorithm):
    model = estimator("graph", algorithm=algorithm, k=2)
    learn(model, edges([(0, 2)], weight=1.7e308) + edges([(1, 3)], weight=1e-25))
    learn(model, edges(planted(20, 2, 150, 0)))
    assert adjusted_rand_score(np.arange(20) % 2, clusters(model, range(20))) == 1


def test_iterated_modes_span_the_exact_ones():
    graph = matrix(planted(400, 4, 4000, 0.2), 400)
    degrees = graph.sum(axis=1)
    laplacian = np.eye(400) - graph.toarray() / np.sqrt(np.outer(degrees, degrees))
    found = lowest_modes(graph, degrees, degrees, np.zeros(400, int), 4, np.random.default_rng(0))
    cosines = np.linalg.svd(found.T @ np.linalg.eigh(laplacian)[1][:, :4], compute_uv=False)
    assert cosines.min() > 0.999


def test_moves_stop_where_no_single_one_lowers_the_normalised_cut():
    graph = matrix(planted(30, 3, 200, 0.3), 30)
    degrees = graph.sum(axis=1)

    def cut(labels):
        members = np.eye(3)[labels]
        return 3 - ((members.T @ graph @ members).diagonal() / (degrees @ members)).sum()

    labels = improved(graph, degrees, np.arange(30) // 10)
    moved = [np.where(np.arange(30) == node, to, labels) for node in range(30) for to in range(3)]
    assert cut(labels) == pytest.approx(min(map(cut, moved)))
