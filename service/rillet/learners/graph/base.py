"""What graph learners share: the adjacency, when it is solved, and the answers in between."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import I64
from rillet.learners.base import Cost, Extent, Json, Learner, Outputs
from rillet.learners.common.ids import NONE
from rillet.learners.common.local_moves import weight_inside
from rillet.learners.common.partition import lasting_numbers
from rillet.learners.common.scaling import sums_by
from rillet.learners.common.schedule import solves_are_slow
from rillet.learners.common.vectors import MAX_WEIGHT
from rillet.learners.graph.adjacency import Adjacency
from rillet.learners.graph.spec import GraphSpec
from rillet.state.arrays import grown
from rillet.state.stateful import PART, Count, Stored, require, within

NODE_COST = 4
"""A graph's size is in edges, and a node costs a solve as much as so many of them."""
SMALL_SIZE, SMALL_WORK = 10_000, 80_000
"""A small graph is under both, where work is size times k."""
SMALL_GROWTH, LARGE_GROWTH = 1 / 32, 1 / 8
"""A solve falls each time the stream has grown by this share, on small and large graphs."""
MIN_STRIDE = 256
FIXED_SOLVE_S, WORK_S = 0.002, 3e-7
"""Roughly what a solve takes: in any case, and for each unit of work."""
WEIGHT_SPAN = 1e4
"""A solve holds weights within this factor of their median, so that none is lost to rounding."""
LISTED_MEMBERS = 10
EDGE_BYTES = 200
"""With what a solve takes."""


class GraphLearner(Learner[GraphSpec]):
    kind = "graph"
    spec_type = GraphSpec
    sample_rows = 40
    examples: ClassVar[Sequence[Json]] = ({"k": 3},)

    stored = Stored(
        {
            "graph": PART,
            "{due,solved_at}": Count,
            "{degrees,volume_shares}": "*",
            "share_inside": float,
        }
    )

    def __init__(self, spec: GraphSpec) -> None:
        super().__init__(spec)
        self.graph = Adjacency(spec.max_nodes, spec.max_edges)
        self.due = 1
        self.solved_at = 0
        # As of the last solve:
        self.degrees = np.zeros(0)
        self.volume_shares = np.ones(1)
        self.share_inside = 1.0

    def loaded(self) -> None:
        is_numbered = within(self.graph.nodes.labels, NONE, self.spec.k)
        require(is_numbered and 0 < len(self.volume_shares) <= self.spec.k, "communities")
        require(self.graph.events < self.due, "counts of events")

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        """Three groups of twenty nodes."""
        random = np.random.default_rng(seed)
        groups = random.integers(3, size=(count, 1)) + (random.random((count, 2)) < 0.05)
        ends = groups % 3 * 20 + random.integers(20, size=(count, 2))
        return [
            {"source": f"n{source}", "target": f"n{target}", "weight": 1 + source % 2, "node": "n0"}
            for source, target in ends.tolist()
        ]

    @abstractmethod
    def _communities(self, graph: Any, nodes: I64, random: np.random.Generator) -> I64:
        """The numbered community of each of the nodes, whose CSR matrix is `graph`."""

    def cost(self, extent: Extent) -> Cost:
        """Solves come at strides that grow with the graph, so each edge pays for a few."""
        edges = extent.rows if "source" in extent.outline.ids else 0
        solving_s = edges * (1 + NODE_COST) / LARGE_GROWTH * WORK_S * self.spec.k / NODE_COST
        added = min(edges, self.spec.max_edges - self.graph.edge_ids.size) * EDGE_BYTES
        return Cost(super().cost(extent).seconds + solving_s, added)

    def answer_size(self, batch: Batch, detail: bool) -> int:
        return 2

    def is_slow(self, rows: int) -> bool:
        solve_s = FIXED_SOLVE_S + WORK_S * (self._size() + rows) * self.spec.k
        return solves_are_slow(self.graph.events + rows, self.due, self._growth(), solve_s)

    def retune(self, spec: GraphSpec) -> None:
        super().retune(spec)
        self.graph.set_limits(spec.max_nodes, spec.max_edges)

    def warm(self, batch: Batch) -> None:
        self.retune(self.spec)
        self.summary([])

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        sources, targets = batch.ids["source"], batch.ids["target"]
        weights = np.minimum(batch.weights(), MAX_WEIGHT)
        rows = np.flatnonzero(weights >= 1 / MAX_WEIGHT)
        if len(rows) < batch.size:
            sources, targets, weights = sources.take(rows), targets.take(rows), weights[rows]
        labels, chances = np.full((batch.size, 2), NONE), np.full(batch.size, np.nan)
        first = 0
        while first < len(rows):
            stop = min(first + min(self.due - self.graph.events, self._stride()), len(rows))
            edges = sources.slice(first, stop), targets.slice(first, stop), weights[first:stop]
            labels[rows[first:stop]] = self.graph.add(*edges, int(self.volume_shares.argmax()))
            chances[rows[first:stop]] = self.volume_shares @ self.volume_shares
            if self.graph.events == self.due:
                self._solve()
            first = stop
        inside = np.where(labels.min(axis=1) == NONE, np.nan, labels[:, 0] == labels[:, 1])
        return {"ends": labels, "inside": inside, "baseline_inside": chances}

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        nodes = self.graph.node_ids.find(batch.ids["node"].hashes())
        clusters = np.full(batch.size, NONE)
        clusters[nodes != NONE] = self.graph.nodes.labels[nodes[nodes != NONE]]
        return {"node": nodes, "cluster": clusters}

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        if "ends" in outputs:
            return [
                {"source_cluster": _known(source), "target_cluster": _known(target)}
                for source, target in outputs["ends"].tolist()
            ]
        return [{"cluster": _known(cluster)} for cluster in outputs["cluster"].tolist()]

    def _solve(self) -> None:
        events, table = self.graph.events, self.graph.nodes
        self.graph.drop_stale_edges()
        nodes, graph = self.graph.matrix()
        if len(nodes):
            unit = np.median(graph.data)
            graph.data = (graph.data / unit).clip(1 / WEIGHT_SPAN, WEIGHT_SPAN)
            labels = self._communities(
                graph, nodes, np.random.default_rng([self.spec.seed, events])
            )
            degrees, inside = graph.sum(axis=1), weight_inside(graph, labels)
            table.labels[nodes], table.leads[nodes] = labels, inside * unit
            table.is_solved[nodes] = True
            self.degrees = sums_by(nodes, degrees)
            self.volume_shares = np.bincount(labels, degrees) / degrees.sum()
            self.share_inside, self.solved_at = float(inside.sum() / degrees.sum()), events
        self.due = events + max(min(int(self._growth() * events), self._stride()), 1)

    def _growth(self) -> float:
        is_small = self._size() < min(SMALL_SIZE, SMALL_WORK / self.spec.k)
        # With fewer edges than nodes a graph is still in pieces, and has no communities to refine.
        is_knit = self.graph.edge_ids.size >= self.graph.node_ids.size
        return SMALL_GROWTH if is_small and is_knit else LARGE_GROWTH

    def _size(self) -> int:
        return self.graph.edge_ids.size + NODE_COST * self.graph.node_ids.size

    def _stride(self) -> int:
        """The most events between solves, and the most for which room is made at once."""
        return max(self.graph.edge_ids.size // 4, MIN_STRIDE)

    def _numbers(self, nodes: I64, labels: I64) -> I64:
        previous = self.graph.nodes.labels[nodes].astype(np.int64)
        return lasting_numbers(labels, previous, np.ones(len(nodes)), self.spec.k)

    def summary(self, fields: list[str]) -> Json:
        graph = self.graph
        nodes = graph.present_nodes()
        degrees = grown(self.degrees, len(graph.nodes.born))[nodes]
        degrees[graph.nodes.born[nodes] > self.solved_at] = 0
        nodes = nodes[np.argsort(-degrees, kind="stable")]
        labels = graph.nodes.labels[nodes]
        communities = []
        for label in np.unique(labels).tolist():
            members = nodes[labels == label]
            names = graph.names.get(members[:LISTED_MEMBERS]).strings()
            communities.append({"cluster": label, "size": len(members), "members": names})
        return {
            "nodes": graph.node_ids.size,
            "edges": graph.edge_ids.size,
            "evicted_nodes": graph.node_ids.evicted,
            "evicted_edges": graph.edge_ids.evicted,
            "solved_at": self.solved_at,
            "modularity": self.share_inside - float(self.volume_shares @ self.volume_shares),
            "communities": communities,
        }


def _known(cluster: int) -> int | None:
    return None if cluster == NONE else cluster
