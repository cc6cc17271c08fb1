"""What a detector is given for each event, and what it reports."""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I32, I64, Bools, inner_kernel
from rillet.state.records import RecordArray, record

MAX_REASONS = 3
MAX_SCORE = 1e9
CAUSES = (None, "high", "low", "flat", "erratic", "unusual", "silent")
HEALTHY, HIGH, LOW, FLAT, ERRATIC, UNUSUAL, SILENT = range(len(CAUSES))
NO_COLUMN = -1
FAULT = record(
    since=np.float64,
    value=np.float64,
    expected=np.float64,
    severity=np.float64,
    column=np.int32,
    cause=np.uint8,
    is_further=np.bool_,
)
"""A key's condition after one of its events. `since` is when the evidence began, or NaN for events
without times. `is_further` marks the start of a second fault on top of one that lasts."""


class Baselines(NamedTuple):
    """For each event, the baseline that it is measured against."""

    rows: I64
    """Row in the detector's tables; always 0 without keys."""
    seen: I64
    """Events that the baseline has learned. At 0, learning must first reset the row, which may
    have been another key's, and a prediction must not read it."""
    weights: F64
    """How much the event teaches."""
    is_watched: Bools
    """Whether it is evidence of a fault, as an event that is known to be an anomaly still is."""
    times: F64
    """Unix seconds; NaN where an event has no time."""
    offsets: F64
    """By how much local time is ahead."""


class Findings(NamedTuple):
    """Scores are finite and not negative. The rest is by event and reason, largest share first."""

    scores: F64
    columns: I32
    shares: F64
    values: F64
    expected: F64
    """Like `values`, NaN where the reason is not a number."""
    faults: RecordArray

    @staticmethod
    def blank(size: int) -> "Findings":
        shape = size, MAX_REASONS
        numbers = np.empty((2, *shape))
        numbers.fill(math.nan)
        columns, faults = np.zeros(shape, np.int32), np.zeros(size, FAULT)
        return Findings(np.zeros(size), columns, np.zeros(shape), numbers[0], numbers[1], faults)


@inner_kernel
def attribute_share(
    findings: Findings, row: int, column: int, share: float, value: float, expected: float
) -> None:
    """Offers a column as one of the row's reasons."""
    place = MAX_REASONS - 1
    for at in range(MAX_REASONS):
        if findings.shares[row, at] and findings.columns[row, at] == column:
            place, share = at, share + findings.shares[row, at]
            if math.isnan(value):
                value, expected = findings.values[row, at], findings.expected[row, at]
    while place and share > findings.shares[row, place - 1]:
        findings.columns[row, place] = findings.columns[row, place - 1]
        for table in findings.shares, findings.values, findings.expected:
            table[row, place] = table[row, place - 1]
        place -= 1
    if share > findings.shares[row, place]:
        findings.columns[row, place], findings.shares[row, place] = column, share
        findings.values[row, place], findings.expected[row, place] = value, expected


@inner_kernel
def attribute_parts(
    findings: Findings,
    row: int,
    columns: I32,
    slots: I32,
    parts: F64,
    share: float,
    values: F64,
    expected: F64,
) -> None:
    """Divides `share` among the row's entries by their parts. Categories have no `values`."""
    total = 0.0
    for at in range(len(slots)):
        total += parts[at]
    for at in range(len(slots) if total > 0 else 0):
        own = parts[at] * (share / total)
        if own > findings.shares[row, MAX_REASONS - 1]:
            value, usual = (values[at], expected[at]) if len(values) else (math.nan, math.nan)
            attribute_share(findings, row, columns[slots[at]], own, value, usual)
