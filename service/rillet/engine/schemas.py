"""How the bodies of each route are decoded for a given spec."""

from dataclasses import replace

from rillet.engine.kind import kind_named, only_for
from rillet.engine.learning import operations_of
from rillet.errors import Invalid
from rillet.events.schema import Schema
from rillet.learners.spec import Spec

PREDICT = "predict"


def _fixed(schema: Schema) -> Schema:
    roles = tuple(role for role in schema.roles if not role.is_shared)
    return replace(schema, roles=roles, ignore=frozenset())


def _for_all(schemas: list[Schema]) -> Schema:
    """Reads all that any of them does."""
    roles = {role.name: role for schema in schemas[::-1] for role in schema.roles}
    names = dict.fromkeys(role.name for schema in schemas for role in schema.roles)
    ignore = frozenset.intersection(*(schema.ignore for schema in schemas))
    return replace(schemas[0], roles=tuple(roles[name] for name in names), ignore=ignore)


class Schemas:
    """For a live spec and its challengers'. Only `ignore` and shared roles can ever change."""

    def __init__(self, spec: Spec, *others: Spec) -> None:
        self._spec, self._kind, specs = spec, spec.last_step().kind, (spec, *others)
        operations = operations_of(kind_named(self._kind))
        self._by_op = {name: _for_all([*map(op.schema, specs)]) for name, op in operations.items()}
        self._by_op[PREDICT] = _for_all([each.event_schema("predict") for each in specs])

    def of(self, op: str) -> Schema:
        if op not in self._by_op:
            raise Invalid(only_for(lambda kind: op in operations_of(kind), self._spec))
        return self._by_op[op]

    def suit(self, spec: Spec) -> bool:
        other = Schemas(spec)
        return other._kind == self._kind and all(
            _fixed(schema) == _fixed(other._by_op[op]) for op, schema in self._by_op.items()
        )
