"""Holds each number within the range that has been learned, as a tree does.

A clock always lies at the end of its range, where it acts as a second bias. A row from next week
would otherwise multiply that bias.
"""

from dataclasses import replace

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.kernels import F64, I64, kernel
from rillet.learners.common.running import MAX_MAGNITUDE
from rillet.state.arrays import grown, roomy
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import Records, Stateful, Stored

_FIELDS = "rows lowest highest"
_SETTLED_ROWS = 200


@kernel
def _hold(ranges: RecordArray, numbers: Sparse, weights: F64, held: F64) -> None:
    """Rows with weight widen the ranges, after their own values have been held."""
    for row in range(len(numbers.starts) - 1):
        is_learned = len(weights) > 0 and weights[row] >= 1 / MAX_MAGNITUDE
        for at in range(numbers.starts[row], numbers.starts[row + 1]):
            held[at] = value = numbers.values[at]
            if numbers.columns[at] >= len(ranges):
                continue
            own = ranges[numbers.columns[at]]
            if own.rows >= _SETTLED_ROWS and own.lowest < own.highest:
                held[at] = min(max(value, own.lowest), own.highest)
            if is_learned:
                own.lowest = min(own.lowest, value) if own.rows else value
                own.highest = max(own.highest, value) if own.rows else value
                own.rows += 1


class Ranges(Stateful):
    stored = Stored({"columns": Records("*", _FIELDS)})

    def __init__(self) -> None:
        self.columns = np.zeros(0, uniform_record(np.float64, _FIELDS))

    def held(self, batch: Batch, is_learned: bool) -> Batch:
        if is_learned:
            self.columns = grown(self.columns, roomy(len(batch.fields)))
        values = np.empty_like(batch.numbers.values)
        _hold(self.columns, batch.numbers, batch.weights() if is_learned else values[:0], values)
        return replace(batch, numbers=batch.numbers._replace(values=values))

    def merge(self, other: "Ranges", columns: I64) -> None:
        """`columns` has this one's for each of the other's."""
        theirs = other.columns[: len(columns)]
        columns, theirs = columns[: len(theirs)][theirs["rows"] > 0], theirs[theirs["rows"] > 0]
        self.columns = grown(self.columns, roomy(int(columns.max(initial=-1)) + 1))
        own = np.where(self.columns["rows"][columns] > 0, self.columns[columns], theirs)
        for field, wider in ("lowest", np.minimum), ("highest", np.maximum), ("rows", np.maximum):
            self.columns[field][columns] = wider(own[field], theirs[field])
