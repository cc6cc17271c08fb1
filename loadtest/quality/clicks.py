"""Whether predicted click rates hold on a steady stream, and how well impressions are ranked.

The log odds are a random table over segments and categories, plus an effect of the position.
"""

import numpy as np
from sklearn.metrics import roc_auc_score

from loadtest.quality.common import Result, post_rows, scratch_model

SEGMENTS, CATEGORIES, POSITIONS = 12, 20, 8
IMPRESSIONS, FIRST_PROBE, PROBE_EVERY, PROBE_ROWS = 600_000, 200_000, 10_000, 5000
SEEDS = 3


def impressions(random, table, count):
    """Events, and each one's true chance of a click."""
    segment, category, position = (
        random.integers(n, size=count) for n in (*table.shape, POSITIONS)
    )
    chances = 1 / (1 + np.exp(3.95 + 0.15 * position - table[segment, category]))
    columns = segment, category, position, random.random(count) < chances
    rows = zip(*(column.tolist() for column in columns), strict=True)
    events = [
        {"segment": f"s{s}", "category": f"c{c}", "position": p, "y": y} for s, c, p, y in rows
    ]
    return events, chances


def auc_gain(scores, chances):
    """Over 0.5, with each row counted as a click and as none by its true chance."""
    truths = np.repeat([1, 0], len(scores))
    weights = np.concatenate([chances, 1 - chances])
    return roc_auc_score(truths, np.tile(scores, 2), sample_weight=weights) - 0.5


def score(api, folder, spec):
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        table = random.normal(0, 0.8, (SEGMENTS, CATEGORIES))
        probe, chances = impressions(random, table, PROBE_ROWS)
        rates, shares = [], []
        with scratch_model(api, {"kind": "classifier"} | spec) as model:
            for learned in range(PROBE_EVERY, IMPRESSIONS + 1, PROBE_EVERY):
                post_rows(api, f"{model}/events", impressions(random, table, PROBE_EVERY)[0])
                if learned >= FIRST_PROBE:
                    answers = post_rows(api, f"{model}/predict", probe)["predictions"]
                    given = np.array([answer["probabilities"]["true"] for answer in answers])
                    rates.append(given.mean() / chances.mean())
                    shares.append(auc_gain(given, chances) / auc_gain(chances, chances))
        spread = f"from {min(rates):.3f} to {max(rates):.3f}; the true rate is {chances.mean():.1%}"
        yield Result(f"seed {seed}", "predicted / true rate", np.mean(rates), note=spread)
        lowest = f"lowest {min(shares):.3f}"
        yield Result(f"seed {seed}", "share of the possible AUC", np.mean(shares), note=lowest)
