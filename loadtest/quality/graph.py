"""Adjusted Rand index of the nodes that have edges, beside SpectralClustering on the adjacency."""

import numpy as np
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

from loadtest.quality.common import Result, data_sets, read_rows, scratch_model
from loadtest.quality.unsupervised import ask, learn_once, own_rates, peer_rate, worst_gap


def adjacency(edges):
    """The nodes, and their symmetric matrix without loops."""
    pairs = [(edge["source"], edge["target"]) for edge in edges if edge["source"] != edge["target"]]
    nodes, ends = np.unique(pairs, return_inverse=True)
    matrix = np.zeros((len(nodes), len(nodes)))
    np.add.at(matrix, tuple(ends.T), 1)
    return nodes.tolist(), matrix + matrix.T


def score(api, folder, spec):
    results = []
    for name, path in data_sets(folder / "graph"):
        edges = read_rows(path)
        groups = {
            row["node"]: row["y"] for row in read_rows(path.with_name(f"{name}.labels.csv.gz"))
        }
        nodes, matrix = adjacency(edges)
        labels, k = [groups[node] for node in nodes], len(set(groups.values()))
        with scratch_model(api, {"kind": "graph", "k": k, **spec}) as model:
            rate = learn_once(api, model, edges)
            answers = ask(api, model, [{"node": node} for node in nodes])
            rates = own_rates(api, model, edges, rate)
        peer = SpectralClustering(k, affinity="precomputed", random_state=0)
        note = f"{rates}; {peer_rate(peer, matrix, edges)}"
        value = adjusted_rand_score(labels, [answer["cluster"] for answer in answers])
        peer_value = adjusted_rand_score(labels, peer.labels_)
        results.append(Result(name, "ARI", value, "SpectralClustering", peer_value, note))
    yield from results
    yield worst_gap(results)
