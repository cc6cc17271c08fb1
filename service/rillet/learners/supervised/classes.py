"""The classes that a classifier has seen."""

import json

import numpy as np

from rillet.events.batch import Label, Labels, label_identity
from rillet.kernels import I64
from rillet.state.stateful import Stateful, Stored

UNKNOWN = -1


class Classes(Stateful):
    """Numbered in order of arrival, and spelled as they first were."""

    stored = Stored({"labels": list[Label]})

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self._indices: dict[int | str, int] = {}
        self._keys: list[str] = []

    def __len__(self) -> int:
        return len(self.labels)

    def loaded(self) -> None:
        stored, self.labels, self._indices, self._keys = self.labels, [], {}, []
        for label in stored:
            self.add(label)

    @property
    def keys(self) -> list[str]:
        """Each label as the key of a JSON object."""
        return self._keys

    def add(self, label: Label) -> None:
        self._indices.setdefault(label_identity(label), len(self.labels))
        self.labels.append(label)
        self._keys.append(label if isinstance(label, str) else json.dumps(label))

    def index(self, label: Label) -> int:
        return self._indices.get(label_identity(label), UNKNOWN)

    def indices(self, labels: Labels) -> I64:
        """Each row's class, or UNKNOWN."""
        return np.array([*map(self.index, labels.values), UNKNOWN]).take(labels.codes)

    def arrivals(self, labels: Labels) -> list[tuple[int, Label]]:
        """The first row and spelling of each class that is not yet known, in row order."""
        if UNKNOWN not in map(self.index, labels.values):
            return []
        firsts: dict[int | str, tuple[int, Label]] = {}
        codes, rows = np.unique(labels.codes, return_index=True)
        for row, code in sorted(zip(rows.tolist(), codes.tolist(), strict=True)):
            if code >= 0 and self.index(label := labels.values[code]) == UNKNOWN:
                firsts.setdefault(label_identity(label), (row, label))
        return list(firsts.values())

    def last_in_order(self) -> int:
        """Numbers sort before text."""
        return self._indices[max(self._indices, key=lambda name: (isinstance(name, str), name))]
