"""One list, best first: the scored pool, then as much of the rest as the page needs."""

import math

import numpy as np

from rillet.kernels import F32, I64, U64, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE, find
from rillet.learners.recommend.attributes import (
    Listings,
    factor_of,
    first_category,
    shared_attributes,
)
from rillet.learners.recommend.candidates import (
    fill_pool,
    follow_attributes,
    follow_neighbours,
    likeness,
)
from rillet.learners.recommend.cold_start import guess, standard_rating
from rillet.learners.recommend.history import relation_to_visit
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.neighbours import weight_between
from rillet.learners.recommend.popularity import LASTING, QUIET, UNTOUCHED, Popularity, phase
from rillet.learners.recommend.ratings import MEAN, as_rating
from rillet.learners.recommend.scratch import clear, is_in_reach, offer, place, sort_best_first
from rillet.learners.recommend.signals import score_by_similarity, score_for_user
from rillet.learners.recommend.sources import BLOCKED, begin, block, evidence, is_left_out
from rillet.learners.recommend.workspace import (
    HISTORY,
    LATEST,
    LIKENESS_SOURCES,
    REASONS,
    SERVED,
    WHOLE,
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
ATTRIBUTE_AS_REASON = 0.01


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


@inner_kernel(inline="llvm")
def _has_room(search: Search, listings: Listings, item: np.uint64, per_category: int) -> bool:
    """On the page, for one more of the item's first category."""
    category = first_category(listings, item) if per_category else np.uint64(0)
    if not category:
        return True
    spot = place(search.profile, category)
    return bool(not search.profile.keys[spot] or search.profile.values[spot] < per_category)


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
    factor_count, time = ratings.item_factors.shape[2], search.tally[0].time
    factors, wanted = work.factors[:factor_count], work.wanted[:factor_count]
    by_resemblance = by_factors and sources > 0 and len(request.recent) > 0
    if by_resemblance:
        latest = search.sources[0]
        guess(model.priors, listings, latest.item, wanted)
        if ratings.items[latest.row].count:
            wanted = ratings.item_factors[latest.row, MEAN]
    # The narrowest list of items that holds every answer.
    selection, candidates = request.selection, request.candidates
    in_catalogue = selection.listed_only and not len(candidates)
    count = len(selection.rows) if in_catalogue else len(candidates) or item_ids.usage[0].used
    quiet = phase(model.popularity.clock[0], as_int(LASTING)) + 2 * QUIET
    most_added = math.log(selection.largest)

    size = as_int(0)
    for at in range(count):
        if in_catalogue or len(candidates):
            item = listings.ids.hashes[selection.rows[at]] if in_catalogue else candidates[at]
            row = find(item_ids, item)
        else:
            item, row = item_ids.hashes[at], at
        if not item or (row == NONE and in_catalogue):
            continue
        if not by_factors:
            level = -np.inf if row == NONE else model.popularity.items[row].levels[LASTING]
            value = level if row == NONE or level > UNTOUCHED else quiet
        elif request.similar and by_resemblance:
            value = 0.0 if row == NONE else _cosine(wanted, ratings.item_factors[row, MEAN])
        else:
            value = standard_rating(ratings, model.priors, listings, user, item, row, time, factors)
            if by_resemblance and row != NONE:
                value += _cosine(wanted, ratings.item_factors[row, MEAN])
        if (
            is_in_reach(picks, size, value + most_added)
            and _has_room(search, listings, item, request.per_category)
            and not is_left_out(search, item)
        ):
            found, factor = evidence(search, item), factor_of(listings, selection, item)
            if factor and not (found > BLOCKED and search.found[found].pooled):
                size = offer(picks, size, value + math.log(factor), item, row)
    sort_best_first(picks, size)
    if by_factors and not (request.similar and by_resemblance):
        for at in range(size):
            picks[at].score = as_rating(ratings.scale[0], picks[at].score)
    return int(size)


@inner_kernel
def _score_tail(popularity: Popularity, tail: RecordArray, ceiling: float) -> None:
    """By popularity, scaled so that scores keep falling down the list."""
    clock = popularity.clock[0]
    for at in range(len(tail)):
        count = math.exp(tail[at].score - phase(clock, as_int(LASTING)))
        tail[at].score = ceiling * count / (count + clock.events + 1)


@inner_kernel
def _explain(
    neighbours: RecordArray,
    listings: Listings,
    search: Search,
    page: RecordArray,
    reasons: I64,
) -> None:
    """For each pick, the rows of the sources that did most for it, then NONE."""
    for at in range(len(page)):
        item, best, size = page[at].item, search.shortlist[:REASONS], as_int(0)
        for position in range(search.tally[0].sources if neighbours.shape[1] else 0):
            source = search.sources[position]
            part = source.say * weight_between(neighbours, source.row, item)
            if not part and position < LIKENESS_SOURCES and len(listings.items):
                part = ATTRIBUTE_AS_REASON * shared_attributes(listings, source.item, item)
            if part and source.item != item:
                part *= source.shares[LATEST] + source.shares[HISTORY] + source.shares[WHOLE]
                size = offer(best, size, part, source.item, source.row)
        sort_best_first(best, size)
        for slot in range(REASONS):
            reasons[at, slot] = best[slot].ref if slot < size else NONE


@inner_kernel
def _take(
    search: Search,
    listings: Listings,
    ranked: RecordArray,
    per_category: int,
    page: RecordArray,
    size: int,
) -> int:
    """Adds to the page what it has room for, and returns its new size."""
    for at in range(len(ranked)):
        item = ranked[at].item
        if size == len(page):
            break
        if per_category:
            if is_left_out(search, item) or not _has_room(search, listings, item, per_category):
                continue
            block(search.marks, item)
            category = first_category(listings, item)
            if category:
                counts = search.profile
                spot = place(counts, category)
                counts.values[spot] = 1 + (counts.values[spot] if counts.keys[spot] else 0)
                counts.keys[spot] = category
        page[size] = ranked[at]
        size += 1
    return size


@inner_kernel
def _fill_page(
    model: ModelArrays,
    listings: Listings,
    user: int,
    request: Request,
    work: Workspace,
    page: RecordArray,
) -> int:
    search, cap, size = work.search, request.per_category, as_int(0)
    pooled = search.tally[0].pooled
    ranked = work.ranked[: max(pooled, 1) if cap else len(page)]
    for at in range(pooled):
        item, score = search.pool[at].item, work.chances[at] * search.pool[at].score
        if is_in_reach(ranked, size, score) and not is_left_out(search, item):
            size = offer(ranked, size, score, item, search.pool[at].ref)
    sort_best_first(ranked, size)
    clear(search.profile, len(page) if cap else 0)
    size = _take(search, listings, ranked[:size], cap, page, as_int(0))
    # Each further round follows a category's filling up.
    while size < len(page):
        tail = work.ranked[: len(page) - size]
        added = _scan(model, listings, user, request, work, tail)
        if model.neighbours.shape[1]:
            _score_tail(model.popularity, tail[:added], page[size - 1].score if size else 1.0)
        size = _take(search, listings, tail[:added], cap, page, size)
        if added < len(tail):
            break
    return size


@inner_kernel
def rank(
    model: ModelArrays,
    listings: Listings,
    user: int,
    time: int,
    relation: int,
    purpose: int,
    request: Request,
    work: Workspace,
) -> int:
    """Fills `work.picks` up to the end of the page, and returns how far it got."""
    search, popularity, listed = work.search, model.popularity, len(listings.items) > 0
    search.tally[0].time = time
    begin(search, model, listings, user, relation, purpose, request)
    if model.neighbours.shape[1]:
        follow_neighbours(search, model.neighbours)
        if listed:
            follow_attributes(search, listings)
        fill_pool(search, model.item_ids, listings, popularity, request)
        if request.similar:
            score_by_similarity(model.neighbours, listings, work)
        else:
            score_for_user(model, listings, user, work)
            if listed and purpose == SERVED:
                _lift_debut(popularity, model.ratings.items, listings, search, work.chances)
    # Under a cap each page takes the best that the earlier ones left.
    length = request.stop - request.start if request.per_category else request.stop
    start = size = as_int(0)
    for stop in range(request.stop % length or length, request.stop + 1, length):
        size = start + _fill_page(model, listings, user, request, work, work.picks[start:stop])
        start = stop
    return size


@kernel
def make_list(
    model: ModelArrays,
    listings: Listings,
    user_hash: U64,
    time: int,
    request: Request,
    work: Workspace,
) -> tuple[int, int, int]:
    """As `rank`, with the page explained. `user_hash` has the one hash.

    Also returns how many items led to it, and the blend's case.
    """
    user = find(model.user_ids, user_hash[0])
    relation = relation_to_visit(model.histories, user, time, True, model.popularity.clock[0].time)
    size = rank(model, listings, user, time, relation, as_int(SERVED), request, work)
    _explain(
        model.neighbours, listings, work.search, work.picks[request.start : size], work.reasons
    )
    return size, work.search.tally[0].sources, work.search.tally[0].case
