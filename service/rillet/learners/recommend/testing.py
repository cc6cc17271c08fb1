"""Tests lists on a sample of events before they are learned, to score them and teach the blend."""

import numpy as np

from rillet.events.texts import mix
from rillet.kernels import F64, as_int, inner_kernel
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.attributes import EVERYTHING, Listings
from rillet.learners.recommend.blend import train
from rillet.learners.recommend.history import CONTINUES, STARTS
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.popularity import LEADERS, TRENDING, leader
from rillet.learners.recommend.ranking import rank
from rillet.learners.recommend.sources import is_left_out
from rillet.learners.recommend.workspace import HELD_OUT, TESTED, Request, Workspace
from rillet.state.records import RecordArray

HITS = ("hit", "baseline_hit", "click_hit", "click_baseline", "visit_hit", "visit_baseline")
"""Whether the model's list and the trending list held an event's item: the list that would have
been served just before it, the same if that was within its visit, and the one before the visit.
"""
SERVED_HITS, CLICK_HITS, VISIT_HITS = range(0, len(HITS), 2)
PLACES = 10
# One event in so many is tested: often at first, and where a week has few.
MIN_INTERVAL, MIN_QUIET_INTERVAL, MAX_INTERVAL = 2, 8, 256
EVENTS_PER_INTERVAL = 3000
TESTS_A_WEEK = 2000
SCANNED_PER_EVENT, SCANNED_TO_COMPARE = 16, 1000
"""Without a blend a ranking reads every item, so tests are rarer the more items there are."""
UNTESTED, SCORED, TAUGHT = range(3)

_NO_ITEMS = np.zeros(0, np.uint64)
TOP_LIST = Request(_NO_ITEMS, _NO_ITEMS, _NO_ITEMS, EVERYTHING, False, False, PLACES, PLACES, 0)
"""With nothing explained."""


@inner_kernel(inline="llvm")
def sample(model: ModelArrays, timed: bool) -> int:
    """Whether the coming event is tested, and if so whether the blend is taught by it.

    Challengers draw the same events. A new comparison adds tests but no teaching, so that having
    a challenger does not change a model.
    """
    clock, stock = model.popularity.clock[0], model.histories.stock[0]
    taught = min(MIN_INTERVAL + clock.events // EVENTS_PER_INTERVAL, MAX_INTERVAL)
    if timed:
        taught = min(taught, max(as_int(clock.weekly_events) // TESTS_A_WEEK, MIN_QUIET_INTERVAL))
    scored = MIN_INTERVAL + (stock.events - stock.compared_from) // EVENTS_PER_INTERVAL
    if not model.neighbours.shape[1]:
        items = model.item_ids.usage[0].count
        taught = max(taught, items // SCANNED_PER_EVENT)
        scored = max(scored, items // SCANNED_TO_COMPARE) if scored < MAX_INTERVAL else taught
    draw = mix(np.uint64(stock.events + 1)) / 2.0**64
    return TAUGHT if draw * taught < 1 else SCORED if draw * scored < 1 else UNTESTED


@inner_kernel
def _score_list(
    model: ModelArrays, item: np.uint64, count: int, work: Workspace
) -> tuple[float, float]:
    """NaN for an item that lists leave out."""
    if is_left_out(work.search, item):
        return np.nan, np.nan
    hit = baseline_hit = False
    for at in range(count):
        hit |= work.picks[at].item == item
    shown = 0
    for at in range(LEADERS):
        row = leader(model.popularity, as_int(TRENDING), at)
        if row == NONE or shown == PLACES:
            break
        baseline_hit |= model.item_ids.hashes[row] == item
        shown += not is_left_out(work.search, model.item_ids.hashes[row])
    return hit * 1.0, baseline_hit * 1.0


@inner_kernel(inline="numba")
def try_lists(
    model: ModelArrays,
    listings: Listings,
    user: int,
    event: RecordArray,
    relation: int,
    teaches: bool,
    top_list: Request,
    work: Workspace,
    hits: F64,
) -> None:
    """Fills in the HITS that apply.

    Every item of a visit tests the list from before that visit, not just the first, so the
    blend learns what whole visits hold although no list is kept.
    """
    search, tally = work.search, work.search.tally[0]
    visits = 0 if user == NONE else as_int(model.histories.chains[user].visits)
    is_return = visits > (relation != STARTS)
    for purpose in range(TESTED, HELD_OUT + (relation == CONTINUES)):
        count = rank(model, listings, user, event.time, relation, purpose, top_list, work)
        hit, baseline_hit = _score_list(model, event.item, count, work)
        if purpose == TESTED:
            hits[SERVED_HITS], hits[SERVED_HITS + 1] = hit, baseline_hit
        if purpose == TESTED and relation != STARTS:
            hits[CLICK_HITS], hits[CLICK_HITS + 1] = hit, baseline_hit
        elif is_return:
            hits[VISIT_HITS], hits[VISIT_HITS + 1] = hit, baseline_hit
        for at in range(tally.pooled if teaches else 0):
            if search.pool[at].item == event.item:
                signals, chances = work.signals[: tally.signals], work.chances[: tally.pooled]
                train(model.blend, tally.case, signals, work.hidden, chances, at, work.gradients)
