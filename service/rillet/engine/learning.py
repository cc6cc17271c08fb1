"""The one operation that every kind has, and the finding of the others."""

import numpy as np

from rillet.engine import uploads
from rillet.engine.entry import Part
from rillet.engine.kind import NO_PREDICTION, Applied, Kind, Operation
from rillet.engine.model import Model
from rillet.engine.outcomes import Note
from rillet.events.batch import Batch
from rillet.events.schema import GAP, Schema
from rillet.learners.base import Json
from rillet.learners.spec import Spec


def _is_repeat(model: Model, part: Part) -> bool:
    return bool(part.args) and uploads.is_repeat(model, **part.args)


def _noted_gaps(part: Part, batch: Batch) -> list[Json | None]:
    gaps = batch.amounts.get(GAP)
    if gaps is None or not np.count_nonzero(gaps):
        return [None] * len(part.keys)
    counts = (int(np.count_nonzero(gaps[start:stop])) for start, stop in part.spans())
    return [{"gaps": count} if count else None for count in counts]


class Learn(Operation):
    name = "learn"

    def schema(self, spec: Spec) -> Schema:
        return spec.event_schema("learn")

    def admit(self, model: Model, part: Part) -> None:
        if not _is_repeat(model, part):
            model.live.learner.admit(part.outline())
            model.side.admit(model, part.outline())

    def apply(self, model: Model, part: Part, batch: Batch) -> Applied:
        if _is_repeat(model, part):
            return Applied([{"learned": 0, "duplicate": True}], [NO_PREDICTION] * batch.size)
        gaps = _noted_gaps(part, batch)
        notes: list[Note] = [*gaps]
        unseen = model.unseen(batch)
        if unseen is None or unseen.all():
            return Applied(notes, model.learn(batch, part.wants_predictions))
        answers = iter(model.learn(batch.take(np.flatnonzero(unseen)), part.wants_predictions))
        for index, (start, stop) in enumerate(part.spans()):
            if repeats := int(np.count_nonzero(~unseen[start:stop])):
                counts = {"learned": stop - start - repeats, "deduplicated": repeats}
                notes[index] = counts | (gaps[index] or {})
        flags = unseen.tolist() if part.wants_predictions else []
        return Applied(notes, [next(answers) if is_new else NO_PREDICTION for is_new in flags])

    def finish(self, model: Model, part: Part, notes: list[Note]) -> None:
        if part.args and not _is_repeat(model, part):
            [note], [size] = notes, part.sizes
            learned = note.get("learned", size) if isinstance(note, dict) else size
            uploads.advance(model, learned, **part.args)

    def counts(self, model: Model, rows: int) -> Json:
        return {"learned": rows, "events": model.events}


LEARN = Learn()


def operations_of(kind: Kind) -> dict[str, Operation]:
    return {operation.name: operation for operation in (LEARN, *kind.operations)}


def operation_named(kind: Kind, name: str) -> Operation:
    return LEARN if name == LEARN.name else operations_of(kind)[name]
