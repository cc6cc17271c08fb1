"""The Numenta Anomaly Benchmark's standard profile (Lavin and Ahmad, 2015)."""

import json
from datetime import datetime
from typing import NamedTuple

import numpy as np

from loadtest.quality.common import Result, data_sets, predict_then_learn, read_rows, scratch_model

PROBATION_SHARE, MAX_PROBATION = 0.15, 750
OUTSIDE = -1


class Rewards(NamedTuple):
    """For each row after probation: what flagging it earns, and its window."""

    first_row: int
    earned: np.ndarray
    windows: np.ndarray


def _scaled_sigmoid(position):
    return np.where(position > 3, -1.0, -np.tanh(2.5 * position))


def rewards_of(size, windows, costs):
    """`windows` holds the first and last row of each, in order."""
    rows = np.arange(size)
    earned, numbers = np.full(size, -costs["fpWeight"]), np.full(size, OUTSIDE)
    for number, (first, last) in enumerate(windows):
        width = last - first + 1
        inside = (rows[first : last + 1] - last - 1) / width
        earned[first : last + 1] = costs["tpWeight"] * _scaled_sigmoid(inside) / _scaled_sigmoid(-1)
        numbers[first : last + 1] = number
        past = (rows[last + 1 :] - last) / (width - 1)
        earned[last + 1 :] = costs["fpWeight"] * _scaled_sigmoid(past)
    first_row = min(int(PROBATION_SHARE * size), MAX_PROBATION)
    return Rewards(first_row, earned[first_row:], numbers[first_row:])


def sweep(corpus, costs):
    """Each threshold, highest first, and the corpus's score when rows at or above it are flagged.

    `corpus` pairs each series' scores with its rewards. Flagging nothing scores 0, and flagging
    only the start of each window 100.
    """
    levels, gains, window_count = [], [], 0
    for scores, rewards in corpus:
        scores = np.asarray(scores, float)[rewards.first_row :]
        outside = rewards.windows == OUTSIDE
        levels.append(scores[outside])
        gains.append(rewards.earned[outside])
        for number in np.unique(rewards.windows[~outside]):
            inside = np.flatnonzero(rewards.windows == number)
            inside = inside[np.argsort(-scores[inside])]
            # A window counts once, for its earliest flag, and is a miss until it has one.
            best = np.maximum.accumulate(rewards.earned[inside])
            levels.append(scores[inside])
            gains.append(np.diff(best, prepend=-costs["fnWeight"]))
            window_count += 1
    levels, gains = np.concatenate(levels), np.concatenate(gains)
    order = np.argsort(-levels)
    levels, totals = levels[order], np.cumsum(gains[order])
    last_of_level = np.append(levels[1:] < levels[:-1], True)
    perfect = window_count * (costs["tpWeight"] + costs["fnWeight"])
    return levels[last_of_level], 100 * totals[last_of_level] / perfect


def _window_rows(rows, windows):
    row_at = {}
    for number, row in enumerate(rows):
        row_at.setdefault(datetime.fromisoformat(row["timestamp"]), number)
    return [[row_at[datetime.fromisoformat(edge)] for edge in window] for window in windows]


def score(api, folder, spec):
    folder = folder / "timeseries"
    windows = json.loads((folder / "combined_windows.json").read_text())
    costs = json.loads((folder / "profiles.json").read_text())["standard"]["CostMatrix"]
    published = json.loads((folder / "final_results.json").read_text())
    by_score, by_flag = [], []
    for name, path in data_sets(folder):
        rows = [{key: row[key] for key in ("timestamp", "value")} for row in read_rows(path)]
        with scratch_model(api, {"kind": "anomaly", "algorithm": "series", **spec}) as model:
            answers = predict_then_learn(api, model, rows)
        edges = _window_rows(rows, windows[name.replace("__", "/", 1) + ".csv"])
        rewards = rewards_of(len(rows), edges, costs)
        by_score.append(([answer["score"] for answer in answers], rewards))
        by_flag.append(([answer["is_anomaly"] for answer in answers], rewards))
    data = f"{len(by_score)} series"
    levels, totals = sweep(by_flag, costs)
    yield Result(data, "NAB standard, is_anomaly", float(totals[levels > 0].sum()))
    levels, totals = sweep(by_score, costs)
    peer = max(published, key=lambda name: published[name]["standard"])
    note = f"one threshold for all series: {levels[totals.argmax()]:.3g}"
    yield Result(data, "NAB standard", float(totals.max()), peer, published[peer]["standard"], note)
