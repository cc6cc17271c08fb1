"""Each event's time, in UTC and as clocks showed it."""

import functools
import math
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import UTC_OFFSET
from rillet.kernels import F64

OFFSET_STEP_S = 900
"""Zones change their offsets on quarter hours."""
FIRST_TIME = datetime(1, 1, 3, tzinfo=UTC).timestamp()
LAST_TIME = datetime(9999, 12, 29, tzinfo=UTC).timestamp()
_EPOCH = datetime.fromtimestamp(0, UTC)


class Times(NamedTuple):
    utc: F64
    """Unix seconds; NaN where an event has no time."""
    offsets: F64
    """By how much local time is ahead."""


def moment(seconds: float) -> datetime:
    return _EPOCH + timedelta(seconds=min(max(seconds, FIRST_TIME), LAST_TIME))


def iso_time(seconds: float) -> str:
    return moment(seconds).isoformat().replace("+00:00", "Z")


@functools.lru_cache(16_384)
def _offset(zone: str, step: float, is_local: bool) -> float:
    if math.isnan(step):
        return 0.0
    when = moment(step * OFFSET_STEP_S)
    local = when.replace(tzinfo=ZoneInfo(zone)) if is_local else when.astimezone(ZoneInfo(zone))
    return (local.utcoffset() or timedelta()).total_seconds()


def zone_offsets(zone: str, times: F64, is_local: bool = False) -> F64:
    if len(times) == 1:
        return np.array([_offset(zone, times.item() // OFFSET_STEP_S, is_local)])
    steps, places = np.unique(times // OFFSET_STEP_S, return_inverse=True)
    offsets: F64 = np.array([_offset(zone, step, is_local) for step in steps.tolist()])[places]
    return offsets


def times_of(batch: Batch, zone: str | None) -> Times:
    """A time that is written without an offset is local to `zone`, or else UTC."""
    times, written = batch.amounts.get("time"), batch.amounts.get(UTC_OFFSET)
    if times is None or written is None:
        zeros = np.zeros(batch.size)
        return Times(zeros + math.nan if times is None else times, zeros)
    is_local = np.isnan(written)
    if zone is None:
        return Times(times, np.where(is_local, 0.0, written))
    offsets = zone_offsets(zone, times)
    if np.count_nonzero(is_local):
        offsets[is_local] = zone_offsets(zone, times[is_local], is_local=True)
    return Times(times - is_local * offsets, offsets)
