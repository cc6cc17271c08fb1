"""How many users have lately shown interest in each item, and the items that lead.

These are counts with exponential forward decay (Cormode, Shkapenyuk, Srivastava and Xu, "Forward
Decay", 2009): each is kept as its logarithm plus the clock, so time passes with no writes.
"""

import math
from typing import NamedTuple

from rillet.kernels import inner_kernel, kernel
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.history import LATE_S, VISIT_GAP_S
from rillet.state.records import RecordArray, record

DAY_S = 86_400.0
TRENDING, LASTING, TODAY, SEASON, SURGING = range(5)
HORIZONS_S = (7 * DAY_S, 0.0, DAY_S, 60 * DAY_S, 0.0)
"""After so long a count has fallen by a factor of e. At 0 it always goes by events."""
HORIZONS = (2500.0, 100_000.0, 700.0, 15_000.0, 200.0)
"""The same in events, for those that have no time."""
BOARDS = 4
"""The first so many horizons keep their leaders in order."""
LEADERS = 256
UNTOUCHED = -1e30
QUIET = -2.0
"""Logarithms of counts below this are all alike."""
FADED = -12.0
MAX_LEAD = 0.5
"""Horizons by which an event counts as ahead of the clock, whatever its date."""
MAX_LATE_RUN, LATE_RUN_PER_EVENT = 5000, 10
"""After so many late events in a row, or for each event that set it, the clock is what is wrong."""
TELLING_VISITS = 4
"""A user's later visits to an item no longer count toward its usual interval."""
INTERVAL_MEMORY = 64

ITEM = record(
    levels=("<f8", len(HORIZONS)),
    born_at="<i8",
    interest="<f8",
    users="<f4",
    repeaters="<f4",
    intervals="<f4",
    log_interval="<f4",
)
"""`repeaters` of its `users` came back to it, after a mean `log_interval` in seconds."""
LEADER = record(level="<f8", row="<i8")
CLOCK = record(
    events="<i8",
    ticks="<i8",
    time="<i8",
    last_time="<i8",
    late_run="<i8",
    support="<i8",
    elapsed_s="<i8",
    untimed_ticks="<i8",
    weekly_events="<f8",
)
"""`time` is the stream's own, which `support` events have kept to since it last leapt, and
`elapsed_s` is how far it has ever gone forward. `ticks` counts the events that added interest.
"""


class Popularity(NamedTuple):
    items: RecordArray
    leaders: RecordArray
    clock: RecordArray


@inner_kernel
def advance(clock: RecordArray, time: int, timed: bool) -> None:
    clock.events += 1
    # It takes two events to move the clock, so that one wrong date cannot.
    step = min(time, clock.last_time) - clock.time
    clock.last_time = time
    if not timed:
        return
    if not clock.time and not clock.support:
        clock.time = time
    elif step > 0:
        clock.time += step
        clock.elapsed_s += step
        clock.weekly_events *= math.exp(-step / HORIZONS_S[TRENDING])
        clock.support = 1 if step > LATE_S else clock.support
    clock.weekly_events += 1
    clock.late_run = clock.late_run + 1 if time < clock.time - LATE_S else 0
    if clock.late_run > min(LATE_RUN_PER_EVENT * clock.support, MAX_LATE_RUN):
        clock.time, clock.late_run, clock.support = time, 0, clock.late_run
    clock.support += not clock.late_run


@kernel
def phase(clock: RecordArray, horizon: int) -> float:
    """How many times its counts have fallen by a factor of e."""
    if not HORIZONS_S[horizon]:
        return float(clock.ticks / HORIZONS[horizon])
    return float(clock.elapsed_s / HORIZONS_S[horizon] + clock.untimed_ticks / HORIZONS[horizon])


@inner_kernel(inline="llvm")
def log_count(popularity: Popularity, row: int, horizon: int) -> float:
    level = popularity.items[row].levels[horizon]
    return float(max(level - phase(popularity.clock[0], horizon), QUIET))


@inner_kernel
def _position(board: RecordArray, row: int, level: float) -> int:
    """The item's place on the board, or else the last place."""
    if level == UNTOUCHED or level < board[LEADERS - 1].level:
        return LEADERS - 1
    at, stop = 0, LEADERS - 1
    while at < stop:
        middle = (at + stop) // 2
        at, stop = (middle + 1, stop) if board[middle].level > level else (at, middle)
    while at < LEADERS - 1 and board[at].row != row:
        at += 1
    return at


@inner_kernel(inline="llvm")
def added_interest(event: RecordArray, absence: int, horizon: int) -> float:
    """A repeat only makes up for what has faded since, so that a user never counts twice."""
    if not event.renewed:
        return float(event.gain)
    if event.timed:
        fading = abs(event.age_s) / (HORIZONS_S[horizon] or HORIZONS_S[SEASON])
    else:
        fading = absence / HORIZONS[horizon]
    return float(event.gain - event.renewed * math.expm1(-fading))


@inner_kernel
def count_interest(popularity: Popularity, row: int, event: RecordArray, absence: int) -> None:
    item, clock = popularity.items[row], popularity.clock[0]
    item.interest += added_interest(event, absence, SEASON)
    clock.ticks += event.gain > 0
    clock.untimed_ticks += event.gain > 0 and not event.timed
    for horizon in range(len(HORIZONS)):
        seconds, amount = HORIZONS_S[horizon], added_interest(event, absence, horizon)
        lead = min((event.time - clock.time) / seconds, MAX_LEAD) if seconds else 0.0
        if not amount or lead < FADED or (horizon == SURGING and clock.late_run and event.timed):
            continue
        then, before = phase(clock, horizon) + lead, item.levels[horizon]
        level = item.levels[horizon] = then + math.log(math.exp(before - then) + amount)
        if horizon < BOARDS and level > popularity.leaders[horizon, LEADERS - 1].level:
            board = popularity.leaders[horizon]
            at = _position(board, row, before)
            while at and board[at - 1].level < level:
                board[at] = board[at - 1]
                at -= 1
            board[at].level, board[at].row = level, row


@inner_kernel(inline="llvm")
def count_repeat(item: RecordArray, event: RecordArray) -> None:
    item.users += event.visits == 1
    item.repeaters += event.visits == 2
    if 1 < event.visits <= TELLING_VISITS and event.age_s > VISIT_GAP_S:
        item.intervals = min(item.intervals + 1, INTERVAL_MEMORY)
        item.log_interval += (math.log(event.age_s) - item.log_interval) / item.intervals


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
    item.users = item.repeaters = item.intervals = item.log_interval = 0


@inner_kernel(inline="llvm")
def leader(popularity: Popularity, horizon: int, at: int) -> int:
    """The row in that place, or NONE past the last."""
    entry = popularity.leaders[horizon, at]
    return int(NONE if entry.level == UNTOUCHED else entry.row)
