"""What can be read from two classes' counts by the log odds that the second was given."""

import numpy as np

from rillet.kernels import F64, Array
from rillet.learners.base import Json
from rillet.metrics.tally import Measures

ODDS_BINS = 1024
BINS_PER_NAT = 32
"""Bins of log odds stay narrow near 0 and 1, where a rare class's probabilities lie."""
CUTS = (1e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, *(n / 10 for n in range(1, 10)), 0.95, 0.99)
"""The probabilities at which the tables have a row."""


def _rising(bins: Array, positive: int) -> F64:
    """Negatives and positives, in rising order of the positive class's probability."""
    return np.array(bins if positive else bins[::-1, ::-1], np.float64)


def _chances(places: Array) -> F64:
    chances: F64 = 1 / (1 + np.exp((ODDS_BINS // 2 - places) / BINS_PER_NAT))
    return chances


def areas(bins: Array, positive: int) -> Measures:
    """ROC AUC and average precision. Here the bins can be any that rise."""
    if positive < 0 or not bins.any(axis=1).all():
        return {"roc_auc": None, "pr_auc": None}
    negatives, positives = _rising(bins, positive)[:, ::-1]
    found, mistaken = np.cumsum(positives), np.cumsum(negatives)
    return {
        "roc_auc": float(negatives @ (found - positives / 2) / (found[-1] * mistaken[-1])),
        "pr_auc": float(positives @ (found / np.maximum(found + mistaken, 1)) / found[-1]),
    }


def thresholds(bins: Array, positive: int, in_use: float) -> list[Json]:
    """What each would have flagged. Events count as spread evenly within their bin."""
    counts, cuts = _rising(bins, positive), sorted({*CUTS, in_use})
    edges = _chances(np.arange(ODDS_BINS + 1.0))
    above = np.pad(counts[:, ::-1].cumsum(axis=1)[:, ::-1], ((0, 0), (0, 1)))
    mistaken, found = (np.interp(cuts, edges, own).tolist() for own in above)
    events, positives = float(counts.sum()), float(counts[1].sum())
    return [
        {
            "threshold": cut,
            "precision": right / (right + wrong) if right + wrong else None,
            "recall": right / positives if positives else None,
            "flagged": (right + wrong) / max(events, 1),
        }
        for cut, right, wrong in zip(cuts, found, mistaken, strict=True)
    ]


def calibration(bins: Array, positive: int) -> list[Json]:
    """For each range of probabilities that has been given: their mean, and the share that held."""
    counts, chances = _rising(bins, positive), _chances(np.arange(ODDS_BINS) + 0.5)
    ranges, events = np.searchsorted(CUTS, chances), counts.sum(axis=0)
    sums = (np.bincount(ranges, own).tolist() for own in (events * chances, counts[1], events))
    return [
        {"predicted": predicted / count, "observed": observed / count, "events": int(count)}
        for predicted, observed, count in zip(*sums, strict=True)
        if count
    ]
