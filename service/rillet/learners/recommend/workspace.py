"""What a ranking is asked for, and the scratch arrays that it is worked out in."""

import threading
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, I64, U64, Array
from rillet.learners.recommend.blend import SIGNAL_COUNT, UNITS
from rillet.learners.recommend.catalogue import HOLDERS, MAX_TRAITS
from rillet.learners.recommend.history import ENTRY, EVENT, HISTORY, MAX_LENGTH
from rillet.learners.recommend.neighbours import SETS, WAYS
from rillet.learners.recommend.popularity import BOARDS, LEADERS
from rillet.learners.recommend.query import MAX_LISTED, MAX_OFFSET, MAX_PAGE
from rillet.learners.recommend.scratch import PICK, Marks
from rillet.learners.recommend.spec import MAX_FACTORS
from rillet.state.records import RecordArray, record

REASONS = 3
"""The most items of the user's that are named for one recommendation."""
LIKENESS_SOURCES = 8
"""So many of the latest items are compared with candidates by their traits."""
FOUND_BY_SOURCE = SETS * WAYS
FOUND_BY_TRAITS = 2 * MAX_TRAITS * HOLDERS
MAX_FOUND = MAX_LISTED + HISTORY * FOUND_BY_SOURCE + FOUND_BY_TRAITS + BOARDS * LEADERS

SOURCE = record(item="<u8", row="<i8", weight="<f8", say="<f8")
"""An item of the user's that leads to others. `say` multiplies its neighbours' weights."""
FOUND = record(
    item="<u8",
    after_last="<f4",
    near_latest="<f4",
    near_history="<f4",
    in_favour="<f4",
    shared_traits="<f4",
    pooled="?",
)
"""An item that something leads to, with the evidence for it."""
TALLY = record(sources="<i8", found="<i8", pooled="<i8")


class Request(NamedTuple):
    recent: U64
    """Oldest first."""
    exclude: U64
    candidates: U64
    """Empty for no restriction."""
    categories: Array
    include_seen: bool
    similar: bool
    """Asks for items like the one in `recent`, rather than for what the user will choose."""
    start: int
    stop: int
    """The places that make the page. Earlier ones are ranked too, but not explained."""


class Search(NamedTuple):
    """The gathering of candidates."""

    marks: Marks
    """For each item met, its place in `found`, or BLOCKED."""
    entries: RecordArray
    sources: RecordArray
    found: RecordArray
    pool: RecordArray
    """The candidates to be scored; `ref` is the item's row."""
    shortlist: RecordArray
    profile: Marks
    """The traits of the sources."""
    profile_weights: F32
    tally: RecordArray


class Workspace(NamedTuple):
    event: RecordArray
    search: Search
    signals: F32
    hidden: F32
    chances: F32
    factors: F32
    wanted: F32
    picks: RecordArray
    """The result, best first; `ref` is the item's row."""
    reasons: I64
    """For each item of the page, positions in `search.sources`."""


def _new_workspace() -> Workspace:
    profile = Marks.holding(LIKENESS_SOURCES * MAX_TRAITS)
    search = Search(
        Marks.holding(MAX_LENGTH + 2 * MAX_LISTED + MAX_FOUND),
        np.zeros(HISTORY + 1 + MAX_LENGTH, ENTRY),
        np.zeros(HISTORY, SOURCE),
        np.zeros(MAX_FOUND, FOUND),
        np.zeros(MAX_LISTED, PICK),
        np.zeros(LEADERS, PICK),
        profile,
        np.zeros(len(profile.keys), np.float32),
        np.zeros(1, TALLY),
    )
    return Workspace(
        np.zeros(1, EVENT),
        search,
        np.zeros((SIGNAL_COUNT, MAX_LISTED), np.float32),
        np.zeros((UNITS, MAX_LISTED), np.float32),
        np.zeros(MAX_LISTED, np.float32),
        np.zeros(MAX_FACTORS, np.float32),
        np.zeros(MAX_FACTORS, np.float32),
        np.zeros(MAX_OFFSET + MAX_PAGE, PICK),
        np.zeros((MAX_PAGE, REASONS), np.int64),
    )


class _PerThread(threading.local):
    """Models share scratch space, or a thousand small ones would each hold megabytes."""

    def __init__(self) -> None:
        self.workspace = _new_workspace()


scratch = _PerThread()
NO_CATEGORIES = np.zeros(0, np.uint32)
