"""The one interface that every algorithm implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import Array
from rillet.learners.spec import Spec
from rillet.learners.state import Stateful, grown

Json = dict[str, Any]
Outputs = dict[str, Array]
"""Answers as arrays, with one row for each event."""
SpecType = TypeVar("SpecType", bound=Spec)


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
    portable: ClassVar[bool] = True
    """Whether the state is plain data, safe to take from a client."""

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

    def is_slow(self, rows: int) -> bool:
        """Whether learning so many more rows is due to set off work of over about 10 ms."""
        return False

    def retune(self, spec: SpecType) -> None:
        """Takes a spec that differs in operating keys only."""
        self.spec = spec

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
