"""Soft communities: the normalised adjacency as H times its transpose, with H not negative.

See Kuang, Ding and Park (2012). The updates are the damped multiplicative ones of Ding, He and
Simon (2005), started from the spectral communities.
"""

from typing import Any

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import I64
from rillet.learners.base import Json, Outputs
from rillet.learners.common.ids import NONE
from rillet.learners.graph.cuts import NormalizedCut
from rillet.learners.graph.embedding import normalised
from rillet.learners.graph.spec import GraphSpec
from rillet.state.stateful import Stored

UPDATES = 30
START_SHARE = 0.2
"""What a node starts with, over all the communities that it is not in."""
FLOOR = 1e-12
"""A multiplicative update could never raise a 0."""


class SymmetricNmf(NormalizedCut):
    algorithm = "symnmf"
    examples = ({"k": 3, "max_nodes": 50},)

    stored = Stored({"memberships": "*"})

    def __init__(self, spec: GraphSpec) -> None:
        super().__init__(spec)
        self.memberships = np.zeros((0, spec.k), np.float32)

    def _communities(self, graph: Any, nodes: I64, random: np.random.Generator) -> I64:
        k, degrees = self.spec.k, graph.sum(axis=1)
        labels = self._cut(graph, nodes, random)
        affinity = normalised(graph, degrees)

        factor = np.full((len(nodes), k), START_SHARE / k)
        factor[np.arange(len(nodes)), labels] = 1
        factor *= np.sqrt(degrees / np.bincount(labels, degrees)[labels])[:, None]
        for _ in range(UPDATES):
            factor *= (1 + (affinity @ factor) / (factor @ (factor.T @ factor))) / 2
            np.maximum(factor, FLOOR, out=factor)

        shares = factor / factor.sum(axis=1, keepdims=True)
        strongest: I64 = shares.argmax(axis=1)
        numbers = self._numbers(nodes, strongest)
        self.graph.nodes.is_solved.fill(False)
        self.memberships = np.zeros((nodes[-1] + 1, k), np.float32)
        self.memberships[np.ix_(nodes, numbers)] = shares
        return numbers[strongest]

    def answer_size(self, batch: Batch, detail: bool) -> int:
        return self.spec.k if "node" in batch.ids else super().answer_size(batch, detail)

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        """A node that came or moved since the last solve belongs wholly to its community."""
        outputs = super().predict(batch, detail)
        nodes = outputs["node"]
        memberships = (outputs["cluster"][:, None] == np.arange(self.spec.k)).astype(np.float64)
        is_solved = nodes != NONE
        is_solved[is_solved] = self.graph.nodes.is_solved[nodes[is_solved]]
        memberships[is_solved] = self.memberships[nodes[is_solved]]
        return outputs | {"memberships": memberships}

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        answers = super().render(outputs, fields)
        if "memberships" in outputs:
            for answer, shares in zip(answers, outputs["memberships"].tolist(), strict=True):
                answer["memberships"] = None if answer["cluster"] is None else shares
        return answers
