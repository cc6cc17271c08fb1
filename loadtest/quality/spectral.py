"""Adjusted Rand index on shapes, beside the best of several settings of SpectralClustering."""

from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score

from loadtest.quality.common import Result, data_sets, scratch_model
from loadtest.quality.unsupervised import (
    as_rows,
    ask,
    learn_once,
    own_rates,
    peer_rate,
    read_table,
    worst_gap,
)

PEER_SETTINGS = ({"affinity": "rbf"}, {"affinity": "nearest_neighbors"})


def score(api, folder, spec):
    results = []
    for name, path in data_sets(folder / "shapes"):
        table, labels = read_table(path)
        rows, k = as_rows(table), len(set(labels))
        own = {"kind": "clusterer", "algorithm": "spectral", "k": k, **spec}
        with scratch_model(api, own) as model:
            rate = learn_once(api, model, rows)
            clusters = [answer["cluster"] for answer in ask(api, model, rows)]
            rates = own_rates(api, model, rows, rate)
        rivals = []
        for settings in PEER_SETTINGS:
            peer = SpectralClustering(k, random_state=0, **settings)
            note = f"{rates}; {peer_rate(peer, table, rows)}"
            title = f"SpectralClustering, {peer.affinity}"
            rivals.append((title, adjusted_rand_score(labels, peer.labels_), note))
        best = max(rivals, key=lambda rival: rival[1])
        results.append(Result(name, "ARI", adjusted_rand_score(labels, clusters), *best))
    yield from results
    yield worst_gap(results)
