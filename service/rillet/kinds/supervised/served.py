"""The answers that users got for the events that are remembered."""

import numpy as np

from rillet.events.batch import Label, label_identity
from rillet.kernels import F64, I64
from rillet.learners.base import Outputs
from rillet.state.arrays import grown
from rillet.state.stateful import Stateful, Stored

_ESTIMATES = "value", "low", "high"
_NO_CLASS = -1


def _places(labels: list[Label], among: list[Label]) -> list[int]:
    """Each label's index, and then _NO_CLASS, so that an index of _NO_CLASS maps to itself."""
    places = {label_identity(label): place for place, label in enumerate(among)}
    return [*(places.get(label_identity(label), _NO_CLASS) for label in labels), _NO_CLASS]


class Served(Stateful):
    """A row of numbers for each event. `classes` is the live classifier's list, or else None.

    Classes are kept by name, as a promotion can renumber them.
    """

    stored = Stored({"classes": list[Label], "answers": "* *"})

    def __init__(self) -> None:
        self.classes: list[Label] = []
        self.answers = np.zeros((0, 0))

    def encoded(self, outputs: Outputs, classes: list[Label] | None) -> F64:
        if classes is None:
            return np.column_stack([outputs[name] for name in _ESTIMATES])
        known = _places(classes, self.classes)
        self.classes += [c for c, at in zip(classes, known, strict=False) if at == _NO_CLASS]
        places = np.array(_places(classes, self.classes))
        answers = np.zeros((len(outputs["label"]), 1 + len(self.classes)))
        answers[:, 0] = places[outputs["label"]]
        answers[:, 1 + places[:-1]] = outputs["probabilities"][:, : len(classes)]
        return answers

    def put(self, rows: I64, capacity: int, answers: F64) -> None:
        self.answers = grown(self.answers, capacity, answers.shape[1])
        self.answers[rows] = grown(answers, 0, self.answers.shape[1])

    def get(self, rows: I64, classes: list[Label] | None) -> Outputs:
        answers = self.answers[rows]
        if classes is None:
            return {name: answers[:, at].copy() for at, name in enumerate(_ESTIMATES)}
        places = np.array(_places(self.classes, classes), np.int32)
        kept = np.flatnonzero(places != _NO_CLASS)
        probabilities = np.zeros((len(rows), len(classes)))
        probabilities[:, places[kept]] = answers[:, 1 + kept]
        return {"label": places[answers[:, 0].astype(int)], "probabilities": probabilities}
