"""Removing from a model one value of one field, such as a person's id."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rillet.events.schema import derived_field
from rillet.events.texts import hash_text
from rillet.learners.estimator import Estimator

NOT_A_NUMBER = int(np.float64(np.nan).view(np.uint64))


class Value(NamedTuple):
    """As hashes, since the log and the list of erasures keep it for a while."""

    field: int
    words_field: int
    token: int
    number_bits: int
    words: Sequence[int]

    @classmethod
    def of(cls, hashes: Sequence[int]) -> "Value":
        return cls(*hashes[:4], hashes[4:])  # type: ignore[arg-type,call-arg]

    @staticmethod
    def hashes(field: str, token: int, number_bits: int, words: Sequence[int]) -> list[int]:
        names = hash_text(field), hash_text(derived_field(field, "words"))
        return [*names, token, number_bits, *words]

    @property
    def number(self) -> float:
        return float(np.uint64(self.number_bits).view(np.float64))


class Forgets(ABC):
    """A learner that has weights of its own for each category."""

    @abstractmethod
    def forget(self, value: Value, column: int, words_column: int | None) -> None: ...


def forget_value(estimator: Estimator, *hashes: int) -> None:
    value, fields = Value.of(hashes), estimator.fields
    columns = {hash_text(name): column for column, name in enumerate(fields.names)}
    if (column := columns.get(value.field)) is None:
        return
    for bits in value.token, value.number_bits:
        fields.forget(column, bits)
    if isinstance(estimator.learner, Forgets):
        estimator.learner.forget(value, column, columns.get(value.words_field))
