"""Turns a key's scores into flags and tail probabilities, by that key's history alone.

Scores over a knee are taken to have a generalised Pareto tail (peaks over threshold; Siffer and
others, 2017), whose predictive quantile is the threshold. Where the tail has another shape,
stochastic approximation (Robbins and Monro, 1951) corrects it until the share flagged is right.
"""

import math

import numpy as np

from rillet.kernels import F64, I64, Bools, inner_kernel, kernel
from rillet.learners.anomaly.findings import Baselines
from rillet.state.records import RecordArray, uniform_record

TAIL = uniform_record(np.float64, "count mean deviation share excess correction verdicts flags run")
"""The knee is `mean` plus `deviation`. `share` of the scores pass it, by `excess` on average.
`correction` and `verdicts` are factors, less 1. `flags` counts those expected so far."""
MIN_SCORES, MEMORY, RECENCY = 4, 4096, 2.0
PRIOR_SCORES, PRIOR_SHARE = 4.0, 0.15
"""The tail starts as if so many scores had passed the knee, each by one deviation."""
LIGHT_EXCESS, SHAPE_GAIN, MAX_SHAPE = 1.05, 0.3, 0.2
"""The tail is taken to be heavy where its mean excess is over so many deviations."""
BULK_SLOPE = 0.8
"""Below the knee, the deviations by which a quantile falls as its share grows by a factor of e."""
YOUNG_SCORES, SETTLED_SCORES = 12.0, 40
"""After the former a threshold is twice as far out, since young scores have heavier tails. Until
the latter it is too uncertain to hide a plain fault."""
MIN_HEADROOM = 1.0
"""Where all scores are the same, as for a constant, the least ripple would pass them."""
FALSE_START = 100.0
FIRST_STEP, LEAST_STEP, STEP_FLAGS = 0.15, 0.02, 10.0
MIN_CORRECTION, MAX_CORRECTION = 0.3, 100.0
SHORT_RUN, RUN_CHANCE, RUN_STRIDE = 2.0, 1e-3, 16
"""A run of flags that is longer, and less likely, is one fault, of which only every so many scores
are learned."""
MAX_EXCESSES = 7.0
"""A score is learned as at most so many mean excesses over the knee."""
VERDICT_STEP, VERDICT_FADE = 1.05, 1e-4
MAX_VERDICT_FACTOR = 2.0
"""Verdicts move a threshold by at most this, so that a plain fault is always flagged."""
NEAR_MISS = 0.7
FAR_RATIO = 1.5
"""A run of flags so far over the quantile is a fault from its second score on."""


@inner_kernel
def _fitted(tail: RecordArray) -> tuple[float, float, float]:
    """The tail's shape, the logarithm of the share of scores in it, and its scale."""
    count = min(tail.count, MEMORY)
    passed = tail.share * count + PRIOR_SCORES
    share = passed / (count + PRIOR_SCORES / PRIOR_SHARE)
    excess = (tail.excess * count + PRIOR_SCORES * tail.deviation) / passed
    heaviness = excess / tail.deviation - LIGHT_EXCESS if tail.deviation else 0.0
    # Doubt about the excess makes the predictive tail heavier still.
    shape = min(max(SHAPE_GAIN * heaviness, 0.0), MAX_SHAPE)
    return 1 / passed + shape, math.log(share), excess * (1 - shape)


@inner_kernel
def _quantile(tail: RecordArray, fitted: tuple[float, float, float], log_rate: float) -> float:
    if tail.count < MIN_SCORES:
        return math.inf
    if not tail.deviation:
        return float(tail.mean + MIN_HEADROOM)
    shape, log_share, excess = fitted
    rarity = log_share - log_rate
    beyond = excess * math.expm1(rarity * shape) / shape
    reach = tail.deviation + (beyond if rarity > 0 else BULK_SLOPE * tail.deviation * rarity)
    reach += tail.correction * max(reach, tail.deviation)
    return float(tail.mean + reach + abs(reach) * YOUNG_SCORES / tail.count)


@inner_kernel
def _surprise(tail: RecordArray, fitted: tuple[float, float, float], score: float) -> float:
    """Minus the logarithm of the chance of so high a score; 0 below the knee."""
    shape, log_share, excess = fitted
    over = score - tail.mean - tail.deviation
    if over <= 0 or tail.count < MIN_SCORES:
        return 0.0
    unit = excess * max(1 + tail.correction, 1.0) or MIN_HEADROOM / PRIOR_SCORES
    return math.log1p(over * shape / unit) / shape - log_share


@inner_kernel
def _learn_score(tail: RecordArray, score: float, excess: float) -> None:
    if tail.count <= MIN_SCORES and FALSE_START * max(score, 1.0) < tail.mean:
        tail.count = tail.deviation = tail.share = tail.excess = 0.0
    if not tail.count:
        tail.mean = score
    if tail.count >= MIN_SCORES:
        score = min(score, tail.mean + max(tail.deviation + MAX_EXCESSES * excess, MIN_HEADROOM))
    tail.count += 1
    rate = max(RECENCY / (tail.count + 1), 1 / MEMORY)
    tail.deviation += rate * (abs(score - tail.mean) - tail.deviation)
    over = max(score - tail.mean - tail.deviation, 0.0)
    tail.share += rate * ((over > 0) - tail.share)
    tail.excess += rate * (over - tail.excess)
    tail.mean += rate * (score - tail.mean)


@inner_kernel
def _correct(tail: RecordArray, is_over: bool, alert_rate: float) -> None:
    step = max(FIRST_STEP / (1 + tail.flags / STEP_FLAGS), LEAST_STEP)
    factor = (1 + tail.correction) * (1 + step * (is_over - alert_rate))
    tail.correction = min(max(factor, MIN_CORRECTION), MAX_CORRECTION) - 1
    tail.flags += alert_rate


@inner_kernel
def _learn_verdict(tail: RecordArray, ratio: float, is_real: bool) -> None:
    """Steps toward a score that was misjudged, if near. `ratio` is that score over the quantile."""
    factor = 1 + tail.verdicts
    if is_real and NEAR_MISS * factor < ratio <= factor:
        factor = max(factor / VERDICT_STEP, 1 / MAX_VERDICT_FACTOR)
    elif not is_real and factor < ratio <= MAX_VERDICT_FACTOR:
        factor = min(factor * VERDICT_STEP, MAX_VERDICT_FACTOR)
    tail.verdicts = factor - 1


@kernel
def learn_verdicts(tails: RecordArray, rows: I64, ratios: F64, are_real: Bools) -> None:
    for at in range(len(rows)):
        _learn_verdict(tails[rows[at]], ratios[at], are_real[at])


@kernel
def current_thresholds(tails: RecordArray, alert_rate: float, thresholds: F64) -> None:
    for row in range(len(thresholds)):
        tail = tails[row]
        quantile = _quantile(tail, _fitted(tail), math.log(alert_rate))
        thresholds[row] = quantile * (1 + tail.verdicts)


def start_at(tails: RecordArray, alert_rate: float, quantile: float) -> None:
    """Corrects tails that are all alike, so that they give this quantile."""
    probes, found = np.zeros(2, TAIL), np.empty(2)
    probes[:] = tails[0]
    probes["verdicts"], probes["correction"] = 0, (0, 1)
    current_thresholds(probes, alert_rate, found)
    if found[0] < found[1] < math.inf:
        correction = (quantile - found[0]) / (found[1] - found[0])
        tails["correction"] = np.clip(1 + correction, MIN_CORRECTION, MAX_CORRECTION) - 1


@kernel
def flag(
    tails: RecordArray,
    baselines: Baselines,
    scores: F64,
    verdicts: F64,
    alert_rate: float,
    highest: float,
    plain: float,
    first_counted: int,
    learn: bool,
    flags: Bools,
    ratios: F64,
    surprises: F64,
) -> None:
    """Judges each score by its key's tail as it stood before it. Those over `highest` are always
    flagged, and in a young key those over `plain`. `verdicts` is empty, or NaN for none."""
    log_rate = math.log(alert_rate)
    short_run = max(math.log(RUN_CHANCE) / log_rate, SHORT_RUN)
    for at in range(len(scores)):
        score, row = scores[at], baselines.rows[at]
        if not baselines.seen[at]:
            if learn:
                tails[row : row + 1].view(np.uint8).fill(0)
            continue
        tail = tails[row]
        fitted = _fitted(tail)
        quantile = _quantile(tail, fitted, log_rate)
        if MIN_SCORES <= tail.count < SETTLED_SCORES:
            quantile = min(quantile, plain)
        flags[at] = score > min(quantile * (1 + tail.verdicts), highest)
        ratios[at], surprises[at] = score / quantile, _surprise(tail, fitted, score)
        if baselines.seen[at] < first_counted:
            continue
        if len(verdicts) and not math.isnan(verdicts[at]):
            _learn_verdict(tail, ratios[at], verdicts[at] > 0)
        if baselines.weights[at]:
            tail.verdicts *= 1 - VERDICT_FADE
            tail.run = tail.run + 1 if score > min(quantile, highest) else 0
            is_near = ratios[at] < FAR_RATIO
            is_chance = tail.run <= short_run and (is_near or short_run > SHORT_RUN)
            is_learned = is_chance or tail.run % RUN_STRIDE <= 1
            is_counted = is_learned or (is_near and tail.run < RUN_STRIDE)
            if is_counted and tail.deviation and tail.count >= MIN_SCORES:
                _correct(tail, tail.run > 0, alert_rate)
            if is_learned and score <= highest:
                _learn_score(tail, score, fitted[2])
