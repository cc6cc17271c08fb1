"""The reward that an action will earn in a context, and how sure that is.

The two regressions of `features` are blended by least squares on their errors.
"""

import math
from typing import NamedTuple

from rillet.kernels import F32, F64, U64, Bools, as_int, inner_kernel, kernel
from rillet.learners.bandit.features import (
    BIAS,
    BY_FEATURES,
    BY_ID,
    LEVEL,
    OWN_SIZE,
    Known,
    Work,
    read,
    terms_needed,
)
from rillet.learners.bandit.kalman import (
    term_variance,
    update_block,
    update_terms,
    weigh_block,
    weigh_terms,
)
from rillet.learners.common.ids import NONE, Index, claim, find
from rillet.learners.common.running import SAMPLE_EVERY
from rillet.learners.supervised.change import lasting_rise
from rillet.learners.supervised.encoding import Examples, has_room, observe_numbers, row_entries
from rillet.learners.supervised.sgd import begin_event, is_learned
from rillet.state.records import RecordArray

STATUS_FIELDS = "lowest highest noise disagreement advantage changed usual_inputs offered"
"""`disagreement` and `advantage` are the sums from which the blend follows."""
ANSWERS = "value", "mean", "score", "deviation", "novelty", "drifted"
"""`value` is `mean` held within the rewards seen, and `score` is what choices go by.
`novelty` is 1 for an action never rewarded."""
_VALUE, _MEAN_REWARD, _SCORE, _DEVIATION, _NOVELTY, _DRIFTED = range(len(ANSWERS))
_MEAN, _VARIANCE, _OWN_VARIANCE = range(3)
"""The last is the part that other actions do not share, and so the part worth exploring."""
_IDLE_PER_ACTION, _DRIFT_PER_EVENT = 200.0, 1e-8
_BLEND_PRIOR, _BLEND_EVENTS, _LEAST_BY_ID, _LEAST_RATE = 10.0, 5.0, 0.1, 0.002
_FEW_ACTIONS, _MANY_ACTIONS = 10, 40
_FIRST_BY_ID, _POOLED_CUT, _OPTIMISM, _LUCK = 0.5, 0.9, 2.0, 1.5
"""The last two are in standard deviations."""
_DIVERSITY = 0.75
"""Varied contexts explore by themselves (Bastani and others, 2021), so many inputs need less."""
_WILD_RANGES, _SETTLED_EVENTS = 10.0, 100


class Rewards(NamedTuple):
    known: Known
    owners: Index
    own_weights: F64
    own_lost: F32
    """By row of `owners`, which holds the actions that have a block."""
    shared_weights: F64
    shared_lost: F32
    status: RecordArray
    progress: RecordArray
    change: RecordArray


@inner_kernel(inline="llvm")
def _drift(state: Rewards, level: int) -> float:
    """The variance that an action's level has gained since its last reward."""
    idle = 0.0 if level == NONE else state.progress[0].events - state.known.entries[level].seen_at
    long_idle = _IDLE_PER_ACTION * (4 + state.owners.usage[0].count)
    return float(min(_DRIFT_PER_EVENT * idle + (idle / long_idle) ** 2, 1.0))


@inner_kernel
def _estimate(state: Rewards, block: int, has_features: bool, work: Work, out: F64) -> None:
    dense, gains, drift = work.dense, work.gains, _drift(state, as_int(work.by_id.rows[LEVEL]))
    for which, terms in enumerate((work.by_id, work.by_features)):
        known, estimate = state.known.terms[which], out[which]
        mean, variance = weigh_terms(known, terms, work.counts[which])
        more = more_variance = 0.0
        if which == BY_ID and block == NONE:
            for value in dense[:OWN_SIZE]:
                more_variance += value * value
        elif which == BY_ID:
            weights, lost = state.own_weights[block], state.own_lost[block]
            more, more_variance = weigh_block(weights, lost, dense[:OWN_SIZE], gains[:OWN_SIZE])
        elif has_features:
            weights, lost = state.shared_weights, state.shared_lost
            more, more_variance = weigh_block(weights, lost, dense[OWN_SIZE:], gains[OWN_SIZE:])
        estimate[_MEAN], estimate[_VARIANCE] = mean + more, variance + more_variance + drift
        shared = term_variance(known, terms, as_int(BIAS))
        estimate[_OWN_VARIANCE] = max(estimate[_VARIANCE] - shared, 0.0)


@inner_kernel(inline="llvm")
def _pooling(state: Rewards) -> float:
    """How far to go by features alone: few actions can each be learned, and many cannot."""
    actions = max(state.status[0].offered, state.owners.usage[0].count)
    return float(min(max((actions - _FEW_ACTIONS) / (_MANY_ACTIONS - _FEW_ACTIONS), 0.0), 1.0))


@inner_kernel(inline="llvm")
def _answer(
    state: Rewards, level: int, inputs: int, has_features: bool, estimates: F64, answer: F64
) -> None:
    status, pooling = state.status[0], has_features * _pooling(state)
    # While all rewards have been equal, so are all estimates, and any scale will do.
    noise = status.noise or 1.0
    prior, by_id = _BLEND_PRIOR * noise, _FIRST_BY_ID * (1 - _POOLED_CUT * pooling)
    luck = pooling * _LUCK * math.sqrt(noise * status.disagreement)
    by_id = (status.advantage - luck + prior * by_id) / (status.disagreement + prior)
    by_id = min(max(by_id, 0.0), 1.0)
    mean = by_id * estimates[BY_ID, _MEAN] + (1 - by_id) * estimates[BY_FEATURES, _MEAN]
    answer[_MEAN_REWARD], answer[_VALUE] = mean, min(max(mean, status.lowest), status.highest)
    share = max(by_id, _LEAST_BY_ID * (1 - _POOLED_CUT * pooling)) ** 2
    scale = noise / max(inputs, 1) ** _DIVERSITY
    of_id = scale * share * estimates[BY_ID, _OWN_VARIANCE]
    of_features = scale * (1 - share) * estimates[BY_FEATURES, _OWN_VARIANCE]
    # What one action teaches of features holds for all, so optimism picks the most telling one.
    answer[_SCORE] = mean + pooling * _OPTIMISM * math.sqrt(of_features)
    # As in Bayesian model averaging, at least one regression is wrong where the two disagree.
    apart = (estimates[BY_ID, _MEAN] - estimates[BY_FEATURES, _MEAN]) / max(inputs, 1) ** _DIVERSITY
    of_blend = has_features * by_id * (1 - by_id) * apart * apart
    answer[_DEVIATION] = math.sqrt(of_id + (1 - pooling) * (of_features + of_blend))
    rewarded = 0.0 if level == NONE else state.known.vocabulary.counts[level]
    answer[_NOVELTY] = (1 - pooling + pooling * share) / (1 + rewarded) ** 2
    answer[_DRIFTED] = 0


@inner_kernel(inline="llvm")
def _is_beyond(status: RecordArray, reward: float, estimate: float) -> bool:
    """Past the end of the range at which the reward lies, an estimate has made no error."""
    is_below, is_above = estimate < reward <= status.lowest, estimate > reward >= status.highest
    return bool(status.lowest < status.highest and (is_below or is_above))


@inner_kernel(inline="llvm")
def _judge(state: Rewards, reward: float, estimates: F64, answer: F64) -> None:
    """Follows the noise, which regression to trust, and whether the rewards have changed."""
    status, events, mean = state.status[0], state.progress[0].events, answer[_MEAN_REWARD]
    square = 0.0 if _is_beyond(status, reward, mean) else (reward - mean) ** 2
    status.lowest, status.highest = min(status.lowest, reward), max(status.highest, reward)
    if status.noise:
        # The error's size is no guide, since it also rises as a rare reward is found more often.
        shortfall = min(max((answer[_VALUE] - reward) / math.sqrt(status.noise), -3.0), 3.0)
        run = lasting_rise(state.change[0], 1 + shortfall, events, False)
        status.changed = answer[_DRIFTED] = run
    status.noise += (square - status.noise) * max(2 / events, _LEAST_RATE)
    apart = estimates[BY_ID, _MEAN] - estimates[BY_FEATURES, _MEAN]
    kept = 1 - max(_BLEND_EVENTS / (events + _BLEND_EVENTS), 1e-4)
    status.disagreement = kept * status.disagreement + apart * apart
    status.advantage = kept * status.advantage + apart * (reward - estimates[BY_FEATURES, _MEAN])


@inner_kernel(inline="llvm")
def _learn(
    state: Rewards, block: int, reward: float, weight: float, estimates: F64, work: Work
) -> None:
    level, gains = as_int(work.by_id.rows[LEVEL]), work.gains
    for which, terms in enumerate((work.by_id, work.by_features)):
        known, mean = state.known.terms[which], estimates[which, _MEAN]
        known[level].lost -= _drift(state, level) / terms.priors[LEVEL]
        if _is_beyond(state.status[0], reward, mean):
            continue
        error, total = reward - mean, estimates[which, _VARIANCE] + 1 / weight
        update_terms(known, terms, work.counts[which], error, total)
        if which == BY_ID:
            weights, lost = state.own_weights[block], state.own_lost[block]
            update_block(weights, lost, gains[:OWN_SIZE], error, total)
        else:
            update_block(state.shared_weights, state.shared_lost, gains[OWN_SIZE:], error, total)


@inner_kernel(inline="llvm")
def _tamed(status: RecordArray, reward: float, events: float) -> float:
    """One absurd reward would stay in the weights for good."""
    reach = _WILD_RANGES * (status.highest - status.lowest)
    if events < _SETTLED_EVENTS or not reach:
        return reward
    return float(min(max(reward, status.lowest - reach), status.highest + reach))


@kernel
def run(
    state: Rewards,
    rows: Examples,
    actions: U64,
    sides: Bools,
    start: int,
    work: Work,
    estimates: F64,
    answers: F64,
) -> int:
    """Answers, and learns rows that have a target. Returns where it ran out of room or changed."""
    known, status = state.known, state.status[0]
    for row in range(start, len(answers)):
        action, learns, inputs = actions[row], is_learned(rows, row), row_entries(rows, row)
        block, events = find(state.owners, action), state.progress[0].events
        if learns:
            has_block = block != NONE or has_room(state.owners, as_int(1))
            if status.changed or not (
                has_block and has_room(known.vocabulary.ids, terms_needed(inputs))
            ):
                return row
        # Learning adds terms, so the answer comes from a pass of its own.
        for learning in range(1 + learns):
            pooling, when = _pooling(state), events if learning else NONE
            has_features = read(known, rows, row, action, sides, pooling, when, work)
            level, reward = as_int(work.by_id.rows[LEVEL]), 0.0
            if learning:
                reward = _tamed(status, rows.targets[row], events)
                block, is_new = claim(state.owners, action)
                if is_new:
                    state.own_weights[block], state.own_lost[block] = 0, 0
                if not events:
                    status.lowest = status.highest = reward
                    for terms in known.terms:
                        terms[work.by_id.rows[BIAS]].weight = reward
                work.gains[OWN_SIZE:] = 0
            _estimate(state, block, has_features, work, estimates)
            if not learning:
                _answer(state, level, inputs, has_features, estimates, answers[row])
                continue
            weight = begin_event(state.progress, rows, row)
            _learn(state, block, reward, weight, estimates, work)
            known.entries[level].seen_at = events + 1
            if events:
                _judge(state, reward, estimates, answers[row])
            observe_numbers(known.scales, rows.numbers, row, events % SAMPLE_EVERY == 0)
    return len(answers)
