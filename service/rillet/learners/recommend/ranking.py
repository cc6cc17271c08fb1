"""One list, best first: the scored pool, then as much of the rest as the page needs."""

import math

import numpy as np

from rillet.kernels import F32, I64, U64, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE, find
from rillet.learners.recommend.candidates import (
    BLOCKED,
    HISTORY_DECAY,
    LATEST_DECAY,
    begin,
    evidence,
    fill_pool,
    follow_neighbours,
    follow_traits,
    is_blocked,
    likeness,
)
from rillet.learners.recommend.catalogue import Listings, category_bit, may_show, shared_traits
from rillet.learners.recommend.kinship import guess, standard_rating
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.neighbours import weight_between
from rillet.learners.recommend.popularity import LASTING, Popularity, log_count
from rillet.learners.recommend.ratings import MEAN, as_rating
from rillet.learners.recommend.scratch import is_in_reach, offer, sort_best_first
from rillet.learners.recommend.signals import score_by_similarity, score_for_user
from rillet.learners.recommend.workspace import (
    LIKENESS_SOURCES,
    REASONS,
    Request,
    Search,
    Workspace,
)
from rillet.state.records import RecordArray

DEBUT_PLACE = 7
"""The place that the best-matching new item is lifted to, or it would never be tried."""
DEBUT_LIKENESS = 0.4
DEBUT_EVENTS = 100_000
"""How long after its listing an untouched item counts as new."""
TRAIT_AS_REASON = 0.01


@inner_kernel(reorders_sums=True)
def _cosine(left: F32, right: F32) -> float:
    product = left_square = right_square = np.float32(0)
    for at in range(len(left)):
        product += left[at] * right[at]
        left_square += left[at] * left[at]
        right_square += right[at] * right[at]
    return float(product / math.sqrt(left_square * right_square)) if product else 0.0


@inner_kernel
def _lift_debut(
    popularity: Popularity, rated: RecordArray, listings: Listings, search: Search, chances: F32
) -> None:
    events = popularity.clock[0].events
    debut, best = NONE, DEBUT_LIKENESS
    leading, size = search.shortlist[:DEBUT_PLACE], as_int(0)
    for at in range(search.tally[0].pooled):
        item, row = search.pool[at].item, search.pool[at].ref
        size = offer(leading, size, np.float64(chances[at]), item, row)
        born_at = popularity.items[row].born_at
        if born_at > max(events - DEBUT_EVENTS, 0) and not popularity.items[row].interest:
            alike = likeness(search, listings, item)
            if alike > best and not rated[row].count:
                debut, best = at, alike
    if debut != NONE:
        chances[debut] = max(chances[debut], leading[0].score)


@inner_kernel
def _scan(
    model: ModelArrays,
    listings: Listings,
    user: int,
    request: Request,
    work: Workspace,
    picks: RecordArray,
) -> int:
    """Ranks what is not in the pool: by the factors if there is no blend, else by popularity."""
    search, item_ids, ratings = work.search, model.item_ids, model.ratings
    by_factors, sources = not model.neighbours.shape[1], search.tally[0].sources
    factor_count, time = ratings.item_factors.shape[2], model.popularity.clock[0].time
    factors, wanted = work.factors[:factor_count], work.wanted[:factor_count]
    by_resemblance = by_factors and sources > 0 and len(request.recent) > 0
    if by_resemblance:
        latest = search.sources[0]
        guess(model.kinship, listings, latest.item, wanted)
        if ratings.items[latest.row].count:
            wanted = ratings.item_factors[latest.row, MEAN]
    category_bits = np.uint64(0)
    for at in range(len(request.categories)):
        category_bits |= category_bit(request.categories[at])
    # The narrowest list of items that holds every answer.
    in_catalogue = category_bits != 0 and not len(request.candidates)
    items = listings.ids.hashes[: listings.ids.usage[0].used]
    if not in_catalogue:
        known = item_ids.hashes[: item_ids.usage[0].used]
        items = request.candidates if len(request.candidates) else known
    in_row_order = not in_catalogue and not len(request.candidates)

    size = as_int(0)
    for at in range(len(items)):
        item = items[at]
        if not item or (in_catalogue and not listings.items[at].category_bits & category_bits):
            continue
        row = at if in_row_order else find(item_ids, item)
        if row == NONE and in_catalogue:
            continue
        if not by_factors:
            value = -np.inf if row == NONE else model.popularity.items[row].levels[LASTING]
        elif request.similar and by_resemblance:
            value = 0.0 if row == NONE else _cosine(wanted, ratings.item_factors[row, MEAN])
        else:
            value = standard_rating(
                ratings, model.kinship, listings, user, item, row, time, factors
            )
            if by_resemblance and row != NONE:
                value += _cosine(wanted, ratings.item_factors[row, MEAN])
        if is_in_reach(picks, size, value) and not is_blocked(search.marks, item):
            found = evidence(search, item)
            is_pooled = found > BLOCKED and search.found[found].pooled
            if not is_pooled and may_show(listings, item, request.categories):
                size = offer(picks, size, value, item, row)
    sort_best_first(picks, size)
    if by_factors and not (request.similar and by_resemblance):
        for at in range(size):
            picks[at].score = as_rating(ratings.scale[0], picks[at].score)
    return int(size)


@inner_kernel
def _score_tail(popularity: Popularity, tail: RecordArray, ceiling: float) -> None:
    """By popularity, scaled so that scores keep falling down the list."""
    for at in range(len(tail)):
        row = tail[at].ref
        fame = 0.0 if row == NONE else math.exp(log_count(popularity, row, LASTING))
        tail[at].score = ceiling * fame / (fame + popularity.clock[0].events + 1)


@inner_kernel
def _explain(
    neighbours: RecordArray,
    listings: Listings,
    search: Search,
    page: RecordArray,
    reasons: I64,
) -> None:
    """For each pick, the positions of the sources that did most for it, then NONE."""
    for at in range(len(page)):
        item, best, size = page[at].item, search.shortlist[:REASONS], as_int(0)
        for position in range(search.tally[0].sources if neighbours.shape[1] else 0):
            source = search.sources[position]
            part = source.say * weight_between(neighbours, source.row, item)
            if not part and position < LIKENESS_SOURCES and len(listings.items):
                part = TRAIT_AS_REASON * shared_traits(listings, source.item, item)
            if part and source.item != item:
                part *= LATEST_DECAY**position + HISTORY_DECAY**position
                size = offer(best, size, part, source.item, position)
        sort_best_first(best, size)
        for slot in range(REASONS):
            reasons[at, slot] = best[slot].ref if slot < size else NONE


@kernel
def rank(
    model: ModelArrays, listings: Listings, user_hash: U64, request: Request, work: Workspace
) -> int:
    """Fills `work.picks` up to the end of the page, and returns how many it holds.

    `user_hash` has the one hash.
    """
    search, picks, popularity = work.search, work.picks[: request.stop], model.popularity
    user = find(model.user_ids, user_hash[0])
    listed, blends = len(listings.items) > 0, model.neighbours.shape[1] > 0
    begin(search, model.histories, model.item_ids, user, request, listed)
    size = as_int(0)
    if blends:
        follow_neighbours(search, model.neighbours)
        if listed:
            follow_traits(search, listings)
        fill_pool(search, model.item_ids, listings, popularity, request)
        if request.similar:
            score_by_similarity(model.neighbours, listings, work)
        else:
            score_for_user(model, listings, user, len(request.recent) > 0, work)
            if listed:
                _lift_debut(popularity, model.ratings.items, listings, search, work.chances)
        for at in range(search.tally[0].pooled):
            candidate = search.pool[at]
            size = offer(picks, size, np.float64(work.chances[at]), candidate.item, candidate.ref)
        sort_best_first(picks, size)
    if size < len(picks):
        added = _scan(model, listings, user, request, work, picks[size:])
        if blends:
            _score_tail(
                popularity, picks[size : size + added], picks[size - 1].score if size else 1.0
            )
        size += added
    _explain(
        model.neighbours,
        listings,
        search,
        picks[request.start : size],
        work.reasons,
    )
    return int(size)
