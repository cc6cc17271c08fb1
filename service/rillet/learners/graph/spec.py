"""The settings of graph models."""

from dataclasses import replace
from typing import Self

from pydantic import Field, model_validator

from rillet.events.schema import Role, Schema
from rillet.learners.cluster.spec import MAX_CLUSTERS
from rillet.learners.spec import FieldName, Purpose, Spec

MAX_NODE_CELLS = 1 << 26
"""`max_nodes` times `k`: a solve holds a few tables of this many numbers."""


class GraphSpec(Spec):
    operating = Spec.operating | {"max_nodes", "max_edges"}

    k: int = Field(8, ge=1, le=MAX_CLUSTERS, description="Number of communities.")
    source_field: FieldName = Field("source", description="Holds one end of each edge.")
    target_field: FieldName = Field("target", description="Holds the other end.")
    node_field: FieldName = Field("node", description="Holds the node that is asked about.")
    weight_field: FieldName | None = Field("weight", description="Holds each edge's weight.")
    max_nodes: int = Field(
        250_000, ge=2, le=10_000_000, description="Nodes kept; the longest idle go first."
    )
    max_edges: int = Field(
        2_000_000, ge=1, le=50_000_000, description="Edges kept; the longest idle go first."
    )

    @model_validator(mode="after")
    def _fits_in_memory(self) -> Self:
        if self.k * self.max_nodes > MAX_NODE_CELLS:
            raise ValueError(f"with k = {self.k}, max_nodes is at most {MAX_NODE_CELLS // self.k}")
        return self

    def roles(self, purpose: Purpose) -> list[Role]:
        ends = {"source": self.source_field, "target": self.target_field}
        fields = ends if purpose == "learn" else {"node": self.node_field}
        ids = [Role(name, (field,), "id", required=True) for name, field in fields.items()]
        return super().roles(purpose) + ids

    def event_schema(self, purpose: Purpose) -> Schema:
        return replace(super().event_schema(purpose), features=False)
