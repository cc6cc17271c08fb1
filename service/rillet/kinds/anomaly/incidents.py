"""A model's keys, their open incidents, and the latest changes to those."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from rillet.events.texts import Texts
from rillet.kernels import F64, I64, U64
from rillet.kinds.anomaly.changes import INCIDENT, Changes
from rillet.kinds.anomaly.lifecycle import (
    CHANGES_PER_EVENT,
    OF_SILENCE,
    OWNER,
    TALLY,
    Events,
    Tables,
    Written,
    close,
    observe,
)
from rillet.kinds.anomaly.silence import CLOCK, REPORTER
from rillet.learners.anomaly.findings import CAUSES, FAULT, NO_COLUMN
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE, IdTable
from rillet.state.records import RecordArray, Table
from rillet.state.stateful import PART, Stateful, Stored, require, within

SLOTS = 2
_NO_EVENTS = Events(
    *(np.zeros(0, dtype) for dtype in (np.int64, np.bool_, np.uint64, np.float64, FAULT))
)


def _room(changes: int) -> Written:
    rows, events = np.empty(changes, np.int64), np.empty(changes, np.int64)
    return Written(np.empty(changes, INCIDENT), rows, events, np.zeros(1, np.int32))


class Incidents(Stateful):
    stored = Stored(
        {"{keys,key_texts,clock,tally,owners,reporters,open,changes}": PART, "fields": list[str]}
    )

    def __init__(self) -> None:
        self.keys, self.key_texts = IdTable(1), Blobs()
        self.clock, self.tally = Table(CLOCK, length=1), Table(TALLY, length=1)
        self.clock.rows()["next_scan"], self.clock.rows()["waits_from"] = math.inf, -math.inf
        self.owners, self.reporters = Table(OWNER), Table(REPORTER)
        self.open = Table(INCIDENT, SLOTS)
        self.changes = Changes()
        self.fields: list[str] = []
        """Those that incidents name. A learner's own columns change when it is replaced."""

    @property
    def _tables(self) -> Tables:
        tables = self.clock, self.tally, self.owners, self.reporters, self.open
        return Tables(*map(Table.rows, tables))

    def loaded(self) -> None:
        lengths = {len(self.owners), len(self.reporters), len(self.open), self.keys.capacity}
        is_named = len(self.key_texts.lengths) >= self.keys.used
        is_whole = len(lengths) == len(self.clock) == len(self.tally) == 1 and is_named
        require(is_whole and not self.owners.rows()["event"].any(), "incidents")
        for incidents in self.open.rows(), self.changes.ring.rows():
            is_known = within(incidents["field"][incidents["id"] > 0], NO_COLUMN, len(self.fields))
            causes = np.maximum(incidents["cause"], incidents["paged_cause"])
            require(is_known and within(causes, 0, len(CAUSES)), "incidents")

    def counts(self) -> dict[str, int]:
        last_id, still_open = self.tally.rows()[0].tolist()
        return {"open": still_open, "opened": last_id, "last_paged": self.changes.last_paged}

    def named(self, faults: RecordArray, name_of: Callable[[int], str]) -> RecordArray:
        """The faults, with their columns among `self.fields`."""
        faults = faults.copy()
        rows = np.flatnonzero(faults["cause"].astype(bool) & (faults["column"] != NO_COLUMN))
        columns, firsts, places = np.unique(faults["column"][rows], True, True)
        own = np.empty(len(columns), np.int32)
        for at in np.argsort(firsts).tolist():
            if (name := name_of(columns[at])) not in self.fields:
                self.fields.append(name)
            own[at] = self.fields.index(name)
        faults["column"][rows] = own[places]
        return faults

    def learn(self, keys: U64, texts: Texts, times: F64, faults: RecordArray, stamp: float) -> None:
        rows, is_new = self.keys.claim(keys)
        if len(self.owners) < self.keys.capacity:
            for table in self.owners, self.reporters, self.open:
                table.grow(self.keys.capacity)
        self._observe(Events(rows, is_new, keys, times, faults), texts, stamp)
        if np.count_nonzero(is_new):
            self.key_texts.put(rows[is_new], texts.take(np.flatnonzero(is_new)))
            self.owners.rows()["event"][rows[is_new]] = 0

    def expire(self, stamp: float) -> None:
        self._observe(_NO_EVENTS, Texts.missing(0), stamp)

    def due(self) -> float | None:
        """The stamp at which a key can next be overdue, if no event comes."""
        [clock] = self.clock.rows()
        due = float(clock["stamp"] + (clock["next_scan"] - clock["latest"]))
        # Stamps are in whole milliseconds.
        return max(due, clock["stamp"].item()) + 0.002 if abs(due) < 1e11 else None

    def _observe(self, events: Events, texts: Texts, stamp: float) -> None:
        start, room = 0, CHANGES_PER_EVENT
        while start >= 0:
            written, room = _room(room), 4 * room
            start = observe(self._tables, events, start, stamp, written)
            self._keep(written, texts)

    def _keep(self, written: Written, texts: Texts) -> None:
        if not (count := written.used[0]):
            return
        events, rows = written.events[:count], written.rows[:count]
        is_old = events == 0
        both = Texts.concat([self.key_texts.get(rows[is_old]), texts.take(events[~is_old] - 1)])
        places = np.argsort(np.argsort(~is_old, kind="stable"))
        self.changes.append(written.changes[:count], both.take(places))

    def _close(self, rows: I64, slot: int, stamp: float) -> None:
        written = _room(SLOTS * len(rows))
        close(self._tables, rows, slot, stamp, written)
        self._keep(written, Texts.missing(0))

    def _clear(self, rows: I64, stamp: float) -> None:
        self._close(rows, -1, stamp)
        self.key_texts.erase(rows)

    def set_limit(self, max_keys: int, stamp: float) -> None:
        if max_keys != self.keys.limit:
            self._clear(self.keys.set_limit(max_keys), stamp)

    def accept(self, row: int, slot: int, stamp: float) -> None:
        self._close(np.array([row]), slot, stamp)
        if slot == OF_SILENCE:
            # The key is not missed again until it has shown a pace again.
            self.reporters.rows()["intervals"][row] = 0

    def forget(self, hashes: Sequence[int], stamp: float) -> None:
        rows = self.keys.find(np.array(hashes, np.uint64))
        rows = rows[rows != NONE]
        self.keys.release(rows)
        self._clear(rows, stamp)
        self.changes.forget(hashes)
