"""Where a list starts from: which visit it is for, what leads to others and what is left out."""

import numpy as np

from rillet.kernels import as_int, inner_kernel
from rillet.learners.common.ids import NONE, Index, fetch_bucket, find
from rillet.learners.recommend.attributes import Listings, is_repeatable
from rillet.learners.recommend.blend import NEXT_CLICK, NEXT_VISIT
from rillet.learners.recommend.history import STARTS, read
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.repeats import DUE, share_of_interval
from rillet.learners.recommend.scratch import Marks, clear, place
from rillet.learners.recommend.workspace import (
    FOUND_BY_ATTRIBUTES,
    FOUND_BY_SOURCE,
    FOUND_OTHERWISE,
    HELD_OUT,
    MAX_SOURCES,
    SERVED,
    Request,
    Search,
)
from rillet.state.records import RecordArray

BLOCKED = -1
CLICK_SOURCES = 24
CART = 8
"""So many of the latest `recent` items are read as a set."""
_PLACES = np.arange(MAX_SOURCES)
SHARES = np.stack(
    [_PLACES == 0, 0.6**_PLACES, 0.93**_PLACES, (4 + _PLACES) ** -0.5, 0.8**_PLACES], axis=1
).astype(np.float32)
"""An item's say at each place in the history, for LAST, LATEST, HISTORY, WHOLE and STYLE."""


@inner_kernel(inline="llvm")
def block(marks: Marks, item: np.uint64) -> None:
    spot = place(marks, item)
    marks.keys[spot], marks.values[spot] = item, BLOCKED


@inner_kernel(inline="llvm")
def is_left_out(search: Search, item: np.uint64) -> bool:
    spot = place(search.marks, item)
    at = search.marks.values[spot]
    return bool(search.marks.keys[spot] != 0 and (at == BLOCKED or search.found[at].withheld))


@inner_kernel(inline="llvm")
def evidence(search: Search, item: np.uint64) -> int:
    """The item's place in `found`, or a negative number."""
    spot = place(search.marks, item)
    return int(search.marks.values[spot] if search.marks.keys[spot] else NONE)


@inner_kernel(inline="llvm")
def meet(marks: Marks, found: RecordArray, tally: RecordArray, item: np.uint64) -> int:
    """The item's place in `found`, new if need be, or BLOCKED."""
    spot = place(marks, item)
    if not marks.keys[spot]:
        marks.keys[spot], marks.values[spot] = item, tally.found
        new = found[tally.found]
        new.item, new.entry, new.pooled, new.withheld = item, NONE, False, False
        new.after_last = new.near_latest = new.near_history = new.near_whole = 0
        new.in_favour = new.shared_attributes = 0
        tally.found += 1
    return int(marks.values[spot])


@inner_kernel(inline="llvm")
def _add_source(
    search: Search, item_ids: Index, item: np.uint64, weight: float, in_set: bool, named: int
) -> None:
    """The first `named` sources may hold it already."""
    tally, row = search.tally[0], find(item_ids, item)
    if row == NONE:
        return
    for at in range(named):
        if search.sources[at].item == item:
            return
    source = search.sources[tally.sources]
    source.item, source.row, source.weight, source.in_set = item, row, weight, in_set
    tally.sources += 1


@inner_kernel
def _give_shares(sources: RecordArray) -> None:
    """The members of a set share equally the places that they take."""
    for way in range(SHARES.shape[1]):
        total, members = 0.0, 0
        for at in range(len(sources)):
            total += SHARES[at, way] * sources[at].in_set
            members += sources[at].in_set
        for at in range(len(sources)):
            sources[at].shares[way] = total / members if sources[at].in_set else SHARES[at, way]


@inner_kernel
def _choose_sources(search: Search, item_ids: Index, carts: int, request: Request) -> None:
    tally, entries, sources = search.tally[0], search.entries, search.sources
    most = CLICK_SOURCES if tally.case == NEXT_CLICK else MAX_SOURCES
    for at in range(len(request.recent) - 1, -1, -1):
        if tally.sources < most:
            in_set = tally.sources < CART
            _add_source(search, item_ids, request.recent[at], 1.0, in_set, tally.sources)
    named, stop = tally.sources, 0 if request.similar else tally.entries
    for at in range(tally.held_out, min(stop, tally.held_out + most)):
        fetch_bucket(item_ids, entries[at].item)
    for at in range(tally.held_out, stop):
        if entries[at].strength and tally.sources < most:
            in_set = at < tally.in_visit and (entries[at].types & carts) != 0
            strength = np.float64(entries[at].strength)
            _add_source(search, item_ids, entries[at].item, strength, in_set, named)
    total = 0.0
    for at in range(named, tally.sources):
        total += sources[at].weight
    for at in range(named, tally.sources):
        sources[at].weight *= (tally.sources - named) / total
    _give_shares(sources[: tally.sources])


@inner_kernel
def _mark_history(
    search: Search, model: ModelArrays, listings: Listings, include_seen: bool, purpose: int
) -> None:
    tally, marks, seen = search.tally[0], search.marks, model.histories.types[0].seen
    for position in range(tally.entries):
        entry = search.entries[position]
        is_withheld = (entry.types & seen) != 0 and not include_seen
        if is_withheld and entry.strength and is_repeatable(listings, entry.item):
            row, in_visit = find(model.item_ids, entry.item), position < tally.in_visit
            items = model.popularity.items
            is_withheld = share_of_interval(entry, items, row, tally.time, in_visit) < DUE
        if position < tally.held_out or (is_withheld and purpose == SERVED):
            block(marks, entry.item)
            continue
        at = meet(marks, search.found, tally, entry.item)
        if at != BLOCKED:
            found = search.found[at]
            found.entry = position if found.entry == NONE else found.entry
            found.withheld |= is_withheld


@inner_kernel
def begin(
    search: Search,
    model: ModelArrays,
    listings: Listings,
    user: int,
    relation: int,
    purpose: int,
    request: Request,
) -> None:
    """`relation` is that of the list's time, in the tally, to the user's latest visit."""
    tally, marks, histories = search.tally[0], search.marks, model.histories
    tally.sources = tally.found = tally.pooled = tally.entries = 0
    tally.away = tally.held_out = tally.in_visit = tally.visits = 0
    is_new = purpose == HELD_OUT or (relation == STARTS and not len(request.recent))
    tally.case = NEXT_VISIT if is_new else NEXT_CLICK
    if user != NONE:
        chain = histories.chains[user]
        tally.entries, tally.visits = read(histories, user, search.entries), chain.visits
        if purpose == HELD_OUT:
            tally.held_out, tally.away = chain.visit_length, chain.absence
        elif not len(request.recent):
            tally.away = histories.stock[0].events - chain.active_at
        if relation != STARTS:
            tally.in_visit, tally.visits = chain.visit_length, max(chain.visits - 1, 0)
    _choose_sources(search, model.item_ids, as_int(histories.types[0].carts), request)

    named = len(request.recent) + len(request.exclude) + len(request.candidates)
    reached = tally.sources * FOUND_BY_SOURCE + (len(listings.items) > 0) * FOUND_BY_ATTRIBUTES
    taken = request.stop if request.per_category else 0
    clear(marks, tally.entries + named + reached + FOUND_OTHERWISE + taken)
    for at in range(len(request.exclude)):
        block(marks, request.exclude[at])
    if request.similar or not request.include_seen:
        for at in range(len(request.recent)):
            block(marks, request.recent[at])
    _mark_history(search, model, listings, request.include_seen, purpose)
