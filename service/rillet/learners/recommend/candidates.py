"""Gathers a bounded pool of items worth scoring: neighbours, lookalikes, own items and leaders.

Neighbours are followed as in item-based collaborative filtering (Deshpande and Karypis, 2004). The
pool does not depend on the size of the page, so that pages are cuts of one list.
"""

import math

import numpy as np

from rillet.kernels import as_int, inner_kernel
from rillet.learners.common.ids import NONE, Index, fetch_bucket, fetch_hash, find
from rillet.learners.common.prefetch import prefetch
from rillet.learners.recommend.attributes import (
    HOLDERS,
    MAX_ATTRIBUTES,
    Listings,
    Selection,
    factor_of,
)
from rillet.learners.recommend.blend import NEXT_VISIT
from rillet.learners.recommend.neighbours import WAYS, reach
from rillet.learners.recommend.popularity import BOARDS, LEADERS, TRENDING, Popularity, leader
from rillet.learners.recommend.scratch import clear, is_in_reach, offer, place
from rillet.learners.recommend.sources import BLOCKED, CLICK_SOURCES, meet
from rillet.learners.recommend.workspace import (
    FOUND_BY_ATTRIBUTES,
    HISTORY,
    LAST,
    LATEST,
    LIKENESS_SOURCES,
    STYLE,
    WHOLE,
    Request,
    Search,
)
from rillet.state.records import RecordArray

NEIGHBOURS, LOOKALIKES, OWN, POPULAR = range(4)
POOLED = np.array([(72, 1, 160), (24, 0, 24), (64, 1.5, 192), (20, 0.6, 64)])
"""For each group, how many: at least, for each source, and at most. Leaders count by board."""
POOLED_BOOSTED = 24
SCANNED_BOOSTS = 5000
"""Where more items are boosted, enough of them are among the leaders."""


@inner_kernel
def follow_neighbours(search: Search, neighbours: RecordArray) -> None:
    tally, marks, found = search.tally[0], search.marks, search.found
    for position in range(tally.sources):
        source = search.sources[position]
        source.say = source.weight / reach(neighbours, source.row)
        say, shares = np.float32(source.say), source.shares
        as_last, as_latest, recency = say * shares[LAST], say * shares[LATEST], shares[HISTORY]
        as_history, as_whole = say * recency, say * shares[WHOLE]
        following = neighbours[search.sources[min(position + 1, tally.sources - 1)].row]
        for group in range(neighbours.shape[1]):
            prefetch(following, group)
            entries = neighbours[source.row, group]
            for way in range(WAYS):
                item, weight = entries.items[way], entries.weights[way]
                if not item:
                    break
                at = meet(marks, found, tally, item)
                if at != BLOCKED:
                    found[at].after_last += as_last * weight
                    found[at].near_latest += as_latest * weight
                    found[at].near_history += as_history * weight
                    found[at].near_whole += as_whole * weight
                    found[at].in_favour += recency
    strongest = np.float32(0)
    for at in range(tally.found):
        strongest = max(strongest, found[at].near_whole if found[at].entry == NONE else strongest)
    tally.strongest = strongest


@inner_kernel(inline="llvm")
def _rarity(listings: Listings, key: np.uint64) -> tuple[int, float]:
    """The attribute's row, and how much sharing it means: nothing, if no other item has it."""
    row = find(listings.attribute_ids, key)
    if row == NONE or listings.spreads[row].items < 2:
        return row, 0.0
    return row, math.log((listings.ids.usage[0].count + 1) / listings.spreads[row].items)


@inner_kernel
def follow_attributes(search: Search, listings: Listings) -> None:
    """Profiles the latest sources by their attributes, and meets items that share some."""
    tally, profile, weights = search.tally[0], search.profile, search.profile_weights
    sources = search.sources[: min(tally.sources, LIKENESS_SOURCES)]
    clear(profile, len(sources) * MAX_ATTRIBUTES)
    total_say, most_found = 0.0, tally.found + FOUND_BY_ATTRIBUTES - HOLDERS
    for position in range(len(sources)):
        total_say += sources[position].weight * sources[position].shares[STYLE]
    for position in range(len(sources)):
        source = sources[position]
        listing = find(listings.ids, source.item)
        if listing == NONE:
            continue
        attributes = listings.attributes[listing, : listings.items[listing].attributes]
        say, total_rarity = source.weight * source.shares[STYLE] / total_say, 0.0
        for slot in range(len(attributes)):
            total_rarity += _rarity(listings, np.uint64(attributes[slot].key))[1]
        for slot in range(len(attributes)):
            key = np.uint64(attributes[slot].key)
            row, rarity = _rarity(listings, key)
            if not rarity:
                continue
            spot, weight = place(profile, key), say * rarity / total_rarity
            weights[spot] = weight + (weights[spot] if profile.keys[spot] else 0)
            profile.keys[spot] = key
            spread = listings.spreads[row]
            for holder in range(min(spread.arrivals, HOLDERS) if tally.found <= most_found else 0):
                item = listings.ids.hashes[spread.holders[holder]]
                at = meet(search.marks, search.found, tally, item) if item else BLOCKED
                if at != BLOCKED:
                    search.found[at].shared_attributes += weight


@inner_kernel(inline="llvm")
def likeness(search: Search, listings: Listings, item: np.uint64) -> float:
    """The share of the profile's attributes that the item has, from 0 to 1."""
    listing, total = find(listings.ids, item), 0.0
    for slot in range(0 if listing == NONE else listings.items[listing].attributes):
        spot = place(search.profile, np.uint64(listings.attributes[listing, slot].key))
        if search.profile.keys[spot]:
            total += search.profile_weights[spot]
    return total


@inner_kernel
def _add_to_pool(
    search: Search, item_ids: Index, listings: Listings, selection: Selection, item: np.uint64
) -> bool:
    """Whether the item is now in the pool, and can be listed without being buried."""
    tally, factor = search.tally[0], factor_of(listings, selection, item)
    at = meet(search.marks, search.found, tally, item) if factor else BLOCKED
    if at == BLOCKED:
        return False
    if not search.found[at].pooled:
        row = find(item_ids, item)
        if row == NONE:
            return False
        search.found[at].pooled = True
        candidate = search.pool[tally.pooled]
        candidate.item, candidate.ref, candidate.score = item, row, factor
        tally.pooled += 1
    return factor >= 1 and not search.found[at].withheld


@inner_kernel(inline="llvm")
def _promise(search: Search, found: RecordArray, group: int, similar: bool) -> float:
    tally = search.tally[0]
    if (group == OWN) != (found.entry != NONE and not similar):
        return 0.0
    if group == LOOKALIKES:
        return float(found.shared_attributes)
    if group == OWN:
        entry = search.entries[found.entry]
        near = found.near_whole / (found.near_whole + tally.strongest + 1e-9)
        return float((entry.visits - 0.5 + near) * (entry.strength > 0) / (8 + found.entry) ** 0.2)
    is_whole = tally.case == NEXT_VISIT
    return float(found.near_whole if is_whole else found.near_latest + found.near_history)


@inner_kernel
def _quota(group: int, sources: int) -> int:
    return as_int(min(POOLED[group, 0] + POOLED[group, 1] * sources, POOLED[group, 2]))


@inner_kernel
def fill_pool(
    search: Search, item_ids: Index, listings: Listings, popularity: Popularity, request: Request
) -> None:
    """Leaves each candidate's boost in its `score`."""
    tally, selection = search.tally[0], request.selection
    for at in range(len(request.candidates)):
        _add_to_pool(search, item_ids, listings, selection, request.candidates[at])
    if len(request.candidates):
        return
    sources = CLICK_SOURCES if request.similar else tally.sources
    is_listed = len(listings.items) > 0
    is_selective = len(selection.allowed) > 0 or len(selection.factors) > 0
    for at in range(tally.found if is_selective and is_listed else 0):
        fetch_bucket(listings.ids, search.found[at].item)
    for group in range(POPULAR):
        shortlist, size = search.shortlist[: _quota(group, sources)], as_int(0)
        # The user's own items were found first.
        stop = min(tally.entries, tally.found) if group == OWN else tally.found
        for at in range(0 if group == LOOKALIKES and not is_listed else stop):
            found = search.found[at]
            promise = _promise(search, found, group, request.similar)
            if promise <= 0 or not is_in_reach(shortlist, size, promise * selection.largest):
                continue
            if is_selective:
                promise *= factor_of(listings, selection, found.item)
            if promise > 0 and is_in_reach(shortlist, size, promise):
                size = offer(shortlist, size, promise, found.item, at)
        for at in range(size):
            fetch_bucket(item_ids, shortlist[at].item)
            if is_listed:
                fetch_bucket(listings.ids, shortlist[at].item)
        for at in range(size):
            fetch_hash(item_ids, shortlist[at].item)
            if is_listed:
                fetch_hash(listings.ids, shortlist[at].item)
        for at in range(size):
            _add_to_pool(search, item_ids, listings, selection, shortlist[at].item)
    most = _quota(as_int(POPULAR), sources)
    for horizon in range(0 if request.similar else BOARDS):
        taken = 0
        for at in range(LEADERS):
            row = leader(popularity, horizon, at)
            if row == NONE or taken == most:
                break
            taken += _add_to_pool(search, item_ids, listings, selection, item_ids.hashes[row])
    shortlist, size = search.shortlist[:POOLED_BOOSTED], as_int(0)
    for at in range(len(selection.boosted) if len(selection.boosted) <= SCANNED_BOOSTS else 0):
        item = listings.ids.hashes[selection.boosted[at]]
        row = find(item_ids, item)
        if row != NONE:
            size = offer(shortlist, size, popularity.items[row].levels[TRENDING], item, row)
    for at in range(size):
        _add_to_pool(search, item_ids, listings, selection, shortlist[at].item)
