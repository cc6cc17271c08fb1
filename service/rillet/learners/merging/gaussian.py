"""Merges normal distributions exactly (Chan, Golub and LeVeque, 1979)."""

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F64, I64
from rillet.learners.anomaly.correlation import (
    HIGH_MEAN,
    HIGH_SQUARES,
    LOW_MEAN,
    LOW_SQUARES,
    PRODUCTS,
    WEIGHT,
    pair_count,
)
from rillet.learners.anomaly.gaussian import MEAN, SQUARES, GaussianDetector, Moments
from rillet.learners.common.scaling import ratio
from rillet.learners.merging.fork import Fork
from rillet.state.arrays import grown, roomy

_FIELD_AS_PAIR = [WEIGHT, MEAN, MEAN, SQUARES, SQUARES, SQUARES]
_PAIR_AS_FIELD = [WEIGHT, HIGH_MEAN, HIGH_SQUARES]
_FLIPPED = [WEIGHT, LOW_MEAN, HIGH_MEAN, LOW_SQUARES, HIGH_SQUARES, PRODUCTS]
_MEANS, _SQUARES = [HIGH_MEAN, LOW_MEAN], [HIGH_SQUARES, LOW_SQUARES]


def _pooled(pairs: F64, others: F64, sign: int = 1) -> F64:
    """The moments of both sets of events, or with a negative sign of the first less the second."""
    pooled = pairs + sign * others
    share = ratio(sign * others[:, [WEIGHT]], pooled[:, [WEIGHT]])
    gaps = others[:, _MEANS] - pairs[:, _MEANS]
    gain = pairs[:, [WEIGHT]] * share
    pooled[:, _MEANS] = pairs[:, _MEANS] + share * gaps
    pooled[:, _SQUARES] = (pooled[:, _SQUARES] + gain * gaps**2).clip(0)
    pooled[:, PRODUCTS] += gain[:, 0] * gaps.prod(axis=1)
    return pooled


def _gained(tip: F64, base: F64, count: int) -> F64:
    return _pooled(tip[:count], grown(base, count)[:count], sign=-1)


def _place(model: GaussianDetector, fork: Fork[GaussianDetector]) -> I64:
    """The model's slot for each of the tip's; negative where it has no room."""
    watched = fork.tip.numbers
    columns = fork.columns[watched.columns[: watched.used]].astype(np.int32)
    row = Sparse(np.array([0, len(columns)]), columns, np.zeros(len(columns)))
    model.numbers.place(row, fork.fields, learn=True)
    return model.numbers.slots[columns].astype(np.int64)


def merge(model: GaussianDetector, fork: Fork[GaussianDetector]) -> None:
    base, tip = fork.base.moments, fork.tip.moments
    slots = _place(model, fork)
    most_correlated, _ = model.max_correlated
    correlated = min(model.numbers.used, most_correlated)
    model.moments = Moments(
        grown(model.moments.fields, 1, roomy(model.numbers.used)),
        grown(model.moments.pairs, 1, pair_count(correlated)),
        model.moments.glitches,
    )
    [fields], [pairs] = model.moments.fields, model.moments.pairs

    new = _gained(tip.fields[0][:, _FIELD_AS_PAIR], base.fields[0][:, _FIELD_AS_PAIR], len(slots))
    placed = slots[slots >= 0]
    fields[placed] = _pooled(fields[placed][:, _FIELD_AS_PAIR], new[slots >= 0])[:, _PAIR_AS_FIELD]

    high, low = (slots[each] for each in np.tril_indices(min(len(slots), most_correlated), -1))
    new = _gained(tip.pairs[0], base.pairs[0], len(high))
    new[high < low] = new[high < low][:, _FLIPPED]
    high, low = np.maximum(high, low), np.minimum(high, low)
    kept = (low >= 0) & (high < correlated)
    places = (pair_count(high) + low)[kept]  # type: ignore[arg-type]
    pairs[places] = _pooled(pairs[places], new[kept])

    model.key_events += fork.tip.key_events - fork.base.key_events
    _follow_threshold(model, fork.tip)


def _follow_threshold(model: GaussianDetector, tip: GaussianDetector) -> None:
    """A threshold comes from the latest scores, and those are the tip's. Verdicts stay."""
    own, latest = model.tails.rows(), tip.tails.rows().copy()
    if latest["count"].any():
        latest["verdicts"] = own["verdicts"]
        if tip.spec.alert_rate != model.spec.alert_rate:
            latest["correction"] = latest["flags"] = 0
        own[:] = latest
