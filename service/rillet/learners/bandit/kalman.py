"""Bayesian linear regression, one event at a time.

Weights are in blocks that are taken to be independent, as in the decoupled Kalman filter (Puskorius
and Feldkamp, 1991): dense blocks with a full covariance, and terms that each have a variance.
Variances are in units of the noise's, so that rewards need no scale.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, I32, inner_kernel
from rillet.learners.common.ids import NONE
from rillet.learners.common.linalg import dot
from rillet.state.records import RecordArray


class Terms(NamedTuple):
    """One row's. A term that is not known has the row NONE, no weight, and its prior variance."""

    rows: I32
    values: F32
    priors: F32

    @staticmethod
    def room_for(count: int) -> "Terms":
        return Terms(np.empty(count, np.int32), *np.empty((2, count), np.float32))


@inner_kernel(inline="llvm")
def term_variance(known: RecordArray, terms: Terms, at: int) -> float:
    """`known` has a `weight`, and the share of its prior variance that it has `lost`."""
    row, value = terms.rows[at], np.float64(terms.values[at])
    return float(terms.priors[at] * value * value * (1 if row == NONE else 1 - known[row].lost))


@inner_kernel
def weigh_terms(known: RecordArray, terms: Terms, count: int) -> tuple[float, float]:
    mean = variance = 0.0
    for at in range(count):
        mean += 0.0 if terms.rows[at] == NONE else known[terms.rows[at]].weight * terms.values[at]
        variance += term_variance(known, terms, at)
    return mean, variance


@inner_kernel
def update_terms(known: RecordArray, terms: Terms, count: int, error: float, total: float) -> None:
    """`total` is the variance of the error."""
    for at in range(count):
        term, value = known[terms.rows[at]], terms.values[at]
        gain = terms.priors[at] * (1 - term.lost) * value / total
        term.weight += gain * error
        term.lost += (1 - term.lost) * gain * value


@inner_kernel(reorders_sums=True)
def weigh_block(weights: F64, lost: F32, inputs: F32, gains: F32) -> tuple[float, float]:
    """The prior covariance is the identity, less `lost`. `gains` is it times the inputs."""
    mean = 0.0
    for at in range(len(inputs)):
        mean += weights[at] * inputs[at]
        gains[at] = inputs[at]
    for at in range(len(inputs)):
        if inputs[at]:
            value, row = inputs[at], lost[at]
            for other in range(len(gains)):
                gains[other] -= value * row[other]
    return mean, max(np.float64(dot(inputs, gains)), 0.0)


@inner_kernel(reorders_sums=True)
def update_block(weights: F64, lost: F32, gains: F32, error: float, total: float) -> None:
    for at in range(len(gains)):
        if gains[at]:
            weights[at] += gains[at] * error / total
            factor, row = np.float32(gains[at] / total), lost[at]
            for other in range(len(gains)):
                row[other] += factor * gains[other]
