"""What every clusterer shares."""

from typing import ClassVar

from rillet.learners.base import Json, Learner, Outputs, SpecType
from rillet.learners.common.samples import table_events

NOT_READY = -1


class Clusterer(Learner[SpecType]):
    """Outputs are `cluster`, which is NOT_READY until there is one, and `distance`."""

    kind: ClassVar[str] = "clusterer"

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        return table_events(count, seed)

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        answers = zip(outputs["cluster"].tolist(), outputs["distance"].tolist(), strict=True)
        return [
            {"cluster": None, "distance": None}
            if cluster == NOT_READY
            else {"cluster": cluster, "distance": distance}
            for cluster, distance in answers
        ]
