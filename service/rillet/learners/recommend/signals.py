"""Scores the pool of candidates: for a user through the blend, or by similarity to one item."""

import math

import numpy as np

from rillet.kernels import F32, inner_kernel
from rillet.learners.common.ids import NONE, find
from rillet.learners.common.prefetch import prefetch
from rillet.learners.recommend.attributes import Listings, is_repeatable
from rillet.learners.recommend.blend import (
    AFTER_LAST,
    AGE,
    AGE_GAP,
    AWAY,
    CONSTANT,
    DAYS_SINCE,
    DUE_NOW,
    HAD_BEFORE,
    IN_FAVOUR,
    IN_SEASON,
    IN_THIS_VISIT,
    INTEREST_SHOWN,
    ITEMS_SINCE,
    LASTING_POPULARITY,
    LENGTH,
    LIKENESS,
    NEAR_HISTORY,
    NEAR_LATEST,
    NEAR_WHOLE_HISTORY,
    NO_HISTORY,
    NOT_YET_DUE,
    OTHERS_REPEAT_IT,
    OVERDUE,
    POPULAR_THIS_SEASON,
    POPULAR_TODAY,
    POPULARITY_GAP,
    RATING,
    REPEATABLE,
    RISING,
    RISING_AGAIN,
    SIGNAL_COUNT,
    SURGE,
    TREND,
    USER_REPEATS,
    USUAL_INTERVAL,
    VISITS_IN_ALL,
    VISITS_WITH_IT,
    WITHDRAWN,
    score,
)
from rillet.learners.recommend.candidates import likeness
from rillet.learners.recommend.cold_start import standard_rating
from rillet.learners.recommend.history import INTERVAL_UNIT_S, STRENGTH_UNIT
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.neighbours import reach
from rillet.learners.recommend.popularity import (
    DAY_S,
    LASTING,
    SEASON,
    SURGING,
    TODAY,
    TRENDING,
    Popularity,
    log_count,
)
from rillet.learners.recommend.ratings import fetch_rated
from rillet.learners.recommend.repeats import DUE, share_of_interval
from rillet.learners.recommend.sources import CLICK_SOURCES, evidence
from rillet.learners.recommend.workspace import STYLE, Search, Workspace
from rillet.state.records import RecordArray

# Factors that bring signals to about unit size.
EVIDENCE_SCALE = 5.0
WHOLE_SCALE = 50.0
LOG_SCALE = 0.5
LIKENESS_SCALE = 2.0
AWAY_SCALE = 0.2
MONTH_S = 30 * DAY_S
DUE_WIDTH = 0.2
"""How far from its usual interval an item still counts as due right now, as a share of it."""
YOUTH = 100
"""Ages in events below this are about alike."""
SHRINKAGE = 5.0
"""A rate of repeats counts as if there had been so many more cases with none."""
LIKENESS_IN_SIMILARITY = 0.3


@inner_kernel
def _log(value: float) -> float:
    return math.log(np.float32(value))


@inner_kernel
def _habits(popularity: Popularity, sources: RecordArray) -> tuple[float, float]:
    """How popular the user's items are, and how early the model met them."""
    lasting = vintage = total = 0.0
    for position in range(len(sources)):
        row, weight = sources[position].row, sources[position].shares[STYLE]
        lasting += weight * log_count(popularity, row, LASTING)
        vintage += weight * _log(popularity.items[row].born_at + YOUTH)
        total += weight
    return lasting / max(total, 1), vintage / max(total, 1)


@inner_kernel
def _describe_own(model: ModelArrays, listings: Listings, search: Search, signals: F32) -> None:
    """Fills in the signals of the items that the user has had, if the pool holds any."""
    tally, items, seen = search.tally[0], model.popularity.items, model.histories.types[0].seen
    tally.signals, repeat_rate, length = HAD_BEFORE, 0.0, tally.entries - tally.held_out
    for at in range(tally.pooled):
        position = search.found[evidence(search, search.pool[at].item)].entry
        if position == NONE:
            continue
        if tally.signals == HAD_BEFORE:
            tally.signals = SIGNAL_COUNT
            for signal in range(HAD_BEFORE, SIGNAL_COUNT):
                for candidate in range(tally.pooled):
                    signals[signal, candidate] = 0
            for other in range(tally.held_out, tally.entries):
                repeat_rate += search.entries[other].visits > 1
            repeat_rate /= length + SHRINKAGE
        entry, row = search.entries[position], search.pool[at].ref
        item, in_visit = items[row], position < tally.in_visit
        days = max(tally.time - np.int64(entry.time), 0) / DAY_S if entry.time else 0.0
        signals[HAD_BEFORE, at] = 1
        signals[VISITS_WITH_IT, at] = _log(max(entry.visits, 1))
        signals[VISITS_IN_ALL, at] = LOG_SCALE * _log(max(tally.visits, 1))
        signals[ITEMS_SINCE, at] = 2 * (position - tally.held_out) / length - 1
        signals[DAYS_SINCE, at] = LOG_SCALE * _log(1 + days) - 1
        signals[INTEREST_SHOWN, at] = _log((1 + entry.strength * STRENGTH_UNIT) / 2)
        users = max(item.users, item.repeaters) + SHRINKAGE
        signals[OTHERS_REPEAT_IT, at] = 2 * item.repeaters / users
        signals[USER_REPEATS, at] = 2 * repeat_rate
        signals[WITHDRAWN, at] = entry.withdrawn
        signals[IN_THIS_VISIT, at] = in_visit
        signals[RISING_AGAIN, at] = signals[RISING, at]
        if entry.interval:
            signals[USUAL_INTERVAL, at] = _log(entry.interval * INTERVAL_UNIT_S / MONTH_S + 0.1)
        if entry.types & seen:
            share = share_of_interval(entry, items, row, tally.time, in_visit)
            signals[NOT_YET_DUE, at] = 2 * max(1 - share / DUE, 0) ** 2
            signals[DUE_NOW, at] = math.exp(-((_log(share + 1e-3) / DUE_WIDTH) ** 2))
            signals[OVERDUE, at] = LOG_SCALE * _log(max(share, 1))
            signals[REPEATABLE, at] = is_repeatable(listings, entry.item)


@inner_kernel
def score_for_user(model: ModelArrays, listings: Listings, user: int, work: Workspace) -> None:
    search, signals, popularity = work.search, work.signals, model.popularity
    tally, clock = search.tally[0], popularity.clock[0]
    factors = work.factors[: model.ratings.item_factors.shape[2]]
    has_history = tally.sources > 0
    usual, usual_vintage = _habits(popularity, search.sources[: min(tally.sources, CLICK_SOURCES)])
    away = (AWAY_SCALE * _log(1 + tally.away) - 1) * has_history
    length = LOG_SCALE * _log(1 + max(tally.sources, tally.entries - tally.held_out)) - 1
    present = _log(clock.events + YOUTH)
    whole_scale = WHOLE_SCALE / tally.strongest if tally.strongest else 0.0
    for at in range(tally.pooled):
        prefetch(popularity.items, search.pool[at].ref)
        fetch_rated(model.ratings, search.pool[at].ref)
        if len(listings.items):
            prefetch(listings.attributes, find(listings.ids, search.pool[at].item))
    for at in range(tally.pooled):
        item, row = search.pool[at].item, search.pool[at].ref
        found, born_at = search.found[evidence(search, item)], popularity.items[row].born_at
        lasting, trend = log_count(popularity, row, LASTING), log_count(popularity, row, TRENDING)
        season, ever = log_count(popularity, row, SEASON), _log(1 + popularity.items[row].interest)
        signals[RISING, at], signals[IN_SEASON, at] = 1 + trend - lasting, 1 + season - ever
        signals[AFTER_LAST, at] = _log(1 + EVIDENCE_SCALE * found.after_last)
        signals[NEAR_LATEST, at] = _log(1 + EVIDENCE_SCALE * found.near_latest)
        signals[NEAR_HISTORY, at] = _log(1 + EVIDENCE_SCALE * found.near_history)
        signals[NEAR_WHOLE_HISTORY, at] = LOG_SCALE * _log(1 + whole_scale * found.near_whole)
        signals[IN_FAVOUR, at] = _log(1 + found.in_favour)
        signals[TREND, at] = LOG_SCALE * trend
        signals[POPULAR_TODAY, at] = LOG_SCALE * log_count(popularity, row, TODAY)
        signals[POPULAR_THIS_SEASON, at] = LOG_SCALE * season
        signals[LASTING_POPULARITY, at] = LOG_SCALE * lasting
        signals[SURGE, at] = LOG_SCALE * log_count(popularity, row, SURGING)
        signals[LIKENESS, at] = LIKENESS_SCALE * likeness(search, listings, item)
        signals[RATING, at] = standard_rating(
            model.ratings, model.priors, listings, user, item, row, tally.time, factors
        )
        signals[POPULARITY_GAP, at] = abs(lasting - usual) * has_history
        signals[AGE_GAP, at] = abs(_log(born_at + YOUTH) - usual_vintage) * has_history
        signals[AGE, at] = _log(clock.events - born_at + YOUTH) - present
        signals[AWAY, at] = away
        signals[LENGTH, at] = length
        signals[NO_HISTORY, at] = not has_history
        signals[CONSTANT, at] = 1
    _describe_own(model, listings, search, signals)
    chances = work.chances[: tally.pooled]
    score(model.blend, tally.case, signals[: tally.signals], work.hidden, chances)


@inner_kernel
def score_by_similarity(neighbours: RecordArray, listings: Listings, work: Workspace) -> None:
    """The cosine of co-occurrence with the one source, plus the attributes that they share."""
    search = work.search
    for at in range(search.tally[0].pooled):
        item, row = search.pool[at].item, search.pool[at].ref
        together = search.found[evidence(search, item)].after_last
        cosine = together / reach(neighbours, row)
        work.chances[at] = cosine + LIKENESS_IN_SIMILARITY * likeness(search, listings, item)
