"""When an item that a user has had is due again."""

import math

from rillet.kernels import as_int, inner_kernel
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.history import INTERVAL_UNIT_S
from rillet.learners.recommend.popularity import DAY_S
from rillet.state.records import RecordArray

DUE = 0.7
"""The share of the interval after which a repeatable item is offered again."""
UNKNOWN_INTERVAL_S = 7 * DAY_S


@inner_kernel
def share_of_interval(
    entry: RecordArray, items: RecordArray, row: int, time: int, in_visit: bool
) -> float:
    """How much has passed of the user's usual interval, or else of other users' for that item.

    Where events have no times, the interval is one visit.
    """
    if not entry.time:
        return 0.0 if in_visit else 1.0
    interval_s = UNKNOWN_INTERVAL_S
    if entry.interval:
        interval_s = entry.interval * INTERVAL_UNIT_S
    elif row != NONE and items[row].intervals:
        interval_s = math.exp(items[row].log_interval)
    return 0.0 if in_visit else float(max(time - as_int(entry.time), 0) / interval_s)
