"""A bounded, undirected, weighted graph whose nodes each belong to a community."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from rillet.events.texts import Texts, mix
from rillet.kernels import F64, I32, I64, U64, Bools, kernel
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE, IdTable, Index, claim
from rillet.state.arrays import grown
from rillet.state.stateful import PART, Count, Stateful, Stored, require, within

GONE = np.iinfo(np.int64).max
"""When a dropped node was born, which makes all its edges stale."""


class Nodes(NamedTuple):
    born: I64
    """The event that brought the node. Edges older than that belonged to an evicted one."""
    labels: I32
    leads: F64
    """How much more weight in edges to other communities it takes to move the node."""
    is_solved: Bools
    """Whether the last solve gave the node its label."""


class Edges(NamedTuple):
    born: I64
    ends: I32
    weights: F64


class Arrivals(NamedTuple):
    """A row for each event, and a column for each end."""

    keys: U64
    weights: F64
    labels: I64
    """Filled in: each end's community before the event, or NONE for a new node."""


@kernel
def _enter(index: Index, nodes: Nodes, key: np.uint64, now: int) -> int:
    node, is_new = claim(index, key)
    if is_new:
        nodes.born[node], nodes.labels[node] = now, NONE
        nodes.leads[node], nodes.is_solved[node] = 0, False
    return node


@kernel
def _vote(nodes: Nodes, node: int, label: int, weight: float) -> None:
    """Between solves a node follows the majority of its edges (Boyer and Moore's count)."""
    if label == NONE:
        return
    nodes.leads[node] += weight if label == nodes.labels[node] else -weight
    if nodes.leads[node] < 0:
        nodes.labels[node], nodes.is_solved[node] = label, False
        nodes.leads[node] *= -1


@kernel
def _add(
    node_index: Index,
    nodes: Nodes,
    edge_index: Index,
    edges: Edges,
    arrivals: Arrivals,
    now: int,
    fallback: int,
) -> None:
    for row in range(len(arrivals.weights)):
        weight = arrivals.weights[row]
        one_key, other_key = arrivals.keys[row, 0], arrivals.keys[row, 1]
        now += 1
        one = _enter(node_index, nodes, one_key, now)
        other = _enter(node_index, nodes, other_key, now)
        one_label, other_label = np.int64(nodes.labels[one]), np.int64(nodes.labels[other])
        arrivals.labels[row, 0], arrivals.labels[row, 1] = one_label, other_label
        if one_label == NONE and other_label == NONE:
            nodes.labels[one] = nodes.labels[other] = fallback
        if one == other:
            continue
        _vote(nodes, one, other_label, weight)  # type: ignore[arg-type]
        _vote(nodes, other, one_label, weight)  # type: ignore[arg-type]
        edge, is_new = claim(edge_index, mix(min(one_key, other_key)) ^ max(one_key, other_key))
        if is_new or edges.born[edge] < max(nodes.born[one], nodes.born[other]):
            edges.born[edge], edges.weights[edge] = now, 0
            edges.ends[edge, 0], edges.ends[edge, 1] = one, other
        edges.weights[edge] += weight


class Adjacency(Stateful):
    """Edges between the same two nodes add up. At a cap, the longest idle node or edge goes."""

    stored = Stored(
        {
            "events": Count,
            "{node_ids,edge_ids,names}": PART,
            "nodes.{born,labels,leads,is_solved}": "nodes",
            "edges.{born,ends,weights}": "edges",
        }
    )

    def __init__(self, max_nodes: int, max_edges: int) -> None:
        self.events = 0
        self.node_ids, self.edge_ids = IdTable(max_nodes), IdTable(max_edges)
        self.names = Blobs()
        times, reals = np.zeros(0, np.int64), np.zeros(0)
        self.nodes = Nodes(times, np.zeros(0, np.int32), reals, np.zeros(0, np.bool_))
        self.edges = Edges(times, np.zeros((0, 2), np.int32), reals)

    def loaded(self) -> None:
        nodes, edges = len(self.nodes.born), len(self.edges.born)
        is_sized = (nodes, edges) == (self.node_ids.capacity, self.edge_ids.capacity)
        require(is_sized and within(self.edges.ends, 0, nodes), "nodes and edges")

    def add(self, sources: Texts, targets: Texts, weights: F64, fallback: int) -> I64:
        """Returns each end's community before its event. Two new nodes join `fallback`."""
        keys = np.empty((len(weights), 2), np.uint64)
        keys[:, 0], keys[:, 1] = sources.hashes(), targets.hashes()
        self._reserve(keys)
        arrivals = Arrivals(keys, weights, np.empty(keys.shape, np.int64))
        tables = self.node_ids.index, self.nodes, self.edge_ids.index, self.edges
        _add(*tables, arrivals, self.events, fallback)
        self.events += len(weights)
        if arrivals.labels.min() == NONE:
            for end, names in enumerate((sources, targets)):
                newcomers = np.flatnonzero(arrivals.labels[:, end] == NONE)
                nodes = self.node_ids.find(keys[newcomers, end])
                self.names.put(nodes[nodes != NONE], names.take(newcomers[nodes != NONE]))
        return arrivals.labels

    def _reserve(self, keys: U64) -> None:
        self.node_ids.reserve(keys.size)
        self.edge_ids.reserve(len(keys))
        if self.node_ids.capacity > len(self.nodes.born):
            self.nodes = Nodes._make(grown(array, self.node_ids.capacity) for array in self.nodes)
        if self.edge_ids.capacity > len(self.edges.born):
            self.edges = Edges._make(grown(array, self.edge_ids.capacity) for array in self.edges)

    def set_limits(self, max_nodes: int, max_edges: int) -> None:
        dropped = self.node_ids.set_limit(max_nodes)
        self.nodes.born[dropped] = GONE
        self.names.erase(dropped)
        self.edges.weights[self.edge_ids.set_limit(max_edges)] = 0

    def present_nodes(self) -> I64:
        return np.flatnonzero((self.nodes.born > 0) & (self.nodes.born != GONE))

    def drop_stale_edges(self) -> None:
        ends_born = self.nodes.born[self.edges.ends]
        is_stale = self.edges.born < np.maximum(*ends_born.T)
        stale = np.flatnonzero(is_stale & (self.edges.weights > 0))
        self.edge_ids.release(stale)
        self.edges.weights[stale] = 0

    def matrix(self) -> tuple[I64, Any]:
        """The nodes that have edges, and their symmetric CSR matrix. Drop stale edges first."""
        live = self.edges.weights > 0
        ends, weights = self.edges.ends[live], self.edges.weights[live]
        is_linked = np.zeros(len(self.nodes.born), np.bool_)
        is_linked[ends] = True
        nodes = np.flatnonzero(is_linked)
        places = (is_linked.cumsum(dtype=np.int32) - 1)[ends]
        half = scipy.sparse.csr_array((weights, tuple(places.T)), shape=(len(nodes), len(nodes)))
        return nodes, half + half.T
