"""The settings of clusterers."""

from pydantic import Field

from rillet.learners.spec import Spec

MAX_CLUSTERS = 256


class ClustererSpec(Spec):
    k: int = Field(8, ge=1, le=MAX_CLUSTERS, description="Number of clusters.")
    scale: bool = Field(True, description="Gives every field the same variance.")
    half_life: float | None = Field(
        None, ge=10, le=1e12, description="Events after which an event counts half as much."
    )
