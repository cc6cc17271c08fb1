"""What is usual for a time of day and of the week, in local time.

Workdays and weekends each have a profile of quarter hours, and every hour of the week a correction
to it. A cell learns once for each visit, from the median of its minutes. Minutes that stand out
from that median in two visits of three are a scheduled job.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import as_int, inner_kernel
from rillet.state.records import RecordArray

MINUTE_S, HOUR_S, DAY_S, WEEK_S = 60.0, 3600.0, 86_400.0, 604_800.0
CELL_MINUTES, DAY_CELLS, HOUR_CELLS, WEEK_HOURS = 15, 96, 4, 168
WORKDAYS = 5
EPOCH_AFTER_MONDAY_S = 3 * DAY_S
EARLY_S = 10.0
"""A sample that is due on the minute can be stamped a little before it."""
NO_CELL = -1

_VISITED = [("mean", "f4"), ("excess", "u2"), ("visits", "u1"), ("misses", "u1")]
HOUR = np.dtype([*_VISITED, ("is_swapped", "u1")])
"""`misses` has a bit for each of the last visits that held an outlier; `excess` is the latest.
An hour that `is_swapped` follows the profile of the other kind of day."""
CELL = np.dtype([("job", "u2"), ("sharp", "u2"), ("scheduled", "u2"), ("runs", "u1"), *_VISITED])
"""A bit for each minute: `sharp` in the last visit, and `scheduled` to add `job` to the mean.
`runs` counts the visits that have borne the job out. `job` and `excess` are in bfloat16."""

DAY_MEMORY, WEEK_MEMORY = 25, 5
"""In visits."""
SHARP_SIGMAS = 4.0
FIT_SNAP, GROWTH_SNAP = 0.8, 1.02
"""A profile that explains between these shares of its own swing is used as it is."""
PROVING_EVENTS = 12
PUNCTUAL_RUNS = 3
"""A job is only missed once it has run on time so often, and has not lately been irregular."""
WEEKLY_SHRINKAGE = 0.4
SWAP_RATIO, EAGER_SWAPS_S = 3.0, 2 * WEEK_S
"""An hour swaps when the other profile fits so much better twice running, or once while young."""


class Seasons(NamedTuple):
    """Of one series."""

    cells: RecordArray
    hours: RecordArray


class Place(NamedTuple):
    cell: int
    minute: int
    position: float
    """Within the cell, from -0.5 to 0.5."""
    hour: int


class Season(NamedTuple):
    """The forecast for one time, less the level."""

    profile: float
    """Before it is shrunk by how well it has fitted."""
    slope: float
    """What `profile` holds for the position within the cell."""
    job: float
    weekly: float
    below: float
    above: float
    """How far the series has gone from its forecast at this time, recurrently. Both are slack."""
    visits: int
    """0 if this time of day has not been seen on this kind of day."""


@inner_kernel(inline="llvm")
def _narrow(value: float) -> int:
    return as_int((np.float32(value).view(np.uint32) + 0x8000) >> 16)


@inner_kernel(inline="llvm")
def _wide(bits: int) -> float:
    return float(np.uint32(as_int(bits) << 16).view(np.float32))


@inner_kernel(inline="llvm")
def locate(hours: RecordArray, local: float) -> Place:
    elapsed = local + EPOCH_AFTER_MONDAY_S + EARLY_S
    minutes = (elapsed - WEEK_S * np.floor(elapsed / WEEK_S)) / MINUTE_S
    minute = min(max(int(minutes), 0), WEEK_HOURS * 60 - 1)
    quarter = minute // CELL_MINUTES
    is_weekend = (quarter >= WORKDAYS * DAY_CELLS) != (hours[minute // 60].is_swapped > 0)
    cell = quarter % DAY_CELLS + DAY_CELLS * is_weekend
    return Place(cell, minute % CELL_MINUTES, minutes / CELL_MINUTES - quarter - 0.5, minute // 60)


@inner_kernel(inline="llvm")
def _beside(cell: int, steps: int) -> int:
    first = DAY_CELLS * (cell >= DAY_CELLS)
    return first + (cell - first + steps + DAY_CELLS) % DAY_CELLS


@inner_kernel(inline="llvm")
def other_kind(cell: int) -> int:
    return (cell + DAY_CELLS) % (2 * DAY_CELLS)


@inner_kernel(inline="llvm")
def _slope(before: RecordArray, own: RecordArray, after: RecordArray) -> float:
    """Van Leer's (1977) monotonised central slope, which is flat on either side of a step."""
    left, right = own.mean - before.mean, after.mean - own.mean
    if left * right <= 0 or not (before.visits and after.visits):
        return 0.0
    return math.copysign(min(2 * abs(left), 2 * abs(right), abs(left + right) / 2), left)


@inner_kernel(inline="llvm")
def _slack(own: RecordArray) -> float:
    """An outlier is tolerated if it is not the first, or if there has been no visit without it."""
    return _wide(own.excess) if own.visits == 1 or own.misses & (own.misses - 1) else 0.0


@inner_kernel
def _stand_in(cells: RecordArray, cell: int, reach: int) -> int:
    """A known cell for one that is not: near it, or else on the other kind of day."""
    for start in cell, other_kind(cell):
        for distance in range(reach + 1):
            for other in _beside(start, -distance), _beside(start, distance):
                if cells[other].visits:
                    return other
    return NO_CELL


@inner_kernel(inline="llvm")
def season_at(seasons: Seasons, track: RecordArray, place: Place, variance: float) -> Season:
    cells, cell = seasons.cells, place.cell
    if not (track.is_closed and cells[cell].visits):
        reach = int(min(track.cadence / (CELL_MINUTES * MINUTE_S), DAY_CELLS / 2))
        cell = _stand_in(cells, cell, reach) if track.is_closed else NO_CELL
        if cell == NO_CELL:
            return Season(track.centre + 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0)
    before, own, after = cells[_beside(cell, -1)], cells[cell], cells[_beside(cell, 1)]
    slope = 0.0 if own.scheduled else _slope(before, own, after) * place.position
    job = _wide(own.job) if own.scheduled >> place.minute & 1 else 0.0
    profile, hour = own.mean + slope, seasons.hours[place.hour]
    slacks = _slack(before), _slack(own), _slack(after), _slack(hour)
    below, above = -min(min(slacks), 0.0), max(max(slacks), 0.0)
    if (cell >= DAY_CELLS) != (place.cell >= DAY_CELLS):
        # A first weekend can be like any time of a workday, and the reverse.
        below = max(below, profile + job - track.lowest)
        above = max(above, track.highest - profile - job)
        return Season(profile, slope, job, 0.0, below, above, 0)
    swing = profile - track.centre
    if own.visits == 1 and track.fit_products < PROVING_EVENTS * swing * swing:
        # What was seen once can have been a burst, unless the profile has held up elsewhere.
        below, above = (
            max(below, profile_weight(track) * swing),
            max(above, -profile_weight(track) * swing),
        )
    weekly = 0.0
    if hour.mean:
        # The non-negative garrote (Breiman, 1995) drops a correction that could be noise.
        doubt = WEEKLY_SHRINKAGE * variance / max(hour.visits, 1)
        weekly = hour.mean + _hourly_slope(seasons.hours, place) * (track.cadence < HOUR_S / 2)
        weekly *= weekly * weekly / (weekly * weekly + doubt) if weekly else 0.0
    if own.runs < PUNCTUAL_RUNS or own.misses > 1:
        below, above = max(below, job), max(above, -job)
    return Season(profile, slope, job, weekly, below, above, as_int(own.visits))


@inner_kernel(inline="llvm")
def _hourly_slope(hours: RecordArray, place: Place) -> float:
    before = hours[(place.hour + WEEK_HOURS - 1) % WEEK_HOURS]
    after = hours[(place.hour + 1) % WEEK_HOURS]
    position = (place.cell % HOUR_CELLS + place.position + 0.5) / HOUR_CELLS - 0.5
    return _slope(before, hours[place.hour], after) * position


@inner_kernel(inline="llvm")
def profile_weight(track: RecordArray) -> float:
    """Near 0 for a series whose bursts keep to no schedule, and over 1 while its swing grows."""
    if not track.fit_squares:
        return 1.0
    fit = track.fit_products / track.fit_squares
    return float(min(max(fit / FIT_SNAP, 0.0), 1.0) + min(max(fit - GROWTH_SNAP, 0.0), 1.0))


@inner_kernel
def _learn_visit(
    own: RecordArray, error: float, outlier: float, limit: float, memory: int, is_trusted: bool
) -> None:
    """An error counts as `limit` at most, unless the last visit was far off in the same way."""
    excess = _wide(own.excess)
    if abs(error) > limit and own.misses & 1 and error * excess > 0:
        # Until a third visit agrees, a return to the old mean is tolerated too.
        move = math.copysign(min(abs(error), abs(excess) + limit), error)
        own.mean, own.visits, own.misses, own.excess = own.mean + move, 1, 1, _narrow(-move)
        return
    own.misses = (own.misses << 1 | (outlier != 0)) & 0xFF
    if outlier:
        own.excess = _narrow(outlier)
    # If the first two visits disagree, the third decides.
    if not own.visits or (is_trusted and (own.visits > 1 or abs(error) <= limit)):
        own.visits = min(own.visits + 1, 255)
        own.mean += is_trusted * min(max(error, -limit), limit) / min(own.visits, memory)


@inner_kernel
def _median(track: RecordArray) -> float:
    """Of the visit's minutes; the lower one where there are two."""
    minutes, present = track.minutes, track.present
    count = 0
    for minute in range(CELL_MINUTES):
        count += present >> minute & 1
    median = math.inf
    for minute in range(CELL_MINUTES):
        if present >> minute & 1 and minutes[minute] < median:
            rank = 0
            for other in range(CELL_MINUTES):
                rank += present >> other & (minutes[other] <= minutes[minute])
            if 2 * rank >= count:
                median = minutes[minute]
    return median


@inner_kernel
def _learn_jobs(own: RecordArray, track: RecordArray, median: float, limit: float) -> float:
    """Gives the mean of the minutes that are not sharp."""
    minutes, present = track.minutes, track.present
    extreme = 0.0
    for minute in range(CELL_MINUTES):
        if present >> minute & 1 and abs(minutes[minute] - median) > abs(extreme):
            extreme = minutes[minute] - median
    sharp, height, total, sharp_count, count = 0, 0.0, 0.0, 0, 0
    for minute in range(CELL_MINUTES):
        if present >> minute & 1:
            offset = minutes[minute] - median
            if abs(offset) > max(limit, abs(extreme) / 2) and offset * extreme > 0:
                sharp |= 1 << minute
                height, sharp_count = height + offset, sharp_count + 1
            else:
                total, count = total + min(max(offset, -limit), limit), count + 1
    scheduled = own.scheduled & (sharp | own.sharp) | sharp & own.sharp
    if sharp & scheduled:
        rate = 1 / min(own.visits + 1, DAY_MEMORY / 2) if own.scheduled else 1.0
        job = _wide(own.job)
        error = height / sharp_count - job
        error = min(max(error, -abs(job)), abs(job)) if own.scheduled else error
        own.job = _narrow(job + rate * error)
        if not own.scheduled:
            own.misses, track.cell_outlier = 0, 0.0
    if sharp & scheduled:
        own.runs = min(own.runs + 1, 2 * PUNCTUAL_RUNS) if own.scheduled else max(own.runs, 2)
    elif own.scheduled & present:
        own.runs = max(own.runs - PUNCTUAL_RUNS, 0)
    own.scheduled = own.scheduled & ~present | scheduled & present
    own.sharp = own.sharp & ~present | sharp
    if not own.visits:
        own.excess, own.runs = _narrow(extreme if sharp else 0.0), own.runs * (own.scheduled > 0)
    return median + total / count


@inner_kernel
def end_cell_visit(cells: RecordArray, track: RecordArray, limit: float) -> None:
    own = cells[track.cell]
    if not own.visits:
        other = cells[other_kind(track.cell)]
        own.sharp, own.runs = other.sharp, other.runs
    is_trusted = not track.is_cell_faulty
    if own.visits or is_trusted:
        mean = _learn_jobs(own, track, _median(track), limit)
        if own.visits:
            _learn_visit(own, mean - own.mean, track.cell_outlier, limit, DAY_MEMORY, is_trusted)
        else:
            own.mean, own.visits, own.misses = mean, 1, own.excess != 0
    else:
        own.mean, own.visits, own.misses = track.usual, 1, 1
        own.excess = _narrow(track.cell_outlier)


@inner_kernel
def end_hour_visit(hours: RecordArray, track: RecordArray, limit: float) -> None:
    own, is_trusted = hours[track.hour], not track.is_hour_faulty
    is_young = track.latest_at - track.started_at < EAGER_SWAPS_S
    fits_other = track.own_miss > max(SWAP_RATIO * track.other_miss, limit * track.compared)
    if fits_other and (is_young or own.misses & 1):
        own.mean, own.excess, own.visits, own.misses = 0.0, 0, 0, 0
        own.is_swapped = not own.is_swapped
    elif track.hour_events:
        error = track.hour_total / track.hour_events - own.mean
        _learn_visit(own, error, track.hour_outlier, limit, WEEK_MEMORY, is_trusted)


@inner_kernel
def summarise(cells: RecordArray, track: RecordArray) -> None:
    """Notes the profile's median and range."""
    count, lowest, highest, median = 0, math.inf, -math.inf, math.inf
    for cell in cells:
        if cell.visits:
            count, lowest, highest = count + 1, min(lowest, cell.mean), max(highest, cell.mean)
    for cell in cells:
        if cell.visits and cell.mean < median:
            rank = 0
            for other in cells:
                rank += (other.visits > 0) & (other.mean <= cell.mean)
            median = cell.mean if 2 * rank >= count else median
    if count:
        track.centre, track.lowest, track.highest = median, lowest, highest


@inner_kernel
def remove_trend(cells: RecordArray, first: int, rise: float) -> None:
    """Takes a day's `rise` out of a profile that began at the cell `first`."""
    for cell in range(len(cells)):
        cells[cell].mean -= rise * ((cell - first) % DAY_CELLS) / DAY_CELLS
