"""Gives field names lasting column numbers, and counts how each field was read.

Distinct values are counted from their smallest hashes (Bar-Yossef and others, 2002).
"""

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from rillet.events.batch import DROPPED, Batch
from rillet.events.schema import derived_field, is_computed, plain_forms, source_field
from rillet.events.texts import hash_text, mix
from rillet.kernels import I32, I64, U64, kernel
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import Count, Stateful, Stored, require

MAX_NAMED_COLUMNS = 16_384
SHARED_COLUMNS = 1024
"""Fields past the cap share these columns, by the hash of their name."""
SKETCH_SIZE = 128
"""Distinct values are counted exactly below this, and within about 10% above it."""
STEADY_ROWS = 20
SPARSE_DENSITY = 0.25
"""Events that hold under this share of the fields are sparse: an absent number is 0 in them."""
_NO_HASH = np.iinfo(np.uint64).max
_UNKNOWN = DROPPED


@kernel
def _first_rows(starts: I64, columns: I32, first_rows: I64) -> None:
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            first_rows[columns[at]] = min(first_rows[columns[at]], row)


@kernel
def _count(starts: I64, columns: I32, bits: U64, rows: I64, ceilings: U64, sketches: U64) -> None:
    """Counts the rows that hold each column, and keeps its smallest value hashes, in order."""
    for row in range(len(starts) - 1):
        previous = np.uint32(len(rows))
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            column = np.uint32(columns[at])
            rows[column] += column != previous
            previous = column
            hashed = mix(bits[at])
            if hashed >= ceilings[column]:
                continue
            sketch = sketches[column]
            place = 0
            step = SKETCH_SIZE // 2
            while step:
                place += step * (sketch[place + step - 1] < hashed)
                step //= 2
            if sketch[place] != hashed:
                for later in range(SKETCH_SIZE - 1, place, -1):
                    sketch[later] = sketch[later - 1]
                sketch[place] = hashed
                ceilings[column] = sketch[SKETCH_SIZE - 1]


class Columns(Stateful):
    """Columns are numbered by the row in which a field first appears, ties by name."""

    stored = Stored({"names": list[str]})

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}
        self._sources: set[str] = set()

    def loaded(self) -> None:
        self._sources = {*map(source_field, self.names)}
        columns = [*enumerate(self.names)]
        # A name can have been stored in a form that is no longer normal.
        self._numbers = {plain_forms(name): column for column, name in reversed(columns)}
        self._numbers |= {name: column for column, name in columns}

    def _column(self, name: str) -> int:
        if name in self._numbers or len(self.names) < MAX_NAMED_COLUMNS:
            return self._numbers.get(name, _UNKNOWN)
        return self._numbers.get(_shared_name(name), _UNKNOWN)

    def _add(self, batch: Batch) -> None:
        first_rows = np.full(len(batch.fields), batch.size)
        for table in batch.numbers, batch.tokens:
            _first_rows(table.starts, table.columns, first_rows)
        firsts = zip(first_rows.tolist(), batch.fields, strict=True)
        for row, name in sorted(first for first in firsts if first[1] not in self._numbers):
            if row < batch.size:
                self._claim(name)

    def _claim(self, name: str) -> int:
        if self._column(name) == _UNKNOWN:
            own_name = name if len(self.names) < MAX_NAMED_COLUMNS else _shared_name(name)
            self._numbers[own_name] = len(self.names)
            self.names.append(own_name)
            self._sources.add(source_field(own_name))
        return self._column(name)

    def count_with(self, names: list[str]) -> int:
        added = len(names) - sum(map(self._numbers.__contains__, names))
        return min(len(self.names) + added, MAX_NAMED_COLUMNS + SHARED_COLUMNS)

    def unknown(self, names: Iterable[str]) -> list[str]:
        """Of the user's fields behind these names, those that have never been learned."""
        lacking = (name for name in names if name not in self._numbers)
        sources = {source_field(name) for name in lacking if self._column(name) == _UNKNOWN}
        return sorted(sources - self._sources)

    def knows_any(self, names: Iterable[str]) -> bool:
        return any(
            self._column(name) != _UNKNOWN or source_field(name) in self._sources for name in names
        )

    def translate(self, batch: Batch, keeps_unknown: bool = False) -> Batch:
        """The batch in these columns. Other fields are dropped, or follow them. Changes nothing."""
        if batch.fields == self.names[: len(batch.fields)]:
            return replace(batch, fields=self.names)
        own = self._numbers
        columns = [own[name] if name in own else self._column(name) for name in batch.fields]
        moves, drop_unknown, names = np.array(columns, np.int32), _UNKNOWN in columns, self.names
        if drop_unknown and keeps_unknown:
            unknown = np.flatnonzero(moves == _UNKNOWN)
            moves[unknown], drop_unknown = np.arange(len(unknown)) + len(names), False
            names = names + [batch.fields[column] for column in unknown]
        numbers = batch.numbers.moved(moves, drop_unknown)
        tokens = batch.tokens.moved(moves, drop_unknown)
        return replace(batch, fields=names, numbers=numbers, tokens=tokens)

    def learn(self, batch: Batch) -> Batch:
        """Gives new fields their columns, then translates."""
        if not all(map(self._numbers.__contains__, batch.fields)):
            self._add(batch)
        return self.translate(batch)


@functools.lru_cache(MAX_NAMED_COLUMNS)
def _shared_name(name: str) -> str:
    return derived_field("(other fields)", f"shared_{hash_text(name) % SHARED_COLUMNS}")


class Fields(Columns):
    stored = Stored({"rows": Count, "{number_rows,token_rows,ceilings,sketches}": "columns"})

    def __init__(self) -> None:
        super().__init__()
        self.rows = 0
        self.number_rows = np.zeros(0, np.int64)
        self.token_rows = np.zeros(0, np.int64)
        self.ceilings = np.zeros(0, np.uint64)
        self.sketches = np.zeros((0, SKETCH_SIZE), np.uint64)

    def loaded(self) -> None:
        super().loaded()
        require(len(self.names) <= len(self.ceilings), "fields")

    def _make_room(self) -> None:
        if len(self.names) > len(self.ceilings):
            width = roomy(len(self.names))
            self.number_rows = grown(self.number_rows, width)
            self.token_rows = grown(self.token_rows, width)
            self.ceilings = grown(self.ceilings, width, fill=_NO_HASH)
            self.sketches = grown(self.sketches, width, fill=_NO_HASH)

    def meet(self, batch: Batch) -> Batch:
        """Gives new fields their columns, and counts nothing."""
        batch = super().learn(batch)
        self._make_room()
        return batch

    def learn(self, batch: Batch) -> Batch:
        batch = self.meet(batch)
        self.rows += batch.size
        for table, rows in (batch.numbers, self.number_rows), (batch.tokens, self.token_rows):
            if len(table.values):
                bits = table.values.view(np.uint64)
                _count(table.starts, table.columns, bits, rows, self.ceilings, self.sketches)
        return batch

    def usual(self) -> list[str]:
        """The fields that events have steadily held, commonest first. None if they are sparse."""
        held = (self.number_rows + self.token_rows)[: len(self.names)]
        if self.rows < STEADY_ROWS or held.sum() < SPARSE_DENSITY * self.rows * len(held):
            return []
        order = np.argsort(-held, kind="stable").tolist()
        names = dict.fromkeys(source_field(self.names[column]) for column in order)
        return [name for name in names if not is_computed(name)]

    def forget(self, column: int, token: int) -> None:
        """The value goes on counting as a distinct one, under another hash."""
        sketch = self.sketches[column]
        for place in np.flatnonzero(sketch == np.uint64(mix(np.uint64(token)))):
            sketch[place] = sketch[place - 1] + np.uint64(1) if place else 0
            self.ceilings[column] = sketch[-1]

    def merge(self, base: "Fields", tip: "Fields") -> I64:
        """Adds what `tip` has counted since it was `base`. Returns where its columns are here."""
        columns = np.array([*map(self._claim, tip.names)], np.int64)
        self._make_room()
        for side, sign in (tip, 1), (base, -1):
            known = len(side.names)
            self.rows += sign * side.rows
            np.add.at(self.number_rows, columns[:known], sign * side.number_rows[:known])
            np.add.at(self.token_rows, columns[:known], sign * side.token_rows[:known])
        hashes = np.sort(np.hstack([self.sketches[columns], tip.sketches[: len(columns)]]))
        hashes[:, 1:][hashes[:, 1:] == hashes[:, :-1]] = _NO_HASH
        self.sketches[columns] = np.sort(hashes)[:, :SKETCH_SIZE]
        self.ceilings[columns] = self.sketches[columns, -1]
        return columns

    def _distinct(self, column: int) -> int:
        if self.ceilings[column] == _NO_HASH:
            return int(np.count_nonzero(self.sketches[column] != _NO_HASH))
        return max(SKETCH_SIZE, round((SKETCH_SIZE - 1) * 2.0**64 / float(self.ceilings[column])))

    def summary(self) -> list[dict[str, Any]]:
        """For each of the user's fields: its type, and its missing and distinct counts."""
        sources: dict[str, list[int]] = {}
        for column, name in enumerate(self.names):
            if not is_computed(name):
                sources.setdefault(source_field(name), []).append(column)
        return [self._describe(name, columns) for name, columns in sources.items()]

    def _describe(self, name: str, columns: list[int]) -> dict[str, Any]:
        rows = dict.fromkeys(("number", "category", "text", "time"), 0)
        for column in columns:
            numbers, tokens = int(self.number_rows[column]), int(self.token_rows[column])
            if self.names[column] == derived_field(name, "words"):
                rows["text"] = tokens
            elif self.names[column] == derived_field(name, "day_cos"):
                rows["time"] = numbers
            elif self.names[column] == name or len(columns) > SHARED_COLUMNS // 2:
                rows["number"], rows["category"] = numbers, tokens
        # Text of several words is a category as well.
        rows["category"] = max(rows["category"] - rows["text"], 0)
        present, words = sum(rows.values()), derived_field(name, "words")
        counts = [self._distinct(column) for column in columns if self.names[column] != words]
        return {
            "name": name,
            "type": max(rows, key=rows.__getitem__),
            "read_as": {kind: count for kind, count in rows.items() if count},
            "missing": self.rows - present,
            "distinct": min(max(counts, default=0), present),
        }
