"""The way of one event through a recommender: predict, sometimes test, then learn."""

from typing import NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, F64, I64, U64, Bools, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE, Index, claim, find
from rillet.learners.recommend.blend import train
from rillet.learners.recommend.candidates import is_blocked
from rillet.learners.recommend.catalogue import Listings
from rillet.learners.recommend.history import NO_BLOCK, note
from rillet.learners.recommend.kinship import guess, share, standard_rating
from rillet.learners.recommend.lookahead import Ahead, fetch_partners, fetch_rows
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.neighbours import link
from rillet.learners.recommend.popularity import LEADERS, TRENDING, advance, count_interest, leader
from rillet.learners.recommend.ranking import rank
from rillet.learners.recommend.ratings import (
    as_rating,
    fetch_rated,
    interest_in,
    observe,
    standardise,
    start_item,
)
from rillet.learners.recommend.rows import drop_interest_factors, reset_item, reset_user
from rillet.learners.recommend.spec import MAX_STRENGTH
from rillet.learners.recommend.workspace import NO_CATEGORIES, Request, Workspace
from rillet.state.records import RecordArray

TESTED_PLACES = 10
# One event in so many is ranked, to score the model and teach the blend: often at first.
MIN_TEST_INTERVAL = 2
MAX_TEST_INTERVAL = 256
EVENTS_PER_INTERVAL = 3000
SCANNED_PER_EVENT = 16
"""Without a blend a ranking reads every item, so tests are rarer the more items there are."""
MAX_TIME = np.iinfo(np.uint32).max
MAX_WEIGHT = 1000.0

_NO_ITEMS = np.zeros(0, np.uint64)
TEST = Request(
    _NO_ITEMS, _NO_ITEMS, _NO_ITEMS, NO_CATEGORIES, False, False, TESTED_PLACES, TESTED_PLACES
)
"""The plain top list, with nothing explained."""


class Events(NamedTuple):
    users: U64
    items: U64
    times: F64
    ratings: F64
    weights: F64
    strengths: F64
    """By the event's type."""
    seen: Bools


class RecommenderOutputs(NamedTuple):
    ratings: F64
    hits: F64
    baseline_hits: F64
    new_rows: I64
    """The row that the event's item was given, if it was new."""


@inner_kernel
def _seconds(given: float, clock: RecordArray) -> int:
    return int(clock.time if np.isnan(given) else as_int(min(max(given, 0), MAX_TIME)))


@kernel
def predict_ratings(
    model: ModelArrays,
    listings: Listings,
    users: U64,
    items: U64,
    times: F64,
    out: F64,
    factors: F32,
) -> None:
    ratings, factors = model.ratings, factors[: model.ratings.item_factors.shape[2]]
    for at in range(len(out)):
        user, row = find(model.user_ids, users[at]), find(model.item_ids, items[at])
        time = _seconds(times[at], model.popularity.clock[0])
        standard = standard_rating(
            ratings, model.kinship, listings, user, items[at], row, time, factors
        )
        out[at] = as_rating(ratings.scale[0], standard)


@inner_kernel(inline="llvm")
def _has_room(ids: Index, rows: int) -> bool:
    return bool(min(ids.usage[0].count + 1, ids.usage[0].limit) <= min(rows, len(ids.hashes)))


@inner_kernel(inline="numba")
def _test(
    model: ModelArrays,
    listings: Listings,
    user: U64,
    item: np.uint64,
    test: Request,
    work: Workspace,
) -> tuple[float, float]:
    """Whether the model's list and the trending list held the item. Teaches the blend."""
    count = rank(model, listings, user, test, work)
    search = work.search
    if is_blocked(search.marks, item):
        return np.nan, np.nan
    hit = baseline_hit = False
    for at in range(count):
        hit |= work.picks[at].item == item
    shown = 0
    for at in range(LEADERS):
        row = leader(model.popularity, as_int(TRENDING), at)
        if row == NONE or shown == TESTED_PLACES:
            break
        baseline_hit |= model.item_ids.hashes[row] == item
        shown += not is_blocked(search.marks, model.item_ids.hashes[row])
    pooled = search.tally[0].pooled
    for at in range(pooled):
        if search.pool[at].item == item:
            train(model.blend, work.signals, work.hidden, work.chances[:pooled], at)
    return hit * 1.0, baseline_hit * 1.0


@inner_kernel(inline="llvm")
def _rate(
    model: ModelArrays,
    listings: Listings,
    user: int,
    row: int,
    event: RecordArray,
    standard: float,
    weight: float,
    factors: F32,
) -> None:
    ratings, kinship, item = model.ratings, model.kinship, event.item
    if not ratings.items[row].count:
        seed = item ^ mix(np.uint64(model.seed))
        start_item(ratings, row, guess(kinship, listings, item, factors), factors, seed)
    observe(ratings, user, row, event.time, standard, weight)
    count = ratings.items[row].count
    # At powers of two, so that a popular item does not speak for all of its kin.
    if not count & (count - 1):
        share(kinship, listings, ratings, item, row)


@kernel
def learn_events(
    model: ModelArrays,
    listings: Listings,
    events: Events,
    answers: RecommenderOutputs,
    start: int,
    ahead: Ahead,
    test: Request,
    work: Workspace,
) -> int:
    """Stops where a table is full, and returns the position of the first event not learned."""
    ratings, histories, popularity = model.ratings, model.histories, model.popularity
    item_ids, kinship, search = model.item_ids, model.kinship, work.search
    clock, scale, stock = popularity.clock[0], ratings.scale[0], histories.stock[0]
    event, factors = work.event[0], work.factors[: ratings.item_factors.shape[2]]
    blends, seed = model.neighbours.shape[1] > 0, mix(np.uint64(model.seed))
    for at in range(start, len(events.users)):
        if not (
            _has_room(model.user_ids, len(ratings.users))
            and _has_room(item_ids, len(ratings.items))
            and (stock.free != NO_BLOCK or stock.issued + 1 < len(histories.links))
        ):
            return at
        fetch_rows(model, events.users, events.items, at, ahead)
        item, rating, weight = (
            events.items[at],
            events.ratings[at],
            min(events.weights[at], MAX_WEIGHT),
        )
        user, row = find(model.user_ids, events.users[at]), find(item_ids, item)
        time = _seconds(events.times[at], clock)
        standard = standard_rating(ratings, kinship, listings, user, item, row, time, factors)
        answers.ratings[at] = as_rating(scale, standard)
        answers.hits[at] = answers.baseline_hits[at] = np.nan
        answers.new_rows[at] = NONE
        if not weight:
            continue

        is_rated = not np.isnan(rating)
        strength = min(events.strengths[at] * weight, MAX_STRENGTH)
        strength *= interest_in(scale, rating) if is_rated else 1.0
        draw = as_int(mix(seed + np.uint64(clock.events)) >> np.uint64(1))
        interval = min(MIN_TEST_INTERVAL + clock.events // EVENTS_PER_INTERVAL, MAX_TEST_INTERVAL)
        if not blends:
            interval = max(interval, item_ids.usage[0].count // SCANNED_PER_EVENT)
        if strength and draw % interval == 0:
            answers.hits[at], answers.baseline_hits[at] = _test(
                model, listings, events.users[at : at + 1], item, test, work
            )

        is_late = advance(clock, time)
        user, is_new = claim(model.user_ids, events.users[at])
        if is_new:
            reset_user(model, user)
        row, is_new = claim(item_ids, item)
        if is_new:
            reset_item(model, row)
            answers.new_rows[at] = row
        histories.chains[user].active_at = clock.events
        other = draw // interval % item_ids.usage[0].used
        if not scale.count:
            fetch_rated(ratings, other)

        event.item, event.time, event.seen = item, time, events.seen[at]
        event.strength, event.timed, event.rated = (
            strength,
            not np.isnan(events.times[at]),
            is_rated,
        )
        length, position, gain = note(histories, user, event, search.entries, search.marks)
        if gain:
            count_interest(popularity, row, gain, is_late)
            if blends:
                history = search.entries[:length]
                link(model.neighbours, popularity.items, item_ids, row, history, position, gain)
        if blends:
            fetch_partners(model, events.items, at, ahead, search.entries)

        if is_rated:
            if not scale.count:
                drop_interest_factors(model)
            standard = standardise(scale, rating)
        elif scale.count:
            continue
        else:
            # With no ratings to fit, the factors tell chosen items from ones drawn at random.
            standard = 1.0 if strength else -1.0
        _rate(model, listings, user, row, event, standard, weight, factors)
        if not is_rated and other != row and ratings.items[other].count:
            observe(ratings, user, other, time, -1.0, weight)
    return len(events.users)
