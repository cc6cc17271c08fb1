"""What a ranking is asked for, and the scratch arrays that it is worked out in."""

import threading
from typing import NamedTuple

import numpy as np

from rillet.kernels import F32, F64, I64, U64
from rillet.learners.recommend.attributes import HOLDERS, MAX_ATTRIBUTES, Selection
from rillet.learners.recommend.blend import SIGNAL_COUNT, UNITS
from rillet.learners.recommend.history import ENTRY, EVENT, MAX_LENGTH
from rillet.learners.recommend.neighbours import SETS, WAYS
from rillet.learners.recommend.popularity import BOARDS, LEADERS
from rillet.learners.recommend.query import MAX_LISTED, MAX_OFFSET, MAX_PAGE
from rillet.learners.recommend.scratch import PICK, Marks
from rillet.learners.recommend.spec import MAX_FACTORS
from rillet.state.records import RecordArray, record

REASONS = 3
"""The most items of the user's that are named for one recommendation."""
MAX_SOURCES = 256
LIKENESS_SOURCES = 8
"""So many of the latest items are compared with candidates by their attributes."""
FOUND_BY_SOURCE = SETS * WAYS
FOUND_BY_ATTRIBUTES = 2 * MAX_ATTRIBUTES * HOLDERS
FOUND_OTHERWISE = (BOARDS + 1) * LEADERS
MAX_FOUND = (
    MAX_LENGTH + MAX_LISTED + MAX_SOURCES * FOUND_BY_SOURCE + FOUND_BY_ATTRIBUTES + FOUND_OTHERWISE
)

LAST, LATEST, HISTORY, WHOLE, STYLE = range(5)
"""Ways to weigh the user's items by how far back they are."""
SOURCE = record(item="<u8", row="<i8", weight="<f8", say="<f8", shares=("<f4", 5), in_set="?")
"""An item of the user's that leads to others. `say` multiplies its neighbours' weights."""
FOUND = record(
    item="<u8",
    after_last="<f4",
    near_latest="<f4",
    near_history="<f4",
    near_whole="<f4",
    in_favour="<f4",
    shared_attributes="<f4",
    entry="<i4",
    pooled="?",
    withheld="?",
)
"""An item that something leads to, with the evidence for it and its place in the user's history.

One that is `withheld` is scored for the blend to learn from, but not listed.
"""
TALLY = record(
    sources="<i8",
    found="<i8",
    pooled="<i8",
    case="<i8",
    time="<i8",
    away="<i8",
    entries="<i8",
    held_out="<i8",
    in_visit="<i8",
    visits="<i8",
    signals="<i8",
    strongest="<f8",
)
"""Of the user's `entries`, the first `held_out` are treated as still to come, or the first
`in_visit` belong to the visit that the list is for. `strongest` is the highest `near_whole`.
"""
SERVED, TESTED, HELD_OUT = range(3)
"""What a list is for. A HELD_OUT one is tested as it would have been before the latest visit."""


class Request(NamedTuple):
    recent: U64
    """Oldest first."""
    exclude: U64
    candidates: U64
    """Empty for no restriction."""
    selection: Selection
    include_seen: bool
    similar: bool
    """Asks for items like the one in `recent`, rather than for what the user will choose."""
    start: int
    stop: int
    """The places that make the page. Earlier ones are ranked too, but not explained."""
    per_category: int
    """0 for no cap."""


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
    """The attributes of the sources, and later the categories of a page."""
    profile_weights: F32
    tally: RecordArray


class Workspace(NamedTuple):
    event: RecordArray
    search: Search
    signals: F32
    hidden: F32
    chances: F32
    gradients: F64
    factors: F32
    wanted: F32
    ranked: RecordArray
    picks: RecordArray
    """The result, best first; `ref` is the item's row."""
    reasons: I64
    """For each item of the page, the rows of those that led to it."""


def _new_workspace() -> Workspace:
    profile = Marks.holding(max(LIKENESS_SOURCES * MAX_ATTRIBUTES, MAX_PAGE))
    search = Search(
        Marks.holding(2 * MAX_LISTED + MAX_FOUND + MAX_OFFSET + MAX_PAGE),
        np.zeros(MAX_LENGTH + 2, ENTRY),
        np.zeros(MAX_SOURCES, SOURCE),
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
        np.zeros((2, SIGNAL_COUNT)),
        np.zeros(MAX_FACTORS, np.float32),
        np.zeros(MAX_FACTORS, np.float32),
        np.zeros(MAX_OFFSET + MAX_PAGE, PICK),
        np.zeros(MAX_OFFSET + MAX_PAGE, PICK),
        np.zeros((MAX_PAGE, REASONS), np.int64),
    )


class _PerThread(threading.local):
    """Models share scratch space, or a thousand small ones would each hold megabytes."""

    def __init__(self) -> None:
        self.workspace = _new_workspace()


scratch = _PerThread()
