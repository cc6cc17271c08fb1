"""Decayed counts of interest in each item over three horizons, and the items that lead them.

A count is kept as its logarithm plus the clock over the horizon, so time passes with no writes.
"""

import math
from typing import NamedTuple

from rillet.kernels import inner_kernel
from rillet.learners.common.ids import NONE
from rillet.state.records import RecordArray, record

HORIZONS = (2500.0, 100_000.0, 200.0)
"""Events after which a count has fallen by a factor of e."""
TRENDING, LASTING, SURGING = range(3)
BOARDS = 2
"""The first so many horizons keep their leaders in order."""
LEADERS = 256
UNTOUCHED = -1e30
QUIET = -2.0
"""Logarithms of counts below this are all alike."""
LATE_S = 86_400
"""An event so far behind the stream says nothing of what is trending."""
MAX_LATE_RUN = 5000
"""After so many late events in a row, it is the clock that is wrong."""

ITEM = record(levels=("<f8", len(HORIZONS)), born_at="<i8", interest="<f8")
LEADER = record(level="<f8", row="<i8")
CLOCK = record(events="<i8", ticks="<i8", time="<i8", last_time="<i8", late_run="<i8")
"""`ticks` counts the events that were not late, and `time` is the stream's own, in seconds."""


class Popularity(NamedTuple):
    items: RecordArray
    leaders: RecordArray
    clock: RecordArray


@inner_kernel
def advance(clock: RecordArray, time: int) -> bool:
    """Counts an event, and says whether it is late."""
    clock.events += 1
    # It takes two events to move the clock, so that one wrong date cannot.
    clock.time = max(clock.time, min(time, clock.last_time))
    clock.last_time = time
    clock.late_run = clock.late_run + 1 if time < clock.time - LATE_S else 0
    if clock.late_run > MAX_LATE_RUN:
        clock.time, clock.late_run = time, 0
    clock.ticks += clock.late_run == 0
    return bool(clock.late_run)


@inner_kernel
def _now(clock: RecordArray, horizon: int) -> float:
    return float((clock.events if horizon == LASTING else clock.ticks) / HORIZONS[horizon])


@inner_kernel(inline="llvm")
def log_count(popularity: Popularity, row: int, horizon: int) -> float:
    level = popularity.items[row].levels[horizon]
    return float(max(level - _now(popularity.clock[0], horizon), QUIET))


@inner_kernel
def _position(board: RecordArray, row: int, level: float) -> int:
    """The item's place on the board, or else the last place."""
    at = LEADERS - 1
    if level != UNTOUCHED and level >= board[at].level:
        at = 0
        while at < LEADERS - 1 and board[at].row != row:
            at += 1
    return at


@inner_kernel
def count_interest(popularity: Popularity, row: int, strength: float, is_late: bool) -> None:
    item = popularity.items[row]
    item.interest += strength
    for horizon in range(len(HORIZONS)):
        if is_late and horizon != LASTING:
            continue
        now, before = _now(popularity.clock[0], horizon), item.levels[horizon]
        level = item.levels[horizon] = now + math.log(math.exp(before - now) + strength)
        if horizon < BOARDS and level > popularity.leaders[horizon, LEADERS - 1].level:
            board = popularity.leaders[horizon]
            at = _position(board, row, before)
            while at and board[at - 1].level < level:
                board[at] = board[at - 1]
                at -= 1
            board[at].level, board[at].row = level, row


@inner_kernel
def reset_popularity(popularity: Popularity, row: int) -> None:
    item = popularity.items[row]
    for horizon in range(BOARDS if item.interest else 0):
        board = popularity.leaders[horizon]
        at = _position(board, row, item.levels[horizon])
        if board[at].row == row:
            for later in range(at + 1, LEADERS):
                board[later - 1] = board[later]
            board[LEADERS - 1].level = UNTOUCHED
    for horizon in range(len(HORIZONS)):
        item.levels[horizon] = UNTOUCHED
    item.born_at, item.interest = popularity.clock[0].events, 0


@inner_kernel(inline="llvm")
def leader(popularity: Popularity, horizon: int, at: int) -> int:
    """The row in that place, or NONE past the last."""
    entry = popularity.leaders[horizon, at]
    return int(NONE if entry.level == UNTOUCHED else entry.row)
