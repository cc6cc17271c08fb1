"""How the bodies of each route are decoded for a given spec."""

from dataclasses import replace

from rillet.engine.entry import Op
from rillet.errors import Invalid
from rillet.events.schema import Role, Schema
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.spec import Spec
from rillet.learners.supervised.spec import SupervisedSpec

PREDICT = "predict"
_SERVED_BY = {
    Op.REMEMBER: "remember=true is for classifiers and regressors",
    Op.LABEL: "labels are for classifiers, regressors and anomaly models",
    Op.ITEMS: "only a recommender has a catalogue",
}


class Schemas:
    """These hold for a model's whole life: every spec that it takes must give the same."""

    def __init__(self, spec: Spec) -> None:
        last = spec.last_step()
        self.kind = last.kind
        learn = spec.event_schema("learn")
        self._by_op = {Op.LEARN: learn, PREDICT: spec.event_schema("predict")}
        event_id = Role("event_id", (spec.id_field,), "id", required=True)
        if isinstance(last, SupervisedSpec):
            [target] = (role for role in learn.roles if role.name == "target")
            others = tuple(role for role in learn.roles if role is not target)
            self._by_op[Op.REMEMBER] = replace(learn, roles=others, unread=frozenset(target.fields))
            self._by_op[Op.LABEL] = Schema((event_id, target), features=False)
        elif isinstance(last, AnomalySpec):
            verdict = Role("target", (last.target or "y",), "number", required=True)
            self._by_op[Op.LABEL] = Schema((event_id, verdict), features=False)
        elif self.kind == "recommender":
            self._by_op[Op.ITEMS] = Catalogue.SCHEMA

    def of(self, op: str) -> Schema:
        if op not in self._by_op:
            raise Invalid(f"{_SERVED_BY[Op(op)]}; this model's kind is {self.kind}")
        return self._by_op[op]

    def suit(self, spec: Spec) -> bool:
        other = Schemas(spec)
        return (other.kind, other._by_op) == (self.kind, self._by_op)
