"""ROC AUC of every event's score, from the first event on. Labels are not sent."""

from statistics import fmean

import numpy as np
from scipy.stats import rankdata

from loadtest.quality.common import (
    Result,
    data_sets,
    peers,
    predict_then_learn,
    read_rows,
    scratch_model,
)


def roc_auc(scores, is_anomaly):
    anomalies, normal = is_anomaly.sum(), (~is_anomaly).sum()
    return float((rankdata(scores)[is_anomaly].mean() - (anomalies + 1) / 2) / normal)


def score(api, folder, spec):
    values, peer_values = [], {}
    for name, path in data_sets(folder / "anomaly"):
        rows = read_rows(path)
        is_anomaly = np.array([float(row.pop("y")) > 0 for row in rows])
        with scratch_model(api, {"kind": "anomaly", **spec}) as model:
            answers = predict_then_learn(api, model, rows)
        values.append(roc_auc([answer["score"] for answer in answers], is_anomaly))
        rivals = peers(folder, "anomaly", name)
        for peer, value in rivals.items():
            peer_values.setdefault(peer, []).append(value)
        best = max(rivals, key=rivals.get, default="")
        flagged = fmean(answer["is_anomaly"] for answer in answers)
        yield Result(name, "ROC AUC", values[-1], best, rivals.get(best), f"{flagged:.2%} flagged")
    means = {peer: fmean(scores) for peer, scores in peer_values.items()}
    best = max(means, key=means.get, default="")
    yield Result("mean", "ROC AUC", fmean(values), best, means.get(best))
