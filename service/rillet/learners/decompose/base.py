"""What PCA and NMF share: components for each event, and the event rebuilt from them."""

import re
from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import source_field
from rillet.kernels import F64, I64, Bools
from rillet.learners.base import Json, Learner, Outputs, SpecType, stack_outputs
from rillet.learners.common.samples import table_events
from rillet.learners.common.vectors import Rows, Vectorizer
from rillet.state.stateful import PART, Count, Stored, require

MAX_COMPONENTS = 256
_ELEMENT = re.compile(r"(.+)\[(0|[1-9]\d{0,4})\]")


class Projections(NamedTuple):
    components: F64
    error: F64
    """The distance from the event to its reconstruction."""
    baseline_error: F64
    """The distance to the mean. NaN marks an event that the scaling does not fit yet."""
    ready: Bools

    @staticmethod
    def blank(size: int, count: int) -> "Projections":
        errors = np.zeros(size), np.zeros(size)
        return Projections(np.zeros((size, count)), *errors, np.zeros(size, np.bool_))


class Decomposition(Learner[SpecType]):
    """Besides Projections, outputs have each row's `count` of components, which can change."""

    algorithm = "auto"
    sample_rows = 40

    stored = Stored({"slots": PART, "{events,due}": Count, "weight": float})

    def __init__(self, spec: SpecType) -> None:
        super().__init__(spec)
        self.slots = Vectorizer()
        self.events, self.weight = 0, 0.0
        self.due = 1
        """The count of events at which the basis next changes."""

    def loaded(self) -> None:
        require(self.events < self.due, "counts of events")

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        return table_events(count, seed)

    @abstractmethod
    def _answer(self, rows: Rows, first: int, stop: int) -> Projections:
        """By the basis as it stands."""

    @abstractmethod
    def _rebuilt(self, components: F64) -> F64:
        """Each row's value in each slot of the basis, in the user's units."""

    @abstractmethod
    def _next_stop(self, rows: Rows, first: int) -> int:
        """The row before which the basis next changes, or the end."""

    @abstractmethod
    def _absorb(
        self, rows: Rows, first: int, stop: int, answers: Projections, fields: list[str]
    ) -> None:
        """Learns these rows, and then changes the basis if that is due."""

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        rows = self.slots.learn(batch)
        parts, first = [], 0
        while first < batch.size:
            stop = self._next_stop(rows, first)
            answers = self._answer(rows, first, stop)
            parts.append(self._outputs(answers, detail))
            self._absorb(rows, first, stop, answers, batch.fields)
            first = stop
        return stack_outputs(parts) if parts else self.predict(batch, detail)

    def answer_size(self, batch: Batch, detail: bool) -> int:
        width = max(self.slots.table.size, len(batch.fields))
        return min(width, MAX_COMPONENTS) + detail * width

    def answer_bytes(self, batch: Batch, detail: bool, name_bytes: int) -> int:
        return super().answer_bytes(batch, detail, 0) + detail * self.slots.table.size * name_bytes

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._outputs(self._answer(self.slots.translate(batch), 0, batch.size), detail)

    def _outputs(self, answers: Projections, detail: bool) -> Outputs:
        size, count = answers.components.shape
        outputs = answers._asdict() | {"count": np.full(size, count)}
        if detail:
            rebuilt = self._rebuilt(answers.components)
            outputs |= {"reconstruction": rebuilt, "width": np.full(size, rebuilt.shape[1])}
        return outputs

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        columns = (outputs[name].tolist() for name in ("components", "count", "error", "ready"))
        answers: list[Json] = [
            {"components": components[:count], "error": error, "ready": True}
            if ready
            else {"components": None, "error": None, "ready": False}
            for components, count, error, ready in zip(*columns, strict=True)
        ]
        if "reconstruction" in outputs:
            layouts = {width: self._layout(fields, width) for width in set(outputs["width"])}
            rebuilt = zip(answers, outputs["reconstruction"], outputs["width"], strict=True)
            for answer, values, width in rebuilt:
                answer["reconstruction"] = (
                    keyed(values, layouts[width]) if answer["ready"] else None
                )
        return answers

    def _layout(self, fields: list[str], width: int) -> dict[str, int | I64]:
        """The slot of each number field that users sent, or the slots of a whole vector."""
        slots, names = self.slots.number_fields(fields, width)
        layout: dict[str, int | I64] = {}
        vectors: dict[str, dict[int, int]] = {}
        for slot, name in zip(slots.tolist(), names, strict=True):
            if element := _ELEMENT.fullmatch(name):
                vectors.setdefault(element[1], {})[int(element[2])] = slot
            elif source_field(name) == name:
                layout[name] = slot
        for name, elements in vectors.items():
            if name in layout or max(elements) >= len(elements):
                layout |= {f"{name}[{index}]": slot for index, slot in elements.items()}
            else:
                layout[name] = np.array([elements[index] for index in range(len(elements))])
        return layout


def keyed(values: F64, layout: dict[str, int | I64]) -> Json:
    return {name: values[slots].tolist() for name, slots in layout.items()}


def combined(components: F64, basis: F64) -> F64:
    """`components @ basis.T`, but summed in an order that does not depend on the other rows."""
    rebuilt: F64 = np.einsum("rk,sk->rs", components, basis)
    return rebuilt
