"""Reconstruction RMSE after one pass, over that of scikit-learn's batch PCA and NMF."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import NMF, PCA, IncrementalPCA, MiniBatchNMF

from loadtest.quality.common import Result, data_sets, scratch_model
from loadtest.quality.unsupervised import (
    ROWS_PER_REQUEST,
    as_rows,
    ask,
    fit,
    learn_once,
    own_rates,
    peer_rate,
    read_table,
    worst_ratio,
)

MEASURES = {"pca": "PCA RMSE ÷ batch", "nmf": "NMF RMSE ÷ batch"}


def peer_error(peer, table):
    return np.linalg.norm(table - peer.inverse_transform(peer.transform(table)))


def contenders(k):
    """Rillet's spec, the batch reference and a streaming peer that makes one pass."""
    pca = {"kind": "pca", "k": k, "scale": False}
    yield pca, PCA(k), IncrementalPCA(k, batch_size=ROWS_PER_REQUEST)
    batch = NMF(k, init="nndsvda", max_iter=1000, random_state=0)
    yield {"kind": "nmf", "k": k}, batch, MiniBatchNMF(k, max_iter=1, random_state=0)


def score(api, folder, spec):
    tables = {name: read_table(path)[0] for name, path in data_sets(folder / "cluster")}
    results = []
    for name, table in (tables | {"digits": load_digits().data}).items():
        rows = as_rows(table)
        for own, batch, peer in contenders(max(table.shape[1] // 4, 1)):
            with scratch_model(api, own | spec) as model:
                rate = learn_once(api, model, rows)
                answers = ask(api, model, rows, reconstruct="true")
                rates = own_rates(api, model, rows, rate)
            rebuilt = [[answer["reconstruction"][field] for field in rows[0]] for answer in answers]
            fit(batch, table)
            note = f"k = {own['k']}; {rates}; {peer_rate(peer, table, rows)}"
            least = peer_error(batch, table)
            ratio = np.linalg.norm(table - rebuilt) / least
            rival = type(peer).__name__, peer_error(peer, table) / least
            results.append(Result(name, MEASURES[own["kind"]], ratio, *rival, note))
    yield from results
    yield from (worst_ratio(results, measure) for measure in MEASURES.values())
