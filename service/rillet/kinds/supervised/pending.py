"""Events that were predicted and wait for their labels."""

import json
from dataclasses import replace

import numpy as np

from rillet.engine.expiring import Expiring
from rillet.events.batch import Batch, Label, Labels, Sparse, label_identity
from rillet.events.texts import Texts
from rillet.kernels import F64, I64, U64, Array
from rillet.learners.base import Outputs
from rillet.learners.common.blobs import Blobs
from rillet.learners.fields import Columns
from rillet.state.arrays import grown
from rillet.state.stateful import FRESH, PART, Count, Stateful, Stored, require

_ENTRY = np.dtype([("column", "<i4"), ("bits", "<u8")])
_ESTIMATES = "value", "low", "high"
_OUTCOMES = "labelled", "expired", "defaulted", "evicted", "unknown"
_NO_CLASS = -1


class _SparseRows(Stateful):
    stored = Stored({"blobs": PART})

    def __init__(self) -> None:
        self.blobs = Blobs()

    def put(self, rows: I64, table: Sparse) -> None:
        entries = np.empty(len(table.values), _ENTRY)
        entries["column"], entries["bits"] = table.columns, table.values.view(np.uint64)
        self.blobs.put(rows, Texts(table.starts * _ENTRY.itemsize, entries.view(np.uint8)))

    def get(self, rows: I64, dtype: type) -> Sparse:
        starts, data = self.blobs.get(rows)
        entries: Array = data.view(_ENTRY)
        values: Array = entries["bits"].copy().view(dtype)
        return Sparse(starts // _ENTRY.itemsize, entries["column"].copy(), values)


def _places(labels: list[Label], among: list[Label]) -> list[int]:
    """Each label's index, and then _NO_CLASS, so that an index of _NO_CLASS maps to itself."""
    places = {label_identity(label): place for place, label in enumerate(among)}
    return [*(places.get(label_identity(label), _NO_CLASS) for label in labels), _NO_CLASS]


class _Served(Stateful):
    """The answers that users got. Classes are kept by name, as a promotion can renumber them."""

    stored = Stored({"classes": list[Label], "answers": "* *"})

    def __init__(self) -> None:
        self.classes: list[Label] = []
        self.answers = np.zeros((0, 0))

    def put(self, rows: I64, capacity: int, outputs: Outputs, classes: list[Label] | None) -> None:
        if classes is None:
            answers = np.column_stack([outputs[name] for name in _ESTIMATES])
        else:
            known = _places(classes, self.classes)
            self.classes += [c for c, at in zip(classes, known, strict=False) if at == _NO_CLASS]
            places = np.array(_places(classes, self.classes))
            answers = np.zeros((len(rows), 1 + len(self.classes)))
            answers[:, 0] = places[outputs["label"]]
            answers[:, 1 + places[:-1]] = outputs["probabilities"][:, : len(classes)]
        self.answers = grown(self.answers, capacity, answers.shape[1])
        self.answers[rows] = answers

    def get(self, rows: I64, classes: list[Label] | None) -> Outputs:
        answers = self.answers[rows]
        if classes is None:
            return {name: answers[:, at].copy() for at, name in enumerate(_ESTIMATES)}
        places = np.array(_places(self.classes, classes), np.int32)
        kept = np.flatnonzero(places != _NO_CLASS)
        probabilities = np.zeros((len(rows), len(classes)))
        probabilities[:, places[kept]] = answers[:, 1 + kept]
        return {"label": places[answers[:, 0].astype(int)], "probabilities": probabilities}


class Pending(Stateful):
    """`classes` is the live classifier's list, or None for a regressor."""

    stored = Stored(
        {
            "{ids,columns,numbers,tokens,served,held}": PART,
            "weights": "*",
            "counts": dict[str, Count],
            "held_classes": list[Label],
        },
        name="pending",
        upgrades=[lambda state: state | {"held_classes": FRESH}],
    )

    def __init__(self) -> None:
        self.ids = Expiring(1)
        self.columns = Columns()
        self.numbers = _SparseRows()
        self.tokens = _SparseRows()
        self.weights = np.zeros(0)
        self.served = _Served()
        self.held = Blobs()
        """Labels, as JSON, that came early and are learned when the wait ends."""
        self.held_classes: list[Label] = []
        """Those that have been among them since nothing last waited."""
        self.counts = dict.fromkeys(_OUTCOMES, 0)

    def loaded(self) -> None:
        by_row = self.numbers.blobs, self.tokens.blobs, self.held
        sizes = len(self.weights), len(self.served.answers), *(len(part.lengths) for part in by_row)
        require(min(sizes) >= self.ids.table.used, "remembered events")
        require(self.counts.keys() == {*_OUTCOMES}, "counts of labels")

    def keep(
        self,
        batch: Batch,
        outputs: Outputs,
        classes: list[Label] | None,
        stamp: float,
        cap: int,
        evict_oldest: bool,
    ) -> None:
        """Keeps the first event for each id. At the cap, the oldest or else the newest give way."""
        keys, table = batch.ids["event_id"].hashes(), self.ids.table
        new = np.flatnonzero(self.ids.unseen(keys))
        before = table.size + len(new)
        self._erase(table.set_limit(cap if evict_oldest else max(cap, table.size)))
        new = new[-cap:] if evict_oldest else new[: max(cap - table.size, 0)]
        if len(new) < batch.size:
            batch, outputs = batch.take(new), {name: o[new] for name, o in outputs.items()}
        rows = self.ids.add(keys[new], stamp)
        self.counts["evicted"] += before - table.size
        batch = self.columns.learn(batch)
        self.numbers.put(rows, batch.numbers)
        self.tokens.put(rows, batch.tokens)
        self.held.erase(rows)
        self.weights = grown(self.weights, table.capacity)
        self.weights[rows] = batch.weights()
        self.served.put(rows, table.capacity, outputs, classes)

    def is_held(self, rows: I64) -> Array:
        held: Array = self.held.lengths[rows] > 0
        return held

    def hold(self, rows: I64, labelled: Batch) -> None:
        targets: list[Label] | list[float]
        if labelled.labels:
            targets = [labelled.labels.values[code] for code in labelled.labels.codes.tolist()]
            self.held_classes = [*dict.fromkeys([*self.held_classes, *targets])]
        else:
            targets = labelled.amounts["target"].tolist()
        self.held.put(rows, Texts.of(map(json.dumps, targets)))

    def held_targets(
        self, rows: I64, default: Label | float | None, as_labels: bool
    ) -> Labels | F64:
        codes: dict[str, int] = {}
        texts = self.held.get(rows).strings()
        coded = np.array([codes.setdefault(text, len(codes)) for text in texts], np.int32)
        values = [json.loads(text) if text else default for text in codes]
        return Labels(values, coded) if as_labels else np.array(values, np.float64)[coded]  # type: ignore[arg-type]

    def events(self, rows: I64, targets: Labels | F64) -> Batch:
        batch = Batch(
            len(rows),
            self.columns.names,
            self.numbers.get(rows, np.float64),
            self.tokens.get(rows, np.uint64),
            {"weight": self.weights[rows]},
            {"event_id": Texts.missing(len(rows))},
            late=True,
        )
        if isinstance(targets, Labels):
            return replace(batch, labels=targets)
        return replace(batch, amounts=batch.amounts | {"target": targets})

    def find(self, keys: U64) -> I64:
        return self.ids.table.find(keys)

    def drop(self, rows: I64) -> None:
        self.ids.table.release(rows)
        self._erase(rows)
        if not self.ids.table.size:
            self.held_classes = []

    def _erase(self, rows: I64) -> None:
        for blobs in self.numbers.blobs, self.tokens.blobs, self.held:
            blobs.erase(rows)
