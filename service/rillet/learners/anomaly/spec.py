"""The settings of anomaly models."""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from rillet.events.schema import Role, Schema
from rillet.learners.spec import FieldName, Purpose, Spec, Window, WindowedSpec

AlertRate = Annotated[
    float, Field(ge=1e-6, le=0.5, description="The share of a key's events that is flagged.")
]
KeyFields = Annotated[list[FieldName], Field(min_length=1, max_length=8)]


def _known_zone(name: str) -> str:
    try:
        # The machine's own zone would differ between workers.
        if name != "localtime":
            return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        pass
    raise ValueError("Input should be an IANA time zone, such as Europe/Paris")


class AnomalySpec(WindowedSpec):
    operating: ClassVar[frozenset[str]] = Spec.operating | {
        "alert_rate",
        "threshold",
        "max_keys",
        "min_consecutive",
        "cooldown_s",
        "direction",
    }
    inherited: ClassVar[frozenset[str]] = Spec.inherited | {"time_zone", "counter"}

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
    time_zone: Annotated[str, Field(max_length=64), AfterValidator(_known_zone)] | None = Field(
        None, description="The IANA zone that seasons follow; by default, local time as written."
    )
    direction: Literal["both", "up", "down"] = Field(
        "both", description="Which way a number must go to be an anomaly."
    )

    def roles(self, purpose: Purpose) -> list[Role]:
        roles = super().roles(purpose)
        if self.key_field:
            fields = [self.key_field] if isinstance(self.key_field, str) else self.key_field
            roles.append(Role("key", tuple(fields), "id", required=True))
        if self.target and purpose == "learn":
            roles.append(Role("target", (self.target,), "number"))
        return roles

    def time_roles(self) -> list[Role]:
        fields = (self.time_field,) if self.time_field else ()
        return [Role("time", fields, "time", keeps_offset=True)] if fields else []

    def sign(self) -> int:
        return {"both": 0, "up": 1, "down": -1}[self.direction]

    def decay(self, default_half_life: float = float("inf")) -> float:
        """What each event multiplies the weight of earlier ones by."""
        return float(0.5 ** (1 / (self.half_life or default_half_life)))


class SeriesSpec(AnomalySpec):
    alert_rate: AlertRate = 0.001
    windows: list[Window] = Field([], max_length=0, description="A series has only its value.")
    value_field: FieldName = Field("value", description="Holds the measurement.")
    time_field: FieldName | None = Field("timestamp", description="Holds the time of each event.")
    counter: bool = Field(
        False, description="The value only rises and resets; its rate is watched."
    )

    def roles(self, purpose: Purpose) -> list[Role]:
        value = Role("value", (self.value_field,), "number", has_gaps=True)
        return [*super().roles(purpose), value]

    def event_schema(self, purpose: Purpose) -> Schema:
        return replace(super().event_schema(purpose), features=False)
