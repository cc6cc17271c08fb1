"""How the bodies of each route are decoded for a given spec."""

from rillet.engine.kind import kind_named, only_for
from rillet.engine.learning import operations_of
from rillet.errors import Invalid
from rillet.events.schema import Schema
from rillet.learners.spec import Spec

PREDICT = "predict"


class Schemas:
    """These hold for a model's whole life: every spec that it takes must give the same."""

    def __init__(self, spec: Spec) -> None:
        self._spec, self._kind = spec, spec.last_step().kind
        operations = operations_of(kind_named(self._kind))
        self._by_op = {name: operation.schema(spec) for name, operation in operations.items()}
        self._by_op[PREDICT] = spec.event_schema("predict")

    def of(self, op: str) -> Schema:
        if op not in self._by_op:
            raise Invalid(only_for(lambda kind: op in operations_of(kind), self._spec))
        return self._by_op[op]

    def suit(self, spec: Spec) -> bool:
        other = Schemas(spec)
        return (other._kind, other._by_op) == (self._kind, self._by_op)
