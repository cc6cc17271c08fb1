"""Finds faults in any detector's scores: runs of events that are surprising for their key.

Detectors come to accept what lasts, so an alarm remembers the field at fault, and holds until that
field is back.
"""

import math

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F64, I32, U64, inner_kernel, kernel
from rillet.learners.anomaly.evidence import RECORD_FADE, SUM, accumulate, restart
from rillet.learners.anomaly.findings import (
    HEALTHY,
    HIGH,
    LOW,
    NO_COLUMN,
    UNUSUAL,
    Baselines,
    Findings,
)
from rillet.state.records import RecordArray, record

ALARM = record(
    expected=np.float64,
    border=np.float64,
    token=np.uint64,
    **{name: SUM[name] for name in SUM.names or ()},
    column=np.int32,
    calm=np.int32,
    cause=np.uint8,
    is_accepted=np.bool_,
)
"""A number is at fault while it is past `border`, and a category while it is `token`. A fault that
`is_accepted` raises no alarm while the detector learns it."""
USUAL_SURPRISE, MAX_SURPRISE, FLOOR = 5.0, 12.0, 18.0
"""In nats. No one event counts for much, so a fault takes at least three."""
LEADING_SHARE = 0.5
CALM_EVENTS, RELAPSE = 8, 3
NO_TOKEN = np.uint64(0)


@inner_kernel
def _entry(table: Sparse, row: int, column: int) -> int:
    for at in range(table.starts[row], table.starts[row + 1]):
        if table.columns[at] == column:
            return at
    return -1


@inner_kernel
def _raise(alarm: RecordArray, findings: Findings, tokens: Sparse, tracked: I32, row: int) -> None:
    column, value = findings.columns[row, 0], findings.values[row, 0]
    alarm.cause, alarm.calm, alarm.token = UNUSUAL, 0, NO_TOKEN
    alarm.column = column if findings.shares[row, 0] else NO_COLUMN
    alarm.expected = findings.expected[row, 0]
    has_leader = findings.shares[row, 0] >= LEADING_SHARE
    for other in tracked:
        has_leader &= other != column or math.isnan(value)
    if has_leader and not math.isnan(value):
        alarm.cause = HIGH if value > alarm.expected else LOW
        alarm.border = value / 2 + alarm.expected / 2
    elif has_leader and _entry(tokens, row, column) >= 0:
        alarm.token = tokens.values[_entry(tokens, row, column)]


@inner_kernel
def _holds(tokens: U64, columns: I32, alarm: RecordArray) -> bool:
    for at in range(len(tokens)):
        if columns[at] == alarm.column and tokens[at] == alarm.token:
            return True
    return False


@kernel
def watch(
    alarms: RecordArray,
    baselines: Baselines,
    numbers: Sparse,
    tokens: Sparse,
    times: F64,
    surprises: F64,
    tracked: I32,
    warm_up: int,
    findings: Findings,
) -> None:
    """Adds to `findings.faults`. Columns that are `tracked` have no fixed usual value."""
    for row in range(len(surprises)):
        key, seen = baselines.rows[row], baselines.seen[row]
        if not seen:
            alarms[key : key + 1].view(np.uint8).fill(0)
        alarm, fault, surprise = alarms[key], findings.faults[row], surprises[row]
        if alarm.cause == HEALTHY:
            gain = min(surprise, MAX_SURPRISE) - USUAL_SURPRISE
            if alarm.is_accepted:
                alarm.calm = 0 if gain > 0 else alarm.calm + 1
                alarm.is_accepted = alarm.calm < 2 * CALM_EVENTS
            elif seen < warm_up or fault.cause != HEALTHY:
                restart(alarm)
            elif accumulate(alarm, gain, FLOOR, times[row], seen, RECORD_FADE):
                _raise(alarm, findings, tokens, tracked, row)
                restart(alarm)
            if alarm.cause == HEALTHY:
                continue
        at = _entry(numbers, row, alarm.column)
        value = numbers.values[at] if at >= 0 else math.nan
        is_faulty = surprise > USUAL_SURPRISE
        if alarm.cause != UNUSUAL and at >= 0:
            is_faulty = value > alarm.border if alarm.cause == HIGH else value < alarm.border
        elif alarm.token != NO_TOKEN:
            start, stop = tokens.starts[row], tokens.starts[row + 1]
            is_faulty = _holds(tokens.values[start:stop], tokens.columns[start:stop], alarm)
        alarm.calm = max(alarm.calm - RELAPSE, 0) if is_faulty else alarm.calm + 1
        if alarm.calm >= CALM_EVENTS:
            alarm.cause = HEALTHY
        elif fault.cause == HEALTHY:
            fault.cause, fault.since, fault.column = alarm.cause, alarm.since, alarm.column
            fault.value, fault.expected = value, alarm.expected
            fault.severity = findings.scores[row] if is_faulty else 0.0
