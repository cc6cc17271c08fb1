"""The settings of anomaly models."""

from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field

from rillet.events.schema import Role, Schema
from rillet.learners.spec import FieldName, Purpose, Spec

AlertRate = Annotated[
    float, Field(ge=1e-6, le=0.5, description="The share of a steady stream that is flagged.")
]
KeyFields = Annotated[list[FieldName], Field(min_length=1, max_length=8)]


class AnomalySpec(Spec):
    operating: ClassVar[frozenset[str]] = Spec.operating | {
        "alert_rate",
        "threshold",
        "max_keys",
        "min_consecutive",
        "cooldown_s",
    }

    alert_rate: AlertRate = 0.01
    threshold: float | None = Field(
        None, ge=0, le=1e9, description="Flags scores above this, whatever alert_rate says."
    )
    half_life: float | None = Field(
        None, ge=10, le=1e12, description="Events of a key after which an event counts half."
    )
    key_field: FieldName | KeyFields | None = Field(
        None, description="Keeps a baseline for each value of this field, or of these together."
    )
    max_keys: int = Field(
        20_000, ge=1, le=10_000_000, description="Baselines kept; the longest idle go first."
    )
    min_consecutive: int = Field(
        1, ge=1, le=100_000, description="Flagged events in a row before a key enters the feed."
    )
    cooldown_s: float = Field(
        0, ge=0, le=1e8, description="Least time between two entries of a key in the feed."
    )
    target: FieldName | None = Field(
        None, description="Holds a true or false verdict, where known, that tunes the threshold."
    )
    time_field: FieldName | None = Field(None, description="Holds the time of each event.")

    def roles(self, purpose: Purpose) -> list[Role]:
        roles = super().roles(purpose)
        if self.key_field:
            fields = [self.key_field] if isinstance(self.key_field, str) else self.key_field
            roles.append(Role("key", tuple(fields), "id", required=True))
        if self.time_field:
            roles.append(Role("time", (self.time_field,), "time"))
        if self.target and purpose == "learn":
            roles.append(Role("target", (self.target,), "number"))
        return roles

    def decay(self, default_half_life: float = float("inf")) -> float:
        """What each event multiplies the weight of earlier ones by."""
        return float(0.5 ** (1 / (self.half_life or default_half_life)))


class SeriesSpec(AnomalySpec):
    alert_rate: AlertRate = 0.001
    value_field: FieldName = Field("value", description="Holds the measurement.")
    time_field: FieldName | None = Field("timestamp", description="Holds the time of each event.")

    def roles(self, purpose: Purpose) -> list[Role]:
        value = Role("value", (self.value_field,), "number", required=True)
        return [*super().roles(purpose), value]

    def event_schema(self, purpose: Purpose) -> Schema:
        return replace(super().event_schema(purpose), features=False)
