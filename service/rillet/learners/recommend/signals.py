"""Scores the pool of candidates: for a user through the blend, or by similarity to one item."""

import math

import numpy as np

from rillet.kernels import inner_kernel
from rillet.learners.common.ids import NONE
from rillet.learners.common.prefetch import prefetch
from rillet.learners.recommend.blend import (
    AFTER_LAST,
    AGE,
    AGE_GAP,
    AWAY,
    CONSTANT,
    IN_FAVOUR,
    LASTING_POPULARITY,
    LENGTH,
    LIKENESS,
    NEAR_HISTORY,
    NEAR_LATEST,
    NO_HISTORY,
    POPULARITY_GAP,
    RATING,
    SURGE,
    TREND,
    score,
)
from rillet.learners.recommend.candidates import evidence, likeness
from rillet.learners.recommend.catalogue import Listings
from rillet.learners.recommend.kinship import standard_rating
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.neighbours import reach
from rillet.learners.recommend.popularity import LASTING, SURGING, TRENDING, Popularity, log_count
from rillet.learners.recommend.ratings import fetch_rated
from rillet.learners.recommend.workspace import Workspace
from rillet.state.records import RecordArray

# Factors that bring signals to about unit size.
EVIDENCE_SCALE = 5.0
COUNT_SCALE = 0.5
LIKENESS_SCALE = 2.0
AWAY_SCALE = 0.2
LENGTH_SCALE = 0.5
YOUTH = 100
"""Ages in events below this are about alike."""
HABIT_DECAY = 0.85
LIKENESS_IN_SIMILARITY = 0.3


@inner_kernel
def _log(value: float) -> float:
    return math.log(np.float32(value))


@inner_kernel
def _habits(popularity: Popularity, sources: RecordArray) -> tuple[float, float]:
    """How popular the user's items are, and how early the model met them."""
    fame = vintage = total = 0.0
    for position in range(len(sources)):
        row, weight = sources[position].row, HABIT_DECAY**position
        fame += weight * log_count(popularity, row, LASTING)
        vintage += weight * _log(popularity.items[row].born_at + YOUTH)
        total += weight
    return fame / max(total, 1), vintage / max(total, 1)


@inner_kernel
def score_for_user(
    model: ModelArrays, listings: Listings, user: int, in_visit: bool, work: Workspace
) -> None:
    search, signals, popularity = work.search, work.signals, model.popularity
    tally, clock = search.tally[0], popularity.clock[0]
    factors = work.factors[: model.ratings.item_factors.shape[2]]
    has_history = tally.sources > 0
    usual_fame, usual_vintage = _habits(popularity, search.sources[: tally.sources])
    away, length = 0, tally.sources
    if user != NONE:
        chain = model.histories.chains[user]
        away, length = (
            (0 if in_visit else clock.events - chain.active_at),
            max(length, chain.length),
        )
    away_signal = (AWAY_SCALE * _log(1 + away) - 1) * has_history
    length_signal, present = LENGTH_SCALE * _log(1 + length) - 1, _log(clock.events + YOUTH)
    for at in range(tally.pooled):
        prefetch(popularity.items, search.pool[at].ref)
        fetch_rated(model.ratings, search.pool[at].ref)
    for at in range(tally.pooled):
        item, row = search.pool[at].item, search.pool[at].ref
        found, born_at = search.found[evidence(search, item)], popularity.items[row].born_at
        fame = log_count(popularity, row, LASTING)
        signals[AFTER_LAST, at] = _log(1 + EVIDENCE_SCALE * found.after_last)
        signals[NEAR_LATEST, at] = _log(1 + EVIDENCE_SCALE * found.near_latest)
        signals[NEAR_HISTORY, at] = _log(1 + EVIDENCE_SCALE * found.near_history)
        signals[IN_FAVOUR, at] = _log(1 + found.in_favour)
        signals[TREND, at] = COUNT_SCALE * log_count(popularity, row, TRENDING)
        signals[LASTING_POPULARITY, at] = COUNT_SCALE * fame
        signals[SURGE, at] = COUNT_SCALE * log_count(popularity, row, SURGING)
        signals[LIKENESS, at] = LIKENESS_SCALE * likeness(search, listings, item)
        signals[RATING, at] = standard_rating(
            model.ratings, model.kinship, listings, user, item, row, clock.time, factors
        )
        signals[POPULARITY_GAP, at] = abs(fame - usual_fame) * has_history
        signals[AGE_GAP, at] = abs(_log(born_at + YOUTH) - usual_vintage) * has_history
        signals[AGE, at] = _log(clock.events - born_at + YOUTH) - present
        signals[AWAY, at] = away_signal
        signals[LENGTH, at] = length_signal
        signals[NO_HISTORY, at] = not has_history
        signals[CONSTANT, at] = 1
    score(model.blend, signals, work.hidden, work.chances[: tally.pooled])


@inner_kernel
def score_by_similarity(neighbours: RecordArray, listings: Listings, work: Workspace) -> None:
    """The cosine of co-occurrence with the one source, plus the traits that they share."""
    search = work.search
    for at in range(search.tally[0].pooled):
        item, row = search.pool[at].item, search.pool[at].ref
        together = search.found[evidence(search, item)].after_last
        cosine = together / reach(neighbours, row)
        work.chances[at] = cosine + LIKENESS_IN_SIMILARITY * likeness(search, listings, item)
