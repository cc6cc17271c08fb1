"""The stream's clock, each key's pace, and from those when a key is silent or is being replayed.

A time is an event's own, and a stamp is when it was logged. Waits go by the stream's clock, so
that keys whose own clocks disagree do not make each other look silent.
"""

import math

import numpy as np

from rillet.kernels import inner_kernel
from rillet.state.records import RecordArray, uniform_record

CLOCK = uniform_record(np.float64, "latest stamp leaps leap_time waits_from next_scan")
"""The latest credible time and its stamp. `leaps` counts the events in a row that were far ahead of
it, the earliest at `leap_time`. No key is overdue before `next_scan`."""
REPORTER = uniform_record(
    np.float64,
    "first_time time stamp heard intervals pace jitter longest_gap routine_gap"
    " marked_time marked_stamp keeps_pace is_live",
)
"""`time` and `stamp` are of the key's latest event, and `heard` is the stream's clock then."""

STEP_PACES, CONFIRMING_LEAPS = 2.5, 3
"""A time that is further ahead of the clock is believed only once others follow it."""
AWAY_S = 60.0
"""A scan that is so late shows that the service was down, and could not have heard anyone."""
SILENT_PACES, SILENT_JITTERS, MIN_SILENCE_S = 4.5, 25.0, 20.0
GAP_MARGIN, GAP_HALF_LIFE_S = 1.5, 30 * 86_400.0
MIN_INTERVALS, MIN_WATCHED_WAITS = 19, 3.0
REGULAR_JITTER, MIN_IRREGULAR_INTERVALS = 0.3, 1000
"""A key that comes at random, as a customer does, is not missed until it has been very busy."""
PACE_RATE, PACE_CLIP = 0.02, 3.0
LIVE_S = 900.0
"""An event is history if it is logged so much later, unless its key keeps pace with real time."""


@inner_kernel(inline="llvm")
def now_at(clock: RecordArray, stamp: float) -> float:
    return float(clock.latest + (stamp - clock.stamp))


@inner_kernel(inline="llvm")
def advance(clock: RecordArray, time: float, pace: float, stamp: float) -> None:
    if not clock.stamp or time <= now_at(clock, stamp) + STEP_PACES * pace:
        clock.leaps = 0
        if time >= clock.latest or not clock.stamp:
            clock.latest, clock.stamp = time, max(stamp, 1e-3)
        return
    clock.leap_time = min(clock.leap_time, time) if clock.leaps else time
    clock.leaps += 1
    if clock.leaps >= CONFIRMING_LEAPS:
        # The keys that have yet to follow the leap get their whole wait to do so.
        clock.latest = clock.waits_from = clock.leap_time
        clock.stamp, clock.leaps = max(stamp, 1e-3), 0


@inner_kernel(inline="llvm")
def allowed_gap(reporter: RecordArray) -> float:
    """Infinite while the key has no pace that could be missed."""
    usual = SILENT_PACES * reporter.pace + SILENT_JITTERS * reporter.jitter
    wait = max(usual, MIN_SILENCE_S)
    is_regular = reporter.jitter <= REGULAR_JITTER * reporter.pace
    is_known = reporter.intervals >= (MIN_INTERVALS if is_regular else MIN_IRREGULAR_INTERVALS)
    if not is_known or reporter.time - reporter.first_time < MIN_WATCHED_WAITS * wait:
        return math.inf
    return float(max(wait, GAP_MARGIN * reporter.routine_gap))


@inner_kernel(inline="llvm")
def deadline(clock: RecordArray, reporter: RecordArray) -> float:
    return float(max(reporter.heard, clock.waits_from) + allowed_gap(reporter))


@inner_kernel(inline="llvm")
def is_prompt(time: float, stamp: float, pace: float) -> bool:
    return stamp - time <= LIVE_S + 2 * pace


@inner_kernel(inline="llvm")
def _learn_interval(reporter: RecordArray, interval: float) -> None:
    reporter.intervals += 1
    rate, pace = max(PACE_RATE, 1 / reporter.intervals), reporter.pace or interval
    miss = min(interval, PACE_CLIP * pace) - pace
    reporter.pace = pace + rate * miss
    # A lone gap must not make a key look irregular.
    most = PACE_CLIP * max(reporter.jitter, PACE_RATE * pace)
    miss = min(abs(miss), most) if reporter.intervals > MIN_INTERVALS else abs(miss)
    reporter.jitter += rate * (miss - reporter.jitter)


@inner_kernel(inline="llvm")
def _learn_gap(reporter: RecordArray, gap: float) -> None:
    """A gap is routine once there have been two as long, such as two nights."""
    kept = 1 / (1 + math.log(2) * gap / GAP_HALF_LIFE_S)
    longest = kept * reporter.longest_gap
    reporter.routine_gap = max(kept * reporter.routine_gap, min(longest, gap))
    reporter.longest_gap = max(longest, gap)


@inner_kernel(inline="llvm")
def hear(reporter: RecordArray, time: float, now: float, stamp: float, was_silent: bool) -> None:
    """Learns a key's event, whose time is `now` on the stream's clock."""
    watched = reporter.stamp - reporter.marked_stamp
    if watched >= LIVE_S:
        reporter.keeps_pace = abs(reporter.time - reporter.marked_time - watched) <= watched / 2
        reporter.marked_time, reporter.marked_stamp = reporter.time, reporter.stamp
    interval = time - reporter.time
    if interval > 0:
        _learn_interval(reporter, interval)
    if was_silent:
        # Events that come in batches leave gaps that their own times do not show.
        _learn_gap(reporter, max(interval, now - reporter.heard, stamp - reporter.stamp))
    elif interval > 0:
        _learn_gap(reporter, interval)
    keeps_pace = reporter.keeps_pace > 0 and interval >= 0
    reporter.is_live = keeps_pace or is_prompt(time, stamp, reporter.pace)
    if interval > 0 or reporter.time > now + STEP_PACES * reporter.pace:
        reporter.time = time
    reporter.first_time = min(reporter.first_time, time)
    reporter.heard, reporter.stamp = now, stamp
