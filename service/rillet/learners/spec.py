"""The settings that every kind of model has."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from rillet.events.schema import FeatureType, Role, Schema, derived_field, normal_text

FieldName = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=512),
    AfterValidator(normal_text),
]
MAX_WINDOWS = 16
Purpose = Literal["learn", "predict"]


class Window(BaseModel):
    """Aggregates of each key's earlier events."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    by: FieldName = Field(description="Holds the key, such as a card.")
    seconds: float = Field(ge=0.001, le=1e9, description="How far back it reaches.")
    of: FieldName | None = Field(None, description="Holds a number to sum and average.")
    max_keys: int = Field(
        1_000_000, ge=1, le=50_000_000, description="Keys kept; the longest idle go first."
    )

    def roles(self) -> list[Role]:
        roles = [Role(f"by:{self.by}", (self.by,), "id", is_shared=True)]
        if self.of:
            roles.append(Role(f"of:{self.of}", (self.of,), "number", is_shared=True))
        return roles

    def features(self) -> list[str]:
        span = f"{self.by}, {self.seconds:.10g}s"
        parts = ("SUM", "MEAN", "RATIO") if self.of else ()
        amounts = (f"{part}({self.of} by {span})" for part in parts)
        return [f"COUNT({span})", f"SINCE_LAST({self.by})", *amounts]


class Spec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    operating: ClassVar[frozenset[str]] = frozenset({"dedupe_s", "max_dedupe_ids", "ignore"})
    """The keys that can change while the model keeps what it has learned."""
    inherited: ClassVar[frozenset[str]] = frozenset({"kind", "target", "features", "windows"})
    """The keys that a challenger starts with, besides those and the ones that name a field."""

    kind: str
    algorithm: str
    seed: int = Field(0, ge=0, lt=2**32, description="Start of every random choice.")
    weight_field: FieldName | None = Field(None, description="Holds each event's weight.")
    id_field: FieldName = Field("event_id", description="Holds each event's id.")
    ignore: list[FieldName] = Field([], max_length=20_000, description="Fields to leave out.")
    features: dict[FieldName, FeatureType] = Field(
        {}, max_length=20_000, description="Types of fields, where their values would mislead."
    )
    dedupe_s: float | None = Field(
        None, gt=0, le=1e8, description="Drops events whose id was seen within so many seconds."
    )
    max_dedupe_ids: int = Field(
        1_000_000, ge=1, le=100_000_000, description="Ids kept for dedupe_s; the oldest go first."
    )

    @classmethod
    def as_stored(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A stored spec has every key of its release. This adds what later ones were to it."""
        return given

    def roles(self, purpose: Purpose) -> list[Role]:
        """Kinds add their own. What only learning reads is left out of predictions."""
        roles = [Role("event_id", (self.id_field,), "id")]
        if self.weight_field and purpose == "learn":
            roles.append(Role("weight", (self.weight_field,), "number", minimum=0))
        return roles

    def event_schema(self, purpose: Purpose) -> Schema:
        roles = self.roles(purpose)
        unread = {f for role in self.roles("learn") if role not in roles for f in role.fields}
        unread -= {name for role in roles if not role.is_shared for name in role.fields}
        return Schema(
            tuple(roles),
            ignore=frozenset(self.ignore),
            unread=frozenset(unread),
            declared=tuple(sorted(self.features.items())),
        )

    def timed_windows(self) -> list[tuple[Window, bool]]:
        """Each with whether events bring its time."""
        return []

    def unlearned(self) -> frozenset[str]:
        """Features that are decoded for a role's sake, and that the learner is not given."""
        return frozenset()

    def chain(self) -> Sequence["Spec"]:
        """A pipeline's steps, or else this alone."""
        return (self,)

    def last_step(self) -> "Spec":
        """The spec whose answers users get."""
        return self.chain()[-1]

    def with_changes(self, changes: dict[str, Any]) -> dict[str, Any]:
        """Not yet validated."""
        return self.as_json() | changes

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class WindowedSpec(Spec):
    windows: list[Window] = Field(
        [], max_length=MAX_WINDOWS, description="Counts, sums and means of a key's earlier events."
    )
    time_field: FieldName | None = Field(
        None, description="Holds the time of each event; without one, windows go by arrival."
    )

    def roles(self, purpose: Purpose) -> list[Role]:
        wanted = dict.fromkeys(role for window in self.windows for role in window.roles())
        return [*super().roles(purpose), *wanted, *self.time_roles()]

    def time_roles(self) -> list[Role]:
        return [Role("time", (self.time_field,), "time", is_shared=True)] if self.time_field else []

    def timed_windows(self) -> list[tuple[Window, bool]]:
        return [(window, self.time_field is not None) for window in self.windows]

    def unlearned(self) -> frozenset[str]:
        """Slow waves of the time stand still for days, and so would learn a rare class's rate."""
        if not self.time_field:
            return frozenset()
        waves = (f"{cycle}_{side}" for cycle in ("week", "year") for side in ("cos", "sin"))
        return frozenset({self.time_field, *(derived_field(self.time_field, w) for w in waves)})
