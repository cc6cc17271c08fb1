"""A model driven as the log drives it, on a clock that the test sets."""

import json

from rillet.engine import commands
from rillet.engine.entry import Part
from rillet.engine.learning import operation_named
from rillet.engine.model import Model
from rillet.engine.variant import Variant
from rillet.learners.registry import parse_spec
from tests.support import batch_of, copied_state


class Timeline:
    def __init__(self, kind, **keys):
        self.model = Model(Variant(parse_spec({"kind": kind, **keys})))
        self.model.clock, self.model.key_ttl_s = 1e9, 600

    def write(self, op, events, **args):
        model = self.model
        model.seq += 1
        batch, operation = batch_of(events, model.schemas.of(op)), operation_named(model.kind, op)
        part = Part(op, [model.seq], [batch.size], batch, args, wants_predictions=True)
        operation.admit(model, part)
        return [*map(json.loads, operation.apply(model, part, batch).predictions)]

    def predict(self, events, detail=False):
        batch = batch_of(events, self.model.schemas.of("predict"))
        return [*map(json.loads, self.model.predict(batch, detail))]

    def wait(self, seconds):
        self.model.clock += seconds
        while (due := self.model.expiry_due()) and due <= self.model.clock:
            commands.expire.run(self.model)

    def restart(self):
        self.model = Model.open(copied_state(self.model))
