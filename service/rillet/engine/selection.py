"""Which of a batch's features one variant reads, since all variants are given the same batch."""

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import is_computed, is_ignored, source_field
from rillet.learners.base import Json
from rillet.learners.spec import Spec

_REMEMBERED_NAMES = 50_000


class Selection(dict[str, bool]):
    """By the name of a feature, whether it is read."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self._ignore, self._unlearned = frozenset(spec.ignore), spec.unlearned()
        self._computed = {name for window, _ in spec.timed_windows() for name in window.features()}

    def __missing__(self, name: str) -> bool:
        if len(self) >= _REMEMBERED_NAMES:
            self.clear()
        if is_computed(name):
            is_read = name in self._computed
        else:
            is_read = not (name in self._unlearned or is_ignored(source_field(name), self._ignore))
        self[name] = is_read
        return is_read

    def of(self, batch: Batch) -> Batch:
        if all(map(self.__getitem__, batch.fields)):
            return batch
        return batch.only(np.array([*map(self.__getitem__, batch.fields)]))

    def add_window_values(self, batch: Batch, answers: list[Json]) -> None:
        if not self._computed:
            return
        starts, columns, values = batch.only(np.isin(batch.fields, [*self._computed])).numbers
        names = [name for name in batch.fields if name in self._computed]
        pairs = [*zip(map(names.__getitem__, columns.tolist()), values.tolist(), strict=True)]
        for row, answer in enumerate(answers):
            answer["windows"] = dict(pairs[starts[row] : starts[row + 1]])
