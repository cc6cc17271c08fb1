"""The classes that a classifier has seen."""

import json

import numpy as np

from rillet.events.batch import Label, Labels, label_identity
from rillet.kernels import I64
from rillet.state.stateful import Stateful, Stored

UNKNOWN = -1
_AFFIRMATIVE = {"yes", "y", "positive", "pos"}


def _key(label: Label) -> str:
    return label if isinstance(label, str) else json.dumps(label)


def _is_binary(label: Label | None) -> bool:
    return label in (0, 1)


class Classes(Stateful):
    """Numbered in order of arrival."""

    stored = Stored({"labels": list[Label]})

    def __init__(self) -> None:
        self.labels: list[Label] = []
        self._indices: dict[int | str, int] = {}
        self._keys: list[str] = []
        self._last_in_order, self._are_names = UNKNOWN, False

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

    @property
    def last_in_order(self) -> int:
        """Of the first two classes. Numbers sort before text."""
        return self._last_in_order

    @property
    def are_names(self) -> bool:
        """Whether those two are text that does not say which is the positive one."""
        return self._are_names

    def add(self, label: Label) -> None:
        self._indices.setdefault(label_identity(label), len(self.labels))
        self.labels.append(label)
        self._keys.append(_key(label))
        if len(self.labels) == 2:
            first, last = sorted(
                map(label_identity, self.labels), key=lambda name: (isinstance(name, str), name)
            )
            self._last_in_order = self._indices[last]
            self._are_names = isinstance(first, str) and last not in _AFFIRMATIVE

    def spelled(self, label: Label, default: Label | None) -> Label:
        """0 and 1 are the same classes as false and true, and a pair keeps to one spelling."""
        like = next(filter(_is_binary, (default, *self.labels[:2])), None)
        return type(like)(label) if like is not None and _is_binary(label) else label

    def first_probabilities(self, known: int, default: Label | None) -> dict[str, float]:
        """With under two classes known. Where the pair is plain, both its keys are there."""
        seen = self.labels[:known]
        chances = dict.fromkeys(self._keys[:known], 1.0)
        like = seen[0] if seen else default
        if isinstance(like, bool) or (_is_binary(like) and _is_binary(default)):
            pair = [False, True] if isinstance(like, bool) else [0, 1]
            return dict.fromkeys(map(_key, pair), 0.0 if seen else 0.5) | chances
        return chances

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
