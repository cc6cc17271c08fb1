"""Events that were answered and wait for their labels.

Past the cap they are a sample: those whose id's hash falls below a threshold (Broder, 1997), which
is lowered when the table is full, and follows the traffic as events leave.
"""

import json

import numpy as np

from rillet.engine.expiring import Expiring
from rillet.events.batch import Batch, Label, Labels, Sparse
from rillet.events.texts import Texts
from rillet.kernels import F64, I64, U64, Array, Bools
from rillet.kinds.supervised.blocks import Blocks, blocks_needed
from rillet.kinds.supervised.delays import Delays
from rillet.kinds.supervised.served import Served
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE
from rillet.learners.fields import Columns
from rillet.state.arrays import grown
from rillet.state.records import RecordArray, Table, record
from rillet.state.stateful import FRESH, PART, Count, State, Stateful, Stored, require, take

EVENT = record(
    weight=np.float64,
    target=np.float64,
    delay=np.float32,
    stands_for=np.float32,
    block=np.int32,
    is_labelled=np.bool_,
    is_held=np.bool_,
    is_defaulted=np.bool_,
)
"""All zero in a free row. `target` is a value or an index in `held_classes`, and `delay` how long
it took to come. It `is_held` until it is learned. `stands_for` is one over the event's chance of
being in the sample, and it `is_defaulted` once it has been learned as the default."""
EVENT_BYTES, VALUE_BYTES = 130, 11
EARLY_WAIT_S, MAX_EARLY = 60.0, 100_000
_OUTCOMES = "labelled", "expired", "defaulted", "evicted", "unknown"
_BLOCKS_PER_EVENT, _LEAST_BLOCKS = 5, 10_000_000
"""Wide events are a sample before `max_pending` is reached."""
_THINNED_SHARE, _STEADY_LOAD = 1 / 20, 0.9
_NO_LIMIT = 2**31 - 1


def _priorities(keys: U64) -> F64:
    priorities: F64 = (keys >> np.uint64(11)) / 2.0**53
    return priorities


def _texts(state: State, prefix: str, count: int) -> Texts:
    blobs = Blobs()
    blobs.load(take(state, prefix))
    return blobs.get(np.arange(count))


def _into_blocks(state: State) -> State:
    """Version 2 held features and labels as byte strings."""
    state, ids, tables = dict(state), Expiring(1), []
    ids.load(take(dict(state), "ids."))
    count, entry = ids.table.used, np.dtype([("column", "<i4"), ("bits", "<u8")])
    for name in "numbers", "tokens":
        starts, data = _texts(state, f"{name}.blobs.", count)
        entries: Array = data.view(entry)
        tables.append(
            Sparse(starts // entry.itemsize, *(entries[n].copy() for n in entry.names or ()))
        )
    features, table = Blocks(), Table(EVENT, length=ids.table.capacity)
    events, in_use = table.rows()[:count], ids.table.oldest(count)
    events["block"] = features.put(*tables)
    events["weight"][in_use], events["stands_for"][in_use] = state.pop("weights")[in_use], 1
    classes = [] if state["held_classes"] is FRESH else [*state["held_classes"]]
    held = [
        (row, json.loads(t)) for row, t in enumerate(_texts(state, "held.", count).strings()) if t
    ]
    for row, label in held:
        if not isinstance(label, float) and label not in classes:
            classes.append(label)
        events["target"][row] = label if isinstance(label, float) else classes.index(label)
        events["is_labelled"][row] = events["is_held"][row] = True
    added = dict.fromkeys(("early", "early_targets", "delays", "share", "cap"), FRESH)
    totals = {"held_classes": classes, "total": float(len(in_use)), "teach_at": float(bool(held))}
    return state | added | totals | features.state("features.") | table.state("table.")


class Pending(Stateful):
    stored = Stored(
        {
            "{ids,columns,features,table,served,early,delays}": PART,
            "early_targets": "*",
            "counts": dict[str, Count],
            "held_classes": list[Label],
            "{share,total,teach_at}": float,
            "cap": Count,
        },
        name="pending",
        upgrades=[lambda state: state | {"held_classes": FRESH}, _into_blocks],
    )

    def __init__(self) -> None:
        self.ids = Expiring(1)
        self.columns = Columns()
        self.features = Blocks()
        self.table = Table(EVENT)
        self.served = Served()
        self.early, self.early_targets = Expiring(MAX_EARLY), np.zeros(0)
        """Labels that came before their events."""
        self.delays = Delays()
        self.held_classes: list[Label] = []
        """Those of the labels that have come since nothing last waited."""
        self.counts = dict.fromkeys(_OUTCOMES, 0)
        self.cap, self.share, self.total = 0, 1.0, 0.0
        """New events are kept with the chance `share`. Without a cap, `total` would be waiting."""
        self.teach_at = 0.0
        """When labels or defaults are next to be learned, if before any wait ends."""

    def loaded(self) -> None:
        used = self.ids.table.used
        require(min(len(self.table), len(self.served.answers)) >= used, "remembered events")
        require(len(self.early_targets) >= self.early.table.used, "early labels")
        require(self.counts.keys() == {*_OUTCOMES} and 0 <= self.share <= 1, "counts of labels")
        self.features.check(self.events["block"].copy(), len(self.columns.names))

    @property
    def events(self) -> RecordArray:
        """By row. It must not be held while events are added."""
        return self.table.rows()[: self.ids.table.used]

    def find(self, keys: U64) -> I64:
        return self.ids.table.find(keys)

    def keep(self, keys: U64, new: Bools, batch: Batch, answers: F64, now: float, cap: int) -> None:
        """Offers the rows that are `new`, each with the answer that was served."""
        table, waiting = self.ids.table, np.flatnonzero(new)
        expected = table.size + len(waiting)
        if cap != self.cap:
            self.cap = cap
            table.set_limit(_NO_LIMIT)
            self._follow_traffic()
        most_blocks = max(_BLOCKS_PER_EVENT * cap, _LEAST_BLOCKS)
        while len(waiting):
            if self.share < 1:
                waiting = waiting[_priorities(keys[waiting]) < self.share]
            room = cap - table.size
            if self.features.count + batch.values > most_blocks:
                needed = np.cumsum(blocks_needed(batch.numbers, batch.tokens)[waiting])
                fitting = np.searchsorted(needed, most_blocks - self.features.count, "right")
                room = min(room, int(fitting))
            # One too many, so that the newcomer takes its chance with the others.
            taken, waiting = waiting[: max(room, 0) + 1], waiting[max(room, 0) + 1 :]
            if len(taken) == batch.size:
                self._add(keys, batch, answers, now)
            elif len(taken):
                self._add(keys[taken], batch.take(taken), answers[taken], now)
            if table.size > cap or self.features.count > most_blocks:
                self._thin(min(cap, table.size - 1), now)
        self.counts["evicted"] += expected - table.size

    def _add(self, keys: U64, batch: Batch, answers: F64, now: float) -> None:
        rows, capacity = self.ids.add(keys, now), self.ids.table.capacity
        batch = self.columns.learn(batch)
        self.table.grow(capacity)
        events, stands_for = self.table.rows(), float(np.float32(1 / self.share))
        events["block"][rows] = self.features.put(batch.numbers, batch.tokens)
        events["weight"][rows], events["stands_for"][rows] = batch.weights(), stands_for
        self.total += len(rows) * stands_for
        self.served.put(rows, capacity, answers)

    def _thin(self, most: int, now: float) -> None:
        """A label that has been accepted stays until it is learned."""
        events, table = self.events, self.ids.table
        rows = np.flatnonzero((events["stands_for"] > 0) & ~events["is_held"])
        priorities = _priorities(table.index.hashes[rows])
        count = min(table.size - most + int(most * _THINNED_SHARE), len(rows))
        if not count:
            return
        lowest = float(np.partition(priorities, -count)[-count])
        share = min(self.share, lowest)
        self.retire(rows[priorities >= lowest], now)
        self.share, stands_for = max(share, 1 / _NO_LIMIT), events["stands_for"]
        stands_for[stands_for > 0] = np.maximum(stands_for[stands_for > 0], 1 / self.share)
        self.total = float(stands_for.sum(dtype=np.float64))

    def _follow_traffic(self) -> None:
        if self.share < 1:
            most_blocks = max(_BLOCKS_PER_EVENT * self.cap, _LEAST_BLOCKS)
            room = min(self.cap, most_blocks * self.ids.table.size / max(self.features.count, 1))
            self.share = min(_STEADY_LOAD * room / self.total, 1.0) if room else 1.0

    def retire(self, rows: I64, now: float) -> None:
        """Drops events for a reason that has nothing to do with their labels."""
        self.delays.retire(self.events[rows], self.ids.stamps[rows], now)
        self.drop(rows)

    def drop(self, rows: I64) -> None:
        events, table = self.table.rows()[rows], self.ids.table
        table.release(rows)
        self.features.release(events["block"])
        self.table.data[rows] = self.served.answers[rows] = 0
        stood_for = float(events["stands_for"].sum(dtype=np.float64))
        self.total = max(self.total - stood_for, table.size) if table.size else 0.0
        self._follow_traffic()
        if not (table.size or self.early.table.size):
            self.held_classes = []

    def coded(self, labelled: Batch) -> F64:
        """Each row's label as `EVENT` holds it."""
        if labelled.labels is None:
            return labelled.amounts["target"]
        values, codes = labelled.labels
        self.held_classes = [*dict.fromkeys([*self.held_classes, *values])]
        places = {label: place for place, label in enumerate(self.held_classes)}
        return np.array([places[label] for label in values], np.float64)[codes]

    def hold(self, rows: I64, targets: F64, now: float) -> None:
        events = self.table.rows()
        events["target"][rows], events["delay"][rows] = targets, now - self.ids.stamps[rows]
        events["is_labelled"][rows] = events["is_held"][rows] = True
        self.counts["labelled"] += len(rows)

    def keep_early(self, keys: U64, targets: F64, now: float) -> None:
        new = self.early.unseen(keys)
        rows = self.early.add(keys[new], now)
        self.early_targets = grown(self.early_targets, self.early.table.capacity)
        self.early_targets[rows] = targets[new]

    def join_early(self, keys: U64, now: float) -> bool:
        """Takes the ids of new events, and returns whether any has had its label."""
        if not self.early.table.size:
            return False
        early, rows = self.early.table.find(keys), self.find(keys)
        found = (early != NONE) & (rows != NONE)
        found[found] = self.early.stamps[early[found]] > now - EARLY_WAIT_S
        self.hold(rows[found], self.early_targets[early[found]], now)
        self.counts["unknown"] -= int(np.count_nonzero(found))
        self.drop_early(early[found])
        return bool(found.any())

    def drop_early(self, rows: I64) -> None:
        self.early.table.release(rows)
        self.early_targets[rows] = 0

    def batch(self, rows: I64, default: Label | float | None, as_classes: bool) -> Batch:
        """With their labels, or else the default."""
        events = self.table.rows()[rows]
        batch = Batch(
            len(rows),
            self.columns.names,
            *self.features.get(events["block"]),
            {"weight": events["weight"].copy()},
            {"event_id": Texts.missing(len(rows))},
            late=True,
        )
        if not as_classes:
            targets = np.where(events["is_labelled"], events["target"], float(default or 0))
            batch.amounts["target"] = targets
            return batch
        named: list[Label] = [*self.held_classes, default]  # type: ignore[list-item]
        codes = np.where(events["is_labelled"], events["target"], len(named) - 1).astype(int)
        used, codes = np.unique(codes, return_inverse=True)
        batch.labels = Labels([named[code] for code in used.tolist()], codes.astype(np.int32))
        return batch
