"""Events in columns: the one form that learners read and the log stores."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from rillet.events.schema import normal_text
from rillet.events.texts import Texts, joined_starts, spans, starts_of
from rillet.kernels import F64, I32, I64, Array, Bools

Label = bool | int | str
DROPPED = -1
_NO_TIMES = np.zeros(0)


def label_identity(label: Label) -> int | str:
    return normal_text(label) if isinstance(label, str) else int(label)


class Sparse(NamedTuple):
    """Row i holds entries `starts[i]:starts[i + 1]`, in order of field name."""

    starts: I64
    columns: I32
    values: Array

    @staticmethod
    def empty(size: int, dtype: type) -> "Sparse":
        return Sparse(np.zeros(size + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, dtype))

    def take(self, rows: Array) -> "Sparse":
        starts, positions = spans(self.starts[rows], self.starts[rows + 1] - self.starts[rows])
        return Sparse(starts, self.columns[positions], self.values[positions])

    def moved(self, moves: I32, drops: bool) -> "Sparse":
        """In other columns. Unless it `drops`, no move may be DROPPED."""
        columns = moves.take(self.columns)
        if not drops:
            return Sparse(self.starts, columns, self.values)
        kept = columns != DROPPED
        return Sparse(starts_of(kept)[self.starts], columns[kept], self.values[kept])

    def slice(self, start: int, stop: int) -> "Sparse":
        starts = self.starts[start : stop + 1]
        first, last = starts[0], starts[-1]
        return Sparse(starts - first, self.columns[first:last], self.values[first:last])


class Labels(NamedTuple):
    """Row i is `values[codes[i]]`, or missing at -1. Values keep each row's own spelling."""

    values: list[Label]
    codes: I32


@dataclass(slots=True)
class Batch:
    """Every array is contiguous and writable, so that each kernel is compiled once."""

    size: int
    fields: list[str]
    """What `columns` refer to. Some may occur in no row."""
    numbers: Sparse
    """Finite float64 values. A missing number has no entry."""
    tokens: Sparse
    """Categories and words, as uint64 hashes of their normal text."""
    amounts: dict[str, F64] = field(default_factory=dict)
    """Each number role, and each time role in Unix seconds; NaN where missing."""
    ids: dict[str, Texts] = field(default_factory=dict)
    labels: Labels | None = None
    late: bool = False
    """The targets arrived after later events had been predicted."""

    @property
    def values(self) -> int:
        """How many numbers, categories and words it holds."""
        return len(self.numbers.values) + len(self.tokens.values)

    @property
    def outline(self) -> "Batch":
        """As `Slices` has one."""
        return self

    def fields_held(self, start: int, stop: int) -> list[str]:
        """By these rows."""
        held = np.zeros(len(self.fields), np.bool_)
        for starts, columns, _ in self.numbers, self.tokens:
            held[columns[starts[start] : starts[stop]]] = True
        return [*compress(self.fields, held.tolist())]

    def times(self) -> F64:
        """Of the rows that have one."""
        given = self.amounts.get("time")
        return _NO_TIMES if given is None else given[~np.isnan(given)]

    def weights(self) -> F64:
        given = self.amounts.get("weight")
        return np.ones(self.size) if given is None else np.where(np.isnan(given), 1.0, given)

    def only(self, kept: Bools) -> "Batch":
        """With only these of its fields."""
        moves = np.where(kept, np.cumsum(kept) - 1, DROPPED).astype(np.int32)
        numbers, tokens = (table.moved(moves, True) for table in (self.numbers, self.tokens))
        return replace(self, fields=[*compress(self.fields, kept)], numbers=numbers, tokens=tokens)

    def take(self, rows: Array) -> "Batch":
        return Batch(
            len(rows),
            self.fields,
            self.numbers.take(rows),
            self.tokens.take(rows),
            {role: values[rows] for role, values in self.amounts.items()},
            {role: texts.take(rows) for role, texts in self.ids.items()},
            self.labels and Labels(self.labels.values, self.labels.codes[rows]),
            self.late,
        )

    def slice(self, start: int, stop: int) -> "Batch":
        stop = min(stop, self.size)
        if stop - start == self.size:
            return self
        return Batch(
            stop - start,
            self.fields,
            self.numbers.slice(start, stop),
            self.tokens.slice(start, stop),
            {role: values[start:stop] for role, values in self.amounts.items()},
            {role: texts.slice(start, stop) for role, texts in self.ids.items()},
            self.labels and Labels(self.labels.values, self.labels.codes[start:stop]),
            self.late,
        )

    @staticmethod
    def concat(parts: Sequence["Batch"]) -> "Batch":
        """Joins batches that were decoded with one schema."""
        first = parts[0]
        if len(parts) == 1:
            return first
        fields = sorted({name for part in parts for name in part.fields})
        column = {name: index for index, name in enumerate(fields)}
        moves = [np.array([column[name] for name in part.fields], np.int32) for part in parts]

        def join(tables: list[Sparse]) -> Sparse:
            return Sparse(
                joined_starts([table.starts for table in tables]),
                np.concatenate([m[t.columns] for m, t in zip(moves, tables, strict=True)]),
                np.concatenate([table.values for table in tables]),
            )

        return Batch(
            sum(part.size for part in parts),
            fields,
            join([part.numbers for part in parts]),
            join([part.tokens for part in parts]),
            {role: np.concatenate([p.amounts[role] for p in parts]) for role in first.amounts},
            {role: Texts.concat([part.ids[role] for part in parts]) for role in first.ids},
            first.labels and _join_labels([part.labels for part in parts if part.labels]),
        )


def _join_labels(parts: list[Labels]) -> Labels:
    values: list[Label] = []
    codes = []
    for part in parts:
        codes.append(np.where(part.codes < 0, part.codes, part.codes + len(values)))
        values += part.values
    return Labels(values, np.concatenate(codes))
