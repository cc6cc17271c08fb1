"""Low-rank factorisation of ratings, learned by an extended Kalman filter with diagonal variances.

In standard deviations from the mean of all ratings, a user gives an item

    bias + short_bias + (1 + slope) * item's bias + affinity * popularity + factors . item's factors

where the short-term bias fades from one rating to the next, and popularity is how much more often
the item is rated than the user's usual ones. Each parameter has a variance, so no learning rate is
needed. The terms follow Koren, "Collaborative Filtering with Temporal Dynamics" (2009).
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, as_int, inner_kernel
from rillet.learners.common.prefetch import prefetch
from rillet.learners.recommend.history import VISIT_GAP_S
from rillet.state.records import RecordArray, record

# Variances before any rating, as shares of the variance of all ratings.
NOISE = 0.5
BIAS_PRIOR = 0.27
SHORT_BIAS_PRIOR = 0.1
SLOPE_PRIOR = 0.15
AFFINITY_PRIOR = 0.006
USER_FACTOR_PRIOR = 0.12
ITEM_FACTOR_PRIOR = 0.3
BIAS_DRIFT = 2.5e-4
"""Variance that a bias regains with each rating, so that it can follow a change."""
SHORT_BIAS_KEPT = 0.95
SHORT_BIAS_KEPT_BETWEEN_VISITS = 0.5
POPULARITY_MEMORY = 50
START_SPREAD = 0.15
"""Items' factors start at random within this, since nothing can be learned from all zeros."""
MAX_SURPRISE = 2.5
"""Standard errors past which a rating pulls no harder."""
LOWEST_DEVIATIONS = 4.0
"""Ratings further below the mean are not taken as the bottom of the scale."""
SETTLED_COUNT = 5
REVIEWED_COUNT, DWARFED = 100, 0.01
"""Until so many ratings, a lone one is absurd if the others differ by this share of the range."""
MAX_RATING = 1e100
ESTABLISHED_COUNT = 10
"""Fewer ratings do not take the factors over from a stream that is mostly clicks."""
MOST_STARS, COUNT_DEVIATIONS, COUNT_SKEW = 5, 1.5, 2.0
"""Counts go higher than stars, have their mean near their lowest, and a long tail above it."""

MEAN, VARIANCE = range(2)
"""The two rows of a user's or an item's factors."""
_ESTIMATE = ("<f4", 2)
RATER = record(
    bias=_ESTIMATE,
    short_bias=_ESTIMATE,
    slope=_ESTIMATE,
    affinity=_ESTIMATE,
    bias_covariance="<f4",
    usual_popularity="<f4",
    count="<u4",
    time="<u4",
)
RATED = record(bias=_ESTIMATE, count="<i8")
SCALE = record(count="<i8", mean="<f8", squares="<f8", lowest="<f8", highest="<f8", fitted="?")
"""`fitted` says that the factors are those of ratings, and not of interest."""


class Ratings(NamedTuple):
    users: RecordArray
    user_factors: F32
    items: RecordArray
    item_factors: F32
    scale: RecordArray


@inner_kernel
def _deviation(scale: RecordArray) -> float:
    return math.sqrt(scale.squares / max(scale.count, 1))


@inner_kernel
def _drop_absurd(scale: RecordArray, rating: float) -> None:
    """Undoes a wild value that came before there was a range to hold it to."""
    span = scale.highest - scale.lowest
    end = scale.lowest if rating - scale.lowest < scale.highest - rating else scale.highest
    at_other_end = scale.count * abs(scale.mean - end) / span
    if 0 < abs(rating - end) < DWARFED * span and round(at_other_end) == 1:
        scale.lowest, scale.highest = min(end, rating), max(end, rating)
        scale.mean = (end + rating) / 2
        scale.squares = scale.count * (rating - scale.mean) ** 2


@inner_kernel
def standardise(scale: RecordArray, rating: float) -> float:
    """Adds the rating to the scale, and returns its distance from the mean, in deviations."""
    rating = min(max(rating, -MAX_RATING), MAX_RATING)
    if SETTLED_COUNT <= scale.count < REVIEWED_COUNT:
        _drop_absurd(scale, rating)
    if scale.count >= SETTLED_COUNT:
        # A wild value can at most double the range.
        reach = (scale.highest - scale.lowest) or abs(scale.mean) + 1
        rating = min(max(rating, scale.lowest - reach), scale.highest + reach)
    step = rating - scale.mean
    scale.lowest = min(scale.lowest, rating) if scale.count else rating
    scale.highest = max(scale.highest, rating) if scale.count else rating
    scale.count += 1
    scale.mean += step / scale.count
    scale.squares += step * (rating - scale.mean)
    deviation = _deviation(scale)
    return float((rating - scale.mean) / deviation) if deviation else 0.0


@inner_kernel
def as_rating(scale: RecordArray, standard: float) -> float:
    """Until the factors are fitted to ratings, the scale is interest, from 0 to 1."""
    if not scale.fitted:
        return min(max((1 + standard) / 2, 0.0), 1.0)
    return float(min(max(scale.mean + standard * _deviation(scale), scale.lowest), scale.highest))


@inner_kernel
def is_rating_stream(scale: RecordArray, events: int) -> bool:
    return bool(scale.count >= ESTABLISHED_COUNT or 2 * scale.count >= events)


@inner_kernel
def _are_counts(scale: RecordArray) -> bool:
    below, above = scale.mean - scale.lowest, scale.highest - scale.mean
    is_skewed = below < COUNT_DEVIATIONS * _deviation(scale) and above > COUNT_SKEW * below
    return bool(is_skewed and scale.lowest >= 0 and scale.highest > MOST_STARS)


@inner_kernel
def interest_in(scale: RecordArray, rating: float) -> float:
    """1 from the mean rating up, falling to 0 halfway down to the lowest.

    Of counts, such as plays or seconds watched, any above 0 is interest.
    """
    if rating >= scale.mean or not scale.count or (rating > 0 and _are_counts(scale)):
        return 1.0
    lowest = min(max(scale.lowest, scale.mean - LOWEST_DEVIATIONS * _deviation(scale)), rating)
    return float(max(2 * (rating - lowest) / (scale.mean - lowest) - 1, 0.0))


@inner_kernel(inline="llvm")
def fetch_rated(ratings: Ratings, row: int) -> None:
    prefetch(ratings.items, row)
    prefetch(ratings.item_factors, row)


@inner_kernel
def reset_rater(ratings: Ratings, user: int) -> None:
    rater = ratings.users[user]
    for part in range(2):
        rater.bias[part] = rater.short_bias[part] = rater.slope[part] = rater.affinity[part] = 0
        for at in range(ratings.user_factors.shape[2]):
            ratings.user_factors[user, part, at] = 0
    rater.bias_covariance = rater.usual_popularity = rater.count = rater.time = 0


@inner_kernel
def reset_rated(ratings: Ratings, row: int) -> None:
    ratings.items[row].bias[MEAN] = ratings.items[row].count = 0
    for at in range(ratings.item_factors.shape[2]):
        ratings.item_factors[row, MEAN, at] = 0


@inner_kernel
def start_item(ratings: Ratings, row: int, bias: float, factors: F32, seed: np.uint64) -> None:
    """Prepares an item for its first rating, from a guess at its bias and factors."""
    ratings.items[row].bias[MEAN], ratings.items[row].bias[VARIANCE] = bias, BIAS_PRIOR
    for at in range(len(factors)):
        uniform = mix(seed + np.uint64(at)) / 2.0**63 - 1
        ratings.item_factors[row, MEAN, at] = factors[at] + START_SPREAD * uniform
        ratings.item_factors[row, VARIANCE, at] = ITEM_FACTOR_PRIOR


@inner_kernel
def _short_bias_kept(rater: RecordArray, time: int) -> float:
    is_break = abs(time - as_int(rater.time)) > VISIT_GAP_S
    return SHORT_BIAS_KEPT_BETWEEN_VISITS if is_break else SHORT_BIAS_KEPT


@inner_kernel
def _relative_popularity(rater: RecordArray, count: int) -> float:
    return float(math.log(1 + count) - rater.usual_popularity) if rater.count else 0.0


@inner_kernel(inline="llvm")
def expected(
    ratings: Ratings, user: int, time: int, bias: float, factors: F32, count: int
) -> float:
    """The standard rating by a user, who may be unknown, of an item rated `count` times."""
    if user < 0 or not ratings.users[user].count:
        return bias
    rater = ratings.users[user]
    total = rater.bias[MEAN] + rater.short_bias[MEAN] * _short_bias_kept(rater, time)
    total += (1 + rater.slope[MEAN]) * bias + rater.affinity[MEAN] * _relative_popularity(
        rater, count
    )
    for at in range(len(factors)):
        total += ratings.user_factors[user, MEAN, at] * factors[at]
    return float(total)


@inner_kernel
def _prepare_rater(rater: RecordArray, factors: F32, time: int) -> None:
    """Sets a new user's variances, or lets a known user's grow since their last rating."""
    if not rater.count:
        rater.bias[VARIANCE], rater.short_bias[VARIANCE] = BIAS_PRIOR, SHORT_BIAS_PRIOR
        rater.slope[VARIANCE], rater.affinity[VARIANCE] = SLOPE_PRIOR, AFFINITY_PRIOR
        for at in range(factors.shape[1]):
            factors[VARIANCE, at] = USER_FACTOR_PRIOR
    kept = _short_bias_kept(rater, time)
    rater.short_bias[MEAN] *= kept
    rater.short_bias[VARIANCE] = SHORT_BIAS_PRIOR + kept * kept * (
        rater.short_bias[VARIANCE] - SHORT_BIAS_PRIOR
    )
    rater.bias_covariance *= kept
    rater.bias[VARIANCE] += BIAS_DRIFT


@inner_kernel
def _correct(estimate: F32, covariance: float, error: float, precision: float) -> None:
    estimate[MEAN] += covariance * precision * error
    estimate[VARIANCE] -= covariance * precision * covariance


@inner_kernel
def observe(
    ratings: Ratings, user: int, row: int, time: int, standard: float, weight: float
) -> None:
    """Learns one standard rating of an item that has been started."""
    rater, item = ratings.users[user], ratings.items[row]
    own, its = ratings.user_factors[user], ratings.item_factors[row]
    bias = np.float64(item.bias[MEAN])
    error = standard - expected(ratings, user, time, bias, its[MEAN], item.count)
    _prepare_rater(rater, own, time)
    item.bias[VARIANCE] += BIAS_DRIFT
    slope, popularity = 1 + rater.slope[MEAN], _relative_popularity(rater, item.count)

    # Each term's covariance with the rating.
    of_bias = np.float64(rater.bias[VARIANCE] + rater.bias_covariance)
    of_short_bias = np.float64(rater.short_bias[VARIANCE] + rater.bias_covariance)
    of_slope, of_affinity = rater.slope[VARIANCE] * bias, rater.affinity[VARIANCE] * popularity
    of_item = item.bias[VARIANCE] * slope
    variance = NOISE / weight + of_bias + of_short_bias
    variance += of_slope * bias + of_affinity * popularity + of_item * slope
    for at in range(own.shape[1]):
        variance += own[VARIANCE, at] * its[MEAN, at] ** 2 + its[VARIANCE, at] * own[MEAN, at] ** 2
    precision = 1 / (variance * max(1, abs(error) / (MAX_SURPRISE * math.sqrt(variance))))

    _correct(rater.bias, of_bias, error, precision)
    _correct(rater.short_bias, of_short_bias, error, precision)
    rater.bias_covariance -= of_bias * precision * of_short_bias
    _correct(rater.slope, of_slope, error, precision)
    _correct(rater.affinity, of_affinity, error, precision)
    _correct(item.bias, of_item, error, precision)
    for at in range(own.shape[1]):
        of_own, of_its = own[VARIANCE, at] * its[MEAN, at], its[VARIANCE, at] * own[MEAN, at]
        own[MEAN, at] += of_own * precision * error
        own[VARIANCE, at] -= of_own * precision * of_own
        its[MEAN, at] += of_its * precision * error
        its[VARIANCE, at] -= of_its * precision * of_its
    rater.count += 1
    rater.time = time
    shortfall = math.log(1 + item.count) - rater.usual_popularity
    rater.usual_popularity += shortfall / min(rater.count, POPULARITY_MEMORY)
    item.count += 1
