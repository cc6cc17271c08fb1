"""The settings of clusterers."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from rillet.events.schema import Schema
from rillet.learners.spec import Purpose, Spec

MAX_CLUSTERS = 256


class AnyClustererSpec(Spec):
    """All clusterers read events alike, so that any can challenge another."""

    def event_schema(self, purpose: Purpose) -> Schema:
        return replace(super().event_schema(purpose), category_texts=purpose == "learn")


class ClustererSpec(AnyClustererSpec):
    k: int = Field(8, ge=1, le=MAX_CLUSTERS, description="Number of clusters.")
    scale: bool = Field(True, description="Gives every field the same variance.")
    log_skewed: bool = Field(
        True, description="With `scale`, measures a number that has a long tail on a log scale."
    )
    half_life: float | None = Field(
        None, ge=10, le=1e12, description="Events after which an event counts half as much."
    )

    @classmethod
    def as_stored(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"log_skewed": False} | given
