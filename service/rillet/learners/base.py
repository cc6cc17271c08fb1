"""The one interface that every algorithm implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import Array
from rillet.learners.spec import Spec
from rillet.state.arrays import grown
from rillet.state.stateful import Stateful

Json = dict[str, Any]
Outputs = dict[str, Array]
"""Answers as arrays, with one row for each event."""
SpecType = TypeVar("SpecType", bound=Spec)


ROW_S, VALUE_S = 1.5e-6, 5e-8
COUNTED_FROM_ROWS = 4000
NUMBER_BYTES = 22
"""In JSON."""


class Extent(NamedTuple):
    """How large a request is."""

    outline: Batch
    """Its rows, perhaps without their features."""
    values: int
    columns: int
    """How many the model has once it has learned them."""

    @property
    def rows(self) -> int:
        return self.outline.size

    def distinct(self, role: str) -> int:
        """At least the number of ids. Counting them pays only in a large request."""
        ids = self.outline.ids.get(role)
        if ids is None or self.rows < COUNTED_FROM_ROWS:
            return self.rows if ids else 0
        return len(np.unique(ids.hashes()))


class Cost(NamedTuple):
    """An estimate from sizes alone, which can be several times too high."""

    seconds: float
    added_bytes: float = 0

    @classmethod
    def total(cls, costs: Iterable["Cost"]) -> "Cost":
        return cls._make(map(sum, zip(*costs, strict=True)))


class Learner(Stateful, ABC, Generic[SpecType]):
    """State is a function of the events learned, in order, however they were cut into batches.

    Batches arrive in the model's own columns. `batch.fields` can name columns that only later
    rows hold, so a column must have no effect until a row has held it. A row can hold a column
    more than once.
    """

    kind: ClassVar[str]
    algorithm: ClassVar[str]
    spec_type: ClassVar[type[Spec]]
    examples: ClassVar[Sequence[Json]] = ({},)
    """Spec keys for each configuration that warm-up compiles and the contract tests check."""
    sample_rows: ClassVar[int] = 600
    """How many events make it run, with `warm`, all of its kernels."""
    is_pickled: ClassVar[bool] = False
    """Whether its state holds another library's objects."""
    scores_unknown_fields: ClassVar[bool] = False
    """Whether a prediction keeps the fields that it never learned, in columns past its own."""
    merge: ClassVar[str] = ""
    """The function that adds a copy's learning to it, if there is one; see `merging`."""
    ordered_keys: ClassVar[Sequence[str]] = ()
    """Spec keys with which it cannot merge, since the order of events then matters."""

    def __init__(self, spec: SpecType) -> None:
        self.spec = spec

    @classmethod
    @abstractmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        """Generated events that suit every one of `examples`."""

    def admit(self, batch: Batch) -> None:
        """Raises Invalid, with the row, if learning would pass a cap. Changes nothing.

        This batch is still in its own columns.
        """

    @abstractmethod
    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        """Learns each row, and returns what `predict` would have said just before it."""

    @abstractmethod
    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        """Changes nothing. `detail` adds what is costly: explanations or reconstructions."""

    @abstractmethod
    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        """Each row's answer as users see it."""

    @abstractmethod
    def summary(self, fields: list[str]) -> Json:
        """What has been learned, in the user's names and units. Changes nothing."""

    def chain(self) -> Sequence["Learner[Any]"]:
        """A pipeline's steps, or else this alone."""
        return (self,)

    def last_step(self) -> "Learner[Any]":
        """The learner whose answers users get."""
        return self.chain()[-1]

    def answer_size(self, batch: Batch, detail: bool) -> int:
        """Roughly how many values the answer to one of these rows holds."""
        return 1

    def answer_bytes(self, batch: Batch, detail: bool, name_bytes: int) -> int:
        """About the most JSON for one of these rows, given the longest field name."""
        return 64 + NUMBER_BYTES * self.answer_size(batch, detail)

    def cost(self, extent: Extent) -> Cost:
        """Of learning these rows, which bounds that of predicting them."""
        return Cost(ROW_S * extent.rows + VALUE_S * extent.values)

    def is_slow(self, rows: int) -> bool:
        """Whether learning so many more rows is due to set off work of over about 10 ms."""
        return False

    def retune(self, spec: SpecType) -> None:
        """Takes a spec that differs in operating keys only."""
        self.spec = spec

    def start_branch(self) -> None:
        """Readies a copy to learn events that are then merged into the original."""

    def warm(self, batch: Batch) -> None:
        """Runs, on a scratch learner that has learned `batch`, every kernel not yet run."""


def stack_outputs(parts: Sequence[Outputs]) -> Outputs:
    """Joins rows. Later parts can be wider, as classes and fields appear; zeros pad the rest."""
    if len(parts) == 1:
        return parts[0]
    stacked = {}
    for name in parts[0]:
        shape = np.max([part[name].shape for part in parts], axis=0)[1:].tolist()
        stacked[name] = np.concatenate([grown(part[name], 0, *shape) for part in parts])
    return stacked
