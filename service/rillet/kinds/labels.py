"""Late labels, which several kinds take: what their operations share."""

from abc import abstractmethod

from rillet.engine.entry import Part
from rillet.engine.kind import Applied, Operation
from rillet.engine.model import Model
from rillet.engine.outcomes import Note
from rillet.events.batch import Batch
from rillet.events.schema import Role, Schema
from rillet.kernels import Bools
from rillet.learners.base import Json
from rillet.learners.spec import Spec


class Labelling(Operation):
    name = "label"

    @abstractmethod
    def target(self, spec: Spec) -> Role: ...

    @abstractmethod
    def join(self, model: Model, batch: Batch) -> Bools:
        """Returns which rows found their event."""

    def schema(self, spec: Spec) -> Schema:
        event_id = Role("event_id", (spec.id_field,), "id", required=True)
        return Schema((event_id, self.target(spec)), features=False)

    def apply(self, model: Model, part: Part, batch: Batch) -> Applied:
        joined = self.join(model, batch)
        if joined.all():
            return Applied([None] * len(part.keys), [])
        event_ids = batch.ids["event_id"].strings()
        notes: list[Note] = []
        for start, stop in part.spans():
            unknown = [event_ids[row] for row in range(start, stop) if not joined[row]]
            note = {"learned": stop - start - len(unknown), "unknown": unknown}
            notes.append(note if unknown else None)
        return Applied(notes, [])

    def counts(self, model: Model, rows: int) -> Json:
        return {"learned": rows, "events": model.events, "unknown": []}
