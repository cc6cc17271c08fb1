"""Steps that learn together: each decomposition hands its components to the next step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from pydantic import Field, SerializeAsAny, model_validator

from rillet.errors import Invalid
from rillet.events.batch import Batch, Sparse
from rillet.events.schema import Role, Schema
from rillet.events.texts import starts_of
from rillet.learners.base import Cost, Extent, Json, Learner, Outputs
from rillet.learners.common.samples import table_events
from rillet.learners.decompose.base import MAX_COMPONENTS
from rillet.learners.decompose.pca import MAX_EXACT_WIDTH
from rillet.learners.fields import Columns
from rillet.learners.registry import as_stored, new_learner, parse_spec
from rillet.learners.spec import Purpose, Spec
from rillet.state.stateful import PART, Stored

MAX_STEPS = 8
FEEDING_KINDS = ("pca", "nmf")
READING_KEYS = tuple(key for key in Spec.model_fields if key not in ("kind", "algorithm", "seed"))
"""These say how events are read, so they are the pipeline's, whichever step states them."""
COMPONENT_NAMES = [f"component_{index:03}" for index in range(MAX_EXACT_WIDTH)]
"""Padded, so that their order by name is their order by number."""


def _step(index: int, given: object, seed: object) -> Spec:
    try:
        if isinstance(given, dict) and given.get("kind") == "pipeline":
            raise Invalid("a step cannot be a pipeline; list its steps here instead")
        return parse_spec({"seed": seed} | given if isinstance(given, dict) else given)
    except Invalid as error:
        place = ".".join(filter(None, ["steps", str(index), error.field]))
        raise Invalid(f"steps.{index}: {error.detail}", field=place) from None


def _refuse(index: int, cause: str) -> Invalid:
    return Invalid(f"steps.{index}: {cause}", field=f"steps.{index}")


class PipelineSpec(Spec):
    steps: list[SerializeAsAny[Spec]] = Field(
        min_length=1, max_length=MAX_STEPS, description="Specs, each feeding the next."
    )

    @model_validator(mode="before")
    @classmethod
    def _parse_steps(cls, given: Json) -> Json:
        listed = given.get("steps")
        if not isinstance(listed, list) or len(listed) > MAX_STEPS:
            return given
        own = Spec.model_validate({key: given[key] for key in given.keys() & Spec.model_fields})
        defaults = Spec.model_validate({"kind": own.kind, "algorithm": own.algorithm})
        shared = {key: getattr(own, key) for key in READING_KEYS}
        steps = []
        for index, step in enumerate(_step(i, step, own.seed) for i, step in enumerate(listed)):
            for key in READING_KEYS:
                value, default = getattr(step, key), getattr(defaults, key)
                if value != default and shared[key] not in (default, value):
                    raise _refuse(index, f"{key} differs from the rest of the pipeline's")
                if value != default:
                    shared[key] = value
            steps.append(step)
        # Steps keep the weight's field, since it tells them that events are weighted.
        reset = {key: getattr(defaults, key) for key in READING_KEYS}
        reset["weight_field"] = shared["weight_field"]
        return given | shared | {"steps": [step.model_copy(update=reset) for step in steps]}

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        for index, step in enumerate(self.steps):
            if not step.event_schema("learn").features or step.kind in ("recommender", "bandit"):
                raise _refuse(index, f"this {step.kind} model does not learn from features")
            if step.timed_windows():
                raise _refuse(index, "a pipeline's steps cannot have windows")
        for index, (step, following) in enumerate(pairwise(self.steps)):
            if step.kind not in FEEDING_KINDS:
                raise _refuse(index, f"only pca and nmf can feed another step, not {step.kind}")
            if (step.kind, following.kind) == ("pca", "nmf"):
                raise _refuse(index + 1, "nmf cannot follow pca, whose components can be negative")
        return self

    def roles(self, purpose: Purpose) -> list[Role]:
        roles = {role.name: role for role in super().roles(purpose)}
        for step in self.steps:
            for role in step.roles(purpose):
                roles.setdefault(role.name, role)
        return list(roles.values())

    def event_schema(self, purpose: Purpose) -> Schema:
        non_negative = self.steps[0].event_schema(purpose).non_negative
        return replace(super().event_schema(purpose), non_negative=non_negative)

    def with_changes(self, changes: Json) -> Json:
        """A key that a pipeline lacks is its last step's."""
        given = self.as_json()
        for key, value in changes.items():
            (given if key in given else given["steps"][-1])[key] = value
        return given

    @classmethod
    def as_stored(cls, given: dict[str, Any]) -> dict[str, Any]:
        return given | {"steps": [*map(as_stored, given.get("steps", ()))]}

    def chain(self) -> Sequence[Spec]:
        return self.steps


class Pipeline(Learner[PipelineSpec]):
    """A step gets what the one before it answered before learning the event, as it does in use."""

    kind = "pipeline"
    algorithm = "auto"
    spec_type = PipelineSpec
    examples = (
        {"steps": [{"kind": "pca"}, {"kind": "classifier", "algorithm": "linear"}]},
        {"steps": [{"kind": "nmf", "k": 3}, {"kind": "pca"}, {"kind": "clusterer", "k": 3}]},
    )

    stored = Stored({"{steps,inputs}": PART})

    def __init__(self, spec: PipelineSpec) -> None:
        super().__init__(spec)
        self.steps = tuple(map(new_learner, spec.steps))
        self.inputs = tuple(Columns() for _ in spec.steps[1:])
        """The columns of each step after the first."""

    @property
    def is_pickled(self) -> bool:  # type: ignore[override]
        return self.last_step().is_pickled

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        return [event | {"y": event["width"] > 3} for event in table_events(count, seed)]

    def chain(self) -> Sequence[Learner[Any]]:
        return self.steps

    def admit(self, batch: Batch) -> None:
        self.last_step().admit(batch)

    def cost(self, extent: Extent) -> Cost:
        costs = []
        for step in self.steps:
            costs.append(step.cost(extent))
            width = min(extent.columns, getattr(step.spec, "k", None) or MAX_COMPONENTS)
            extent = extent._replace(values=extent.rows * width, columns=width)
        return Cost.total(costs)

    def is_slow(self, rows: int) -> bool:
        return any(step.is_slow(rows) for step in self.steps)

    def retune(self, spec: PipelineSpec) -> None:
        super().retune(spec)
        self.last_step().retune(spec.last_step())

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._run(batch, detail, [step.learn for step in self.steps], Columns.learn)

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._run(batch, detail, [step.predict for step in self.steps], Columns.translate)

    def _run(
        self,
        batch: Batch,
        detail: bool,
        calls: list[Callable[[Batch, bool], Outputs]],
        into_columns: Callable[[Columns, Batch], Batch],
    ) -> Outputs:
        by_step = []
        for call, columns in zip(calls, self.inputs, strict=False):
            by_step.append(call(batch, False))
            batch = into_columns(columns, _with_components(batch, by_step[-1]))
        by_step.append(calls[-1](batch, detail))
        return by_step[-1] | {
            f"{index}.{name}": array
            for index, outputs in enumerate(by_step)
            for name, array in outputs.items()
        }

    def _fields(self, fields: list[str]) -> list[list[str]]:
        return [fields, *(columns.names for columns in self.inputs)]

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        return self.last_step().render(outputs, self._fields(fields)[-1])

    def summary(self, fields: list[str]) -> Json:
        steps = zip(self.steps, self._fields(fields), strict=True)
        return {"steps": [{"kind": step.kind} | step.summary(names) for step, names in steps]}


def _with_components(batch: Batch, outputs: Outputs) -> Batch:
    """The same events, with their components as their only features."""
    components, counts = outputs["components"], outputs["count"] * outputs["ready"]
    held = np.arange(components.shape[1]) < counts[:, None]
    numbers = Sparse(starts_of(counts), held.nonzero()[1].astype(np.int32), components[held])
    fields = COMPONENT_NAMES[: components.shape[1]]
    return replace(
        batch, fields=fields, numbers=numbers, tokens=Sparse.empty(batch.size, np.uint64)
    )
