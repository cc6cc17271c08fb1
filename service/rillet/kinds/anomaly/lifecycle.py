"""Opens and resolves incidents, from each event's fault and from the events that do not come."""

import math
from typing import NamedTuple

import numpy as np

from rillet.kernels import F64, I32, I64, U64, Bools, inner_kernel, kernel
from rillet.kinds.anomaly.silence import (
    AWAY_S,
    LIVE_S,
    advance,
    allowed_gap,
    deadline,
    hear,
    is_prompt,
    now_at,
)
from rillet.learners.anomaly.findings import HEALTHY, NO_COLUMN, SILENT
from rillet.state.records import RecordArray, record, uniform_record

OF_FAULT, OF_SILENCE = range(2)
"""A key can have an open incident of each."""
SILENT_SEVERITY = 6.0
SCAN_EVERY_S = 1.0
CHANGES_PER_EVENT = 8
"""At most."""
TALLY = uniform_record(np.int64, "last_id open")
OWNER = record(key=np.uint64, event=np.int64)
"""Whose a row is. `event` counts from 1 to the one that has just claimed it, and is otherwise 0."""


class Tables(NamedTuple):
    """By key, but for the first two, which hold one record."""

    clock: RecordArray
    tally: RecordArray
    owners: RecordArray
    reporters: RecordArray
    incidents: RecordArray


class Events(NamedTuple):
    rows: I64
    is_new: Bools
    keys: U64
    times: F64
    faults: RecordArray


class Written(NamedTuple):
    """The changes that a call has made."""

    changes: RecordArray
    rows: I64
    events: I64
    """As their owners had them."""
    used: I32


@inner_kernel
def _write(tables: Tables, row: int, slot: int, stamp: float, written: Written) -> None:
    at = written.used[0]
    tables.incidents[row, slot].stamp = stamp
    written.changes[at] = tables.incidents[row, slot]
    written.rows[at], written.events[at] = row, tables.owners[row].event
    written.used[0] += 1


@inner_kernel
def _open(
    tables: Tables, row: int, slot: int, cause: int, started: float, time: float
) -> RecordArray:
    tally, incident = tables.tally[0], tables.incidents[row, slot]
    tally.last_id, tally.open = tally.last_id + 1, tally.open + 1
    incident.id, incident.key, incident.cause = tally.last_id, tables.owners[row].key, cause
    incident.started, incident.opened, incident.field = started, max(time, started), NO_COLUMN
    incident.ended = incident.value = incident.expected = math.nan
    return incident


@inner_kernel
def _resolve(
    tables: Tables, row: int, slot: int, time: float, stamp: float, written: Written
) -> None:
    incident = tables.incidents[row, slot]
    if incident.id:
        incident.ended, incident.is_repeat = max(time, incident.opened), False
        _write(tables, row, slot, stamp, written)
        tables.tally[0].open -= 1
        tables.incidents[row, slot : slot + 1].view(np.uint8).fill(0)


@inner_kernel
def _announce(
    tables: Tables, row: int, slot: int, is_live: bool, stamp: float, written: Written
) -> None:
    """Writes an incident when it opens, and again if it is only later found to be live."""
    incident = tables.incidents[row, slot]
    incident.paged_cause = incident.cause if is_live else 0
    _write(tables, row, slot, stamp, written)
    incident.is_repeat = True


@inner_kernel
def _fall_silent(tables: Tables, row: int) -> None:
    reporter = tables.reporters[row]
    missed, overdue = reporter.time + reporter.pace, reporter.time + allowed_gap(reporter)
    _open(tables, row, OF_SILENCE, SILENT, missed, overdue).severity = SILENT_SEVERITY


@inner_kernel
def _scan(tables: Tables, stamp: float, written: Written) -> bool:
    """Finds the keys that are overdue. False if `written` fills first."""
    clock = tables.clock[0]
    now, earliest = now_at(clock, stamp), math.inf
    for row in range(len(tables.reporters)):
        reporter, incident = tables.reporters[row], tables.incidents[row, OF_SILENCE]
        if not incident.id and now < deadline(clock, reporter):
            earliest = min(earliest, deadline(clock, reporter))
            continue
        is_live = reporter.is_live > 0 or is_prompt(clock.latest, clock.stamp, reporter.pace)
        if not incident.id or (is_live and not incident.paged_cause):
            if written.used[0] == len(written.changes):
                return False
            if not incident.id:
                _fall_silent(tables, row)
            _announce(tables, row, OF_SILENCE, is_live, stamp, written)
    clock.next_scan = max(earliest, now + SCAN_EVERY_S)
    return True


@inner_kernel
def _release(tables: Tables, row: int, stamp: float, written: Written) -> None:
    for slot in range(tables.incidents.shape[1]):
        _resolve(tables, row, slot, now_at(tables.clock[0], stamp), stamp, written)
    tables.reporters[row : row + 1].view(np.uint8).fill(0)
    tables.owners[row].key = 0


@inner_kernel(inline="llvm")
def _report(tables: Tables, row: int, time: float, stamp: float, written: Written) -> None:
    clock, reporter = tables.clock[0], tables.reporters[row]
    was_silent = tables.incidents[row, OF_SILENCE].id > 0
    if not was_silent and time - reporter.time > allowed_gap(reporter) and time < stamp + LIVE_S:
        # No other key kept the clock going through this gap. It is over, so it pages nobody.
        _fall_silent(tables, row)
        _announce(tables, row, OF_SILENCE, False, stamp, written)
    if tables.incidents[row, OF_SILENCE].id:
        _resolve(tables, row, OF_SILENCE, time, stamp, written)
    advance(clock, time, reporter.pace, stamp)
    hear(reporter, time, now_at(clock, stamp), stamp, was_silent)
    clock.next_scan = min(clock.next_scan, deadline(clock, reporter))


@inner_kernel
def _follow_fault(
    tables: Tables, row: int, fault: RecordArray, time: float, stamp: float, written: Written
) -> None:
    incident, is_live = tables.incidents[row, OF_FAULT], tables.reporters[row].is_live > 0
    if fault.cause == HEALTHY or fault.is_further:
        _resolve(tables, row, OF_FAULT, time, stamp, written)
    is_opening = not incident.id
    if fault.cause == HEALTHY or (is_opening and not fault.severity):
        return
    if is_opening:
        started = time if math.isnan(fault.since) else min(fault.since, time)
        _open(tables, row, OF_FAULT, fault.cause, started, time)
    if fault.severity > incident.severity:
        incident.value, incident.expected = fault.value, fault.expected
        incident.severity, incident.field = fault.severity, fault.column
    if fault.severity and fault.column == incident.field:
        incident.cause = fault.cause
    if is_opening or (is_live and not incident.paged_cause):
        _announce(tables, row, OF_FAULT, is_live, stamp, written)


@kernel
def observe(tables: Tables, events: Events, start: int, stamp: float, written: Written) -> int:
    """Gives the event to go on from once `written` has been emptied, or -1 when it is done."""
    clock = tables.clock[0]
    if now_at(clock, stamp) - max(clock.next_scan, clock.latest) > AWAY_S:
        clock.waits_from = now_at(clock, stamp)
    for at in range(start, len(events.rows) + 1):
        if now_at(clock, stamp) >= clock.next_scan and not _scan(tables, stamp, written):
            return at
        if at == len(events.rows):
            break
        if written.used[0] + CHANGES_PER_EVENT > len(written.changes):
            return at
        row, time, fault = events.rows[at], events.times[at], events.faults[at]
        time = now_at(clock, stamp) if math.isnan(time) else time
        if events.is_new[at]:
            _release(tables, row, stamp, written)
            owner, reporter = tables.owners[row], tables.reporters[row]
            owner.key, owner.event = events.keys[at], at + 1
            reporter.first_time = reporter.time = reporter.marked_time = time
            reporter.stamp = reporter.marked_stamp = stamp
        _report(tables, row, time, stamp, written)
        if fault.cause != HEALTHY or tables.incidents[row, OF_FAULT].id:
            _follow_fault(tables, row, fault, time, stamp, written)
    return -1


@kernel
def close(tables: Tables, rows: I64, slot: int, stamp: float, written: Written) -> None:
    """Resolves these keys' incidents in one slot or, given -1, clears their rows."""
    for row in rows:
        if slot < 0:
            _release(tables, row, stamp, written)
        else:
            _resolve(tables, row, slot, now_at(tables.clock[0], stamp), stamp, written)
