"""Error of a classifier that predicts each event before learning it, beside the best peer's."""

import math
from statistics import fmean, geometric_mean

from loadtest.quality.common import (
    Result,
    data_sets,
    peers,
    predict_then_learn,
    read_rows,
    scratch_model,
)

ROWS_PER_REQUEST = 5000
LEAST_PROBABILITY = 1e-6
"""What the log loss takes for a class that had not been seen yet."""


def answers_to(api, spec, rows):
    with scratch_model(api, spec) as model:
        return [
            answer
            for start in range(0, len(rows), ROWS_PER_REQUEST)
            for answer in predict_then_learn(api, model, rows[start : start + ROWS_PER_REQUEST])
        ]


def ratio_result(measure, ratios):
    worst = max(ratios, key=ratios.get)
    note = f"geometric mean; worst {ratios[worst]:.3f} ({worst})"
    return Result("all", f"{measure} / best peer's", geometric_mean(ratios.values()), note=note)


def score(api, folder, spec):
    ratios = {}
    for name, path in data_sets(folder / "classify"):
        rows = read_rows(path)
        answers = answers_to(api, {"kind": "classifier"} | spec, rows)
        pairs = [(row["y"].lower(), answer) for row, answer in zip(rows, answers, strict=True)]
        error = fmean(str(answer["label"]).lower() != truth for truth, answer in pairs)
        given = (
            {key.lower(): p for key, p in answer["probabilities"].items()}.get(truth, 0)
            for truth, answer in pairs
        )
        note = f"log loss {fmean(-math.log(max(p, LEAST_PROBABILITY)) for p in given):.3f}"
        if accuracies := peers(folder, "classify", name):
            peer = max(accuracies, key=accuracies.get)
            ratios[name] = error / (1 - accuracies[peer])
            yield Result(name, "error", error, peer, 1 - accuracies[peer], note)
        else:
            yield Result(name, "error", error, note=note)
    if ratios:
        yield ratio_result("error", ratios)
