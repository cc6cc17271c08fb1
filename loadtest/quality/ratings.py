"""RMSE of ratings, each predicted before it is learned, beside River's tuned BiasedMF."""

import math
import statistics

from loadtest.quality.common import (
    Result,
    data_sets,
    peers,
    predict_then_learn,
    read_rows,
    scratch_model,
)

ROWS = 100_000
PEER = "river_biased_mf"


def score(api, folder, spec):
    ratios = []
    for name, path in data_sets(folder / "recommend"):
        rows = read_rows(path)[:ROWS]
        if "rating" not in rows[0]:
            continue
        with scratch_model(api, {"kind": "recommender"} | spec) as model:
            answers = predict_then_learn(api, model, rows)
        errors = (a["rating"] - float(row["rating"]) for a, row in zip(answers, rows, strict=True))
        rmse = math.sqrt(statistics.fmean(error**2 for error in errors))
        peer_rmse = peers(folder, "recommend", name).get(PEER)
        if peer_rmse:
            ratios.append(rmse / peer_rmse)
        yield Result(name, "RMSE", rmse, PEER if peer_rmse else "", peer_rmse)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        yield Result("all", "RMSE / peer's, geometric mean", mean, note=f"worst {max(ratios):.3f}")
