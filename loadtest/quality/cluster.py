"""Within-cluster sum of squares after one pass, over that of batch k-means, best of 10."""

import numpy as np
from sklearn.cluster import KMeans

from loadtest.quality.common import Result, data_sets, peers, scratch_model
from loadtest.quality.unsupervised import as_rows, fit, learn_once, read_table, worst_ratio

IN_ORDER = "cost ÷ batch"
SORTED = "cost ÷ batch, sorted by cluster"


def one_pass_cost(api, spec, table):
    with scratch_model(api, spec) as model:
        learn_once(api, model, as_rows(table))
        clusters = api.get(f"{model}/summary").raise_for_status().json()["clusters"]
    names = as_rows(table[:1])[0]
    centres = np.array([[cluster["centre"][name] for name in names] for cluster in clusters])
    return np.square(table[:, None] - centres).sum(axis=2).min(axis=1).sum()


def score(api, folder, spec):
    results = []
    for name, path in data_sets(folder / "cluster"):
        table, labels = read_table(path)
        k = len(set(labels))
        batch = KMeans(k, n_init=10, random_state=0)
        fit(batch, table)
        own = {"kind": "clusterer", "k": k, "scale": False, **spec}
        rivals = peers(folder, "cluster", name)
        best = min(rivals, key=rivals.get, default="")
        ratio = one_pass_cost(api, own, table) / batch.inertia_
        results.append(Result(name, IN_ORDER, ratio, best, rivals.get(best)))
        ratio = one_pass_cost(api, own, table[labels.argsort(kind="stable")]) / batch.inertia_
        results.append(Result(name, SORTED, ratio))
    yield from results
    yield worst_ratio(results, SORTED)
    yield worst_ratio(results, IN_ORDER)
