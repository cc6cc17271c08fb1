"""The way of one event through a recommender: predict, sometimes test, then learn."""

from typing import NamedTuple

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F32, F64, I64, U64, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE, Index, claim, find
from rillet.learners.recommend.attributes import Listings
from rillet.learners.recommend.cold_start import guess, share, standard_rating
from rillet.learners.recommend.event_types import Meanings
from rillet.learners.recommend.history import (
    CONTINUES,
    MAX_U32,
    NO_BLOCK,
    STRENGTH_UNIT,
    locate,
    note,
    read,
    relation_to_visit,
)
from rillet.learners.recommend.lookahead import Ahead, fetch_partners, fetch_rows
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.neighbours import REACH, link
from rillet.learners.recommend.popularity import (
    SEASON,
    added_interest,
    advance,
    count_interest,
    count_repeat,
)
from rillet.learners.recommend.ratings import (
    as_rating,
    fetch_rated,
    interest_in,
    is_rating_stream,
    observe,
    standardise,
    start_item,
)
from rillet.learners.recommend.rows import drop_factors, reset_item, reset_user
from rillet.learners.recommend.spec import MAX_STRENGTH
from rillet.learners.recommend.testing import TAUGHT, sample, try_lists
from rillet.learners.recommend.workspace import Request, Workspace
from rillet.state.records import RecordArray

MAX_WEIGHT = 1000.0


class Events(NamedTuple):
    users: U64
    items: U64
    times: F64
    ratings: F64
    weights: F64
    types: Meanings


class RecommenderOutputs(NamedTuple):
    ratings: F64
    hits: F64
    """A row of HITS for each event."""
    new_rows: I64
    """The row that the event's item was given, if it was new."""


@inner_kernel
def _seconds(given: float, clock: RecordArray) -> int:
    return int(clock.time if np.isnan(given) else as_int(min(max(given, 0), MAX_U32)))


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
            ratings, model.priors, listings, user, items[at], row, time, factors
        )
        out[at] = as_rating(ratings.scale[0], standard)


@inner_kernel(inline="llvm")
def _has_room(ids: Index, rows: int) -> bool:
    return bool(min(ids.usage[0].count + 1, ids.usage[0].limit) <= min(rows, len(ids.hashes)))


@inner_kernel
def _is_echo(
    model: ModelArrays, user: int, position: int, strength: float, work: Workspace
) -> bool:
    """Whether the event only repeats one of its visit, as reloading a page does."""
    if not 0 <= position < model.histories.chains[user].visit_length:
        return False
    read(model.histories, user, work.search.entries[: position + 1])
    return bool(round(strength / STRENGTH_UNIT) <= work.search.entries[position].strength)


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
    ratings, priors, item = model.ratings, model.priors, event.item
    if not ratings.items[row].count:
        seed = item ^ mix(np.uint64(model.seed))
        start_item(ratings, row, guess(priors, listings, item, factors), factors, seed)
    observe(ratings, user, row, event.time, standard, weight)
    count = ratings.items[row].count
    # At powers of two, so that a popular item does not speak for all that share its attributes.
    if not count & (count - 1):
        share(priors, listings, ratings, item, row)


@kernel
def learn_events(
    model: ModelArrays,
    listings: Listings,
    events: Events,
    answers: RecommenderOutputs,
    start: int,
    ahead: Ahead,
    top_list: Request,
    work: Workspace,
) -> int:
    """Stops where a table is full, and returns the position of the first event not learned."""
    ratings, histories, popularity = model.ratings, model.histories, model.popularity
    item_ids, priors, search = model.item_ids, model.priors, work.search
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
        standard = standard_rating(ratings, priors, listings, user, item, row, time, factors)
        answers.ratings[at] = as_rating(scale, standard)
        for column in range(answers.hits.shape[1]):
            answers.hits[at, column] = np.nan
        answers.new_rows[at] = NONE
        if not weight:
            continue

        event.item, event.time, event.timed = item, time, not np.isnan(events.times[at])
        event.rated, event.withdraws = not np.isnan(rating), events.types.withdraws[at]
        event.type_weight, event.types = events.types.weights[at], events.types.bits[at]
        event.strength = min(event.type_weight * weight, MAX_STRENGTH)
        event.strength *= interest_in(scale, rating) if event.rated else 1.0
        relation = relation_to_visit(histories, user, time, event.timed, clock.time)
        hole = NONE if user == NONE else locate(histories, user, item)
        test = sample(model, event.timed) if event.strength else 0
        if test and not (
            relation == CONTINUES and _is_echo(model, user, hole, event.strength, work)
        ):
            hits = answers.hits[at]
            try_lists(model, listings, user, event, relation, test == TAUGHT, top_list, work, hits)

        advance(clock, time, event.timed)
        stock.events += 1
        user, is_new = claim(model.user_ids, events.users[at])
        if is_new:
            reset_user(model, user)
        row, is_new = claim(item_ids, item)
        if is_new:
            reset_item(model, row)
            answers.new_rows[at] = row
        other = as_int(mix(seed + np.uint64(clock.events)) >> np.uint64(1)) % item_ids.usage[0].used
        if not scale.fitted:
            fetch_rated(ratings, other)

        position = note(histories, user, event, relation, hole, search.entries)
        count_repeat(popularity.items[row], event)
        if event.gain or event.renewed:
            absence = as_int(histories.chains[user].absence)
            count_interest(popularity, row, event, absence)
            if blends:
                history = search.entries[: position + REACH + 1]
                history = history[: read(histories, user, history)]
                gain = added_interest(event, absence, as_int(SEASON))
                link(model.neighbours, popularity.items, item_ids, row, history, position, gain)
        if blends:
            fetch_partners(model, events.items, at, ahead, search.entries)

        standard = standardise(scale, rating) if event.rated else 0.0
        if scale.fitted != is_rating_stream(scale, clock.events):
            scale.fitted = not scale.fitted
            drop_factors(model)
        if not scale.fitted:
            # With no ratings to fit, the factors tell chosen items from ones drawn at random.
            standard = 1.0 if event.strength else -1.0
        elif not event.rated:
            continue
        _rate(model, listings, user, row, event, standard, weight, factors)
        if not scale.fitted and other != row and ratings.items[other].count:
            observe(ratings, user, other, time, -1.0, weight)
    return len(events.users)
