"""Gathers a bounded pool of items worth scoring: neighbours, lookalikes and leaders.

The pool does not depend on the size of the page, so that pages are cuts of one list.
"""

import math

import numpy as np

from rillet.kernels import Array, as_int, inner_kernel
from rillet.learners.common.ids import NONE, Index, fetch_bucket, fetch_hash, find
from rillet.learners.common.prefetch import prefetch
from rillet.learners.recommend.catalogue import HOLDERS, MAX_TRAITS, Listings, may_show
from rillet.learners.recommend.history import HISTORY, Histories, read
from rillet.learners.recommend.neighbours import WAYS, reach
from rillet.learners.recommend.popularity import BOARDS, LEADERS, Popularity, leader
from rillet.learners.recommend.scratch import Marks, clear, is_in_reach, offer, place
from rillet.learners.recommend.workspace import (
    FOUND_BY_SOURCE,
    FOUND_BY_TRAITS,
    LIKENESS_SOURCES,
    Request,
    Search,
)
from rillet.state.records import RecordArray

BLOCKED = -1
POOLED_NEIGHBOURS = 80
POOLED_LOOKALIKES = 24
POOLED_LEADERS = 24
# What each step back through the history keeps of an item's say.
LATEST_DECAY = 0.6
HISTORY_DECAY = 0.93
LIKENESS_DECAY = 0.8


@inner_kernel(inline="llvm")
def _block(marks: Marks, item: np.uint64) -> None:
    spot = place(marks, item)
    marks.keys[spot], marks.values[spot] = item, BLOCKED


@inner_kernel(inline="llvm")
def is_blocked(marks: Marks, item: np.uint64) -> bool:
    spot = place(marks, item)
    return bool(marks.keys[spot] != 0 and marks.values[spot] == BLOCKED)


@inner_kernel(inline="llvm")
def evidence(search: Search, item: np.uint64) -> int:
    """The item's place in `found`, or a negative number."""
    spot = place(search.marks, item)
    return int(search.marks.values[spot] if search.marks.keys[spot] else NONE)


@inner_kernel(inline="llvm")
def _meet(marks: Marks, found: RecordArray, tally: RecordArray, item: np.uint64) -> int:
    """The item's place in `found`, new if need be, or BLOCKED."""
    spot = place(marks, item)
    if not marks.keys[spot]:
        marks.keys[spot], marks.values[spot] = item, tally.found
        new = found[tally.found]
        new.item, new.pooled = item, False
        new.after_last = new.near_latest = new.near_history = new.in_favour = new.shared_traits = 0
        tally.found += 1
    return int(marks.values[spot])


@inner_kernel(inline="llvm")
def _add_source(search: Search, item_ids: Index, item: np.uint64, weight: float) -> None:
    tally, row = search.tally[0], find(item_ids, item)
    if row == NONE or not weight or tally.sources == HISTORY:
        return
    for at in range(tally.sources):
        if search.sources[at].item == item:
            return
    source = search.sources[tally.sources]
    source.item, source.row, source.weight = item, row, weight
    tally.sources += 1


@inner_kernel
def begin(
    search: Search, histories: Histories, item_ids: Index, user: int, request: Request, listed: bool
) -> None:
    """Settles which items lead to others, newest first, and which may not be shown."""
    tally, marks, entries = search.tally[0], search.marks, search.entries
    tally.sources = tally.found = tally.pooled = 0
    length = 0 if user == NONE else read(histories, user, entries)
    for at in range(len(request.recent) - 1, -1, -1):
        _add_source(search, item_ids, request.recent[at], 1.0)
    history = entries[: 0 if request.similar else min(length, HISTORY)]
    total = liked = 0.0
    for at in range(len(history)):
        total += history[at].strength
        liked += history[at].strength > 0
        fetch_bucket(item_ids, history[at].item)
    for at in range(len(history)):
        weight = history[at].strength * liked / max(total, 1)
        _add_source(search, item_ids, history[at].item, weight)

    named = len(request.recent) + len(request.exclude) + len(request.candidates)
    reached = tally.sources * FOUND_BY_SOURCE + listed * FOUND_BY_TRAITS + BOARDS * LEADERS
    clear(marks, length + named + reached)
    for at in range(len(request.exclude)):
        _block(marks, request.exclude[at])
    if request.similar or not request.include_seen:
        for at in range(len(request.recent)):
            _block(marks, request.recent[at])
    for at in range(0 if request.include_seen else length):
        if entries[at].seen:
            _block(marks, entries[at].item)


@inner_kernel
def follow_neighbours(search: Search, neighbours: RecordArray) -> None:
    tally, marks, found = search.tally[0], search.marks, search.found
    for position in range(tally.sources):
        source = search.sources[position]
        say = source.say = source.weight / reach(neighbours, source.row)
        recency = HISTORY_DECAY**position
        as_last = np.float32(say if position == 0 else 0)
        as_latest, as_history = np.float32(say * LATEST_DECAY**position), np.float32(say * recency)
        following = neighbours[search.sources[min(position + 1, tally.sources - 1)].row]
        for group in range(neighbours.shape[1]):
            prefetch(following, group)
            entries = neighbours[source.row, group]
            for way in range(WAYS):
                item, weight = entries.items[way], entries.weights[way]
                if not item:
                    break
                at = _meet(marks, found, tally, item)
                if at != BLOCKED:
                    found[at].after_last += as_last * weight
                    found[at].near_latest += as_latest * weight
                    found[at].near_history += as_history * weight
                    found[at].in_favour += np.float32(recency)


@inner_kernel(inline="llvm")
def _rarity(listings: Listings, key: np.uint64) -> tuple[int, float]:
    """The trait's row, and how much sharing it means: nothing, if no other item has it."""
    row = find(listings.trait_ids, key)
    if row == NONE or listings.spreads[row].items < 2:
        return row, 0.0
    return row, math.log((listings.ids.usage[0].count + 1) / listings.spreads[row].items)


@inner_kernel
def follow_traits(search: Search, listings: Listings) -> None:
    """Profiles the latest sources by their traits, and meets items that share some."""
    tally, profile, weights = search.tally[0], search.profile, search.profile_weights
    sources = search.sources[: min(tally.sources, LIKENESS_SOURCES)]
    clear(profile, len(sources) * MAX_TRAITS)
    total_say, most_found = 0.0, tally.found + FOUND_BY_TRAITS - HOLDERS
    for position in range(len(sources)):
        total_say += sources[position].weight * LIKENESS_DECAY**position
    for position in range(len(sources)):
        listing = find(listings.ids, sources[position].item)
        if listing == NONE:
            continue
        traits = listings.traits[listing, : listings.items[listing].traits]
        say, total_rarity = sources[position].weight * LIKENESS_DECAY**position / total_say, 0.0
        for slot in range(len(traits)):
            total_rarity += _rarity(listings, np.uint64(traits[slot].key))[1]
        for slot in range(len(traits)):
            key = np.uint64(traits[slot].key)
            row, rarity = _rarity(listings, key)
            if not rarity:
                continue
            spot, weight = place(profile, key), say * rarity / total_rarity
            weights[spot] = weight + (weights[spot] if profile.keys[spot] else 0)
            profile.keys[spot] = key
            spread = listings.spreads[row]
            for holder in range(min(spread.arrivals, HOLDERS) if tally.found <= most_found else 0):
                item = listings.ids.hashes[spread.holders[holder]]
                at = _meet(search.marks, search.found, tally, item)
                if at != BLOCKED:
                    search.found[at].shared_traits += weight


@inner_kernel(inline="llvm")
def likeness(search: Search, listings: Listings, item: np.uint64) -> float:
    """The share of the profile's traits that the item has, from 0 to 1."""
    listing, total = find(listings.ids, item), 0.0
    for slot in range(0 if listing == NONE else listings.items[listing].traits):
        spot = place(search.profile, np.uint64(listings.traits[listing, slot].key))
        if search.profile.keys[spot]:
            total += search.profile_weights[spot]
    return total


@inner_kernel(inline="llvm")
def add_to_pool(
    search: Search, item_ids: Index, listings: Listings, categories: Array, item: np.uint64
) -> bool:
    """Whether the item is now in the pool."""
    tally = search.tally[0]
    at = _meet(search.marks, search.found, tally, item)
    if at == BLOCKED:
        return False
    if not search.found[at].pooled:
        row = find(item_ids, item)
        if row == NONE or not may_show(listings, item, categories):
            return False
        search.found[at].pooled = True
        search.pool[tally.pooled].item, search.pool[tally.pooled].ref = item, row
        tally.pooled += 1
    return True


@inner_kernel
def fill_pool(
    search: Search, item_ids: Index, listings: Listings, popularity: Popularity, request: Request
) -> None:
    categories = request.categories
    for at in range(len(request.candidates)):
        add_to_pool(search, item_ids, listings, categories, request.candidates[at])
    if len(request.candidates):
        return
    for by_traits in False, True:
        shortlist = search.shortlist[: POOLED_LOOKALIKES if by_traits else POOLED_NEIGHBOURS]
        size = as_int(0)
        for at in range(search.tally[0].found):
            found = search.found[at]
            promise = np.float64(
                found.shared_traits if by_traits else found.near_latest + found.near_history
            )
            if (
                promise > 0
                and is_in_reach(shortlist, size, promise)
                and (not len(categories) or may_show(listings, found.item, categories))
            ):
                size = offer(shortlist, size, promise, found.item, at)
        for at in range(size):
            fetch_bucket(item_ids, shortlist[at].item)
        for at in range(size):
            fetch_hash(item_ids, shortlist[at].item)
        for at in range(size):
            add_to_pool(search, item_ids, listings, categories, shortlist[at].item)
    for horizon in range(0 if request.similar else BOARDS):
        taken = 0
        for at in range(LEADERS):
            row = leader(popularity, horizon, at)
            if row == NONE or taken == POOLED_LEADERS:
                break
            taken += add_to_pool(search, item_ids, listings, categories, item_ids.hashes[row])
