"""Merges the learners that keep sums over slots: PCA exactly, and k-means by its micro-clusters."""

from typing import NamedTuple

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.events.texts import starts_of
from rillet.kernels import F64, I64
from rillet.learners.cluster.kmeans import KMeans
from rillet.learners.cluster.skew import offsets_of, with_knees
from rillet.learners.cluster.sums import Sums
from rillet.learners.common.vectors import BySlot, Vectorizer
from rillet.learners.decompose.pca import MAX_EXACT_WIDTH, Pca
from rillet.learners.merging.fork import Fork, Unmergeable, column_salts, gained, unmixed
from rillet.state.arrays import grown, roomy

TOO_WIDE = f"PCA of over {MAX_EXACT_WIDTH} columns keeps a sketch"


class _Move(NamedTuple):
    """From the tip's slots to the model's. Categories that have slots apart can come to share."""

    sources: I64
    targets: I64
    width: int
    lifts: F64
    """By source: what to add to a value for it to be measured from the model's origin."""

    def moved(self, table: F64) -> F64:
        """Along the last axis."""
        moved = np.zeros((*table.shape[:-1], self.width))
        np.add.at(moved.T, self.targets, table.T[self.sources])
        return moved

    def powers(self, held: F64, sums: F64, squares: F64) -> tuple[F64, F64, F64]:
        """`held` and `sums` have a row for each group of events, and `squares` covers all."""
        squares = squares + self.lifts * (2 * sums + self.lifts * held).sum(axis=0)
        return self.moved(held), self.moved(sums + self.lifts * held), self.moved(squares)


def _align(slots: Vectorizer, fork: Fork[Pca] | Fork[KMeans]) -> _Move:
    """Shows `slots` one event for each of the tip's slots, which holds that number or category."""
    tip = fork.tip.slots
    size, seen = tip.table.size, len(tip.by_column.counts)
    columns, is_number, origins = BySlot._make(array[:size] for array in tip.by_slot)
    tokens = unmixed(tip.table.index.hashes[:size]) ^ column_salts(columns)
    # A shared slot has its number, from 1, in place of a token; it needs one that falls into it.
    shared = tip.by_column.shared_slots[columns].astype(np.uint64)
    tokens = np.where(tokens <= shared, tokens + 2 * shared - np.uint64(1), tokens)
    moved = fork.columns[columns].astype(np.int32)
    numbers = Sparse(starts_of(is_number), moved[is_number], origins[is_number])
    categories = Sparse(starts_of(~is_number), moved[~is_number], tokens[~is_number])
    events = Batch(size, fork.fields, numbers, categories)

    slots.learn(events.slice(0, 0))
    # With the tip's largest values known, none of its origins is taken for a wild one.
    np.maximum.at(slots.by_column.largest, fork.columns[:seen], tip.by_column.largest)
    counts = gained(tip.by_column.counts, fork.base.slots.by_column.counts, seen)
    np.add.at(slots.by_column.counts, fork.columns[:seen], counts)
    rows = slots.learn(events)
    sources = np.flatnonzero(np.diff(rows.starts))
    targets = rows.slots[: len(sources)].astype(np.int64)
    lifts = np.zeros(size)
    lifts[sources] = origins[sources] - slots.by_slot.origins[targets]
    return _Move(sources, targets, slots.table.size, lifts)


def merge_pca(model: Pca, fork: Fork[Pca]) -> None:
    base, tip = fork.base, fork.tip
    move = _align(model.slots, fork)
    if move.width > MAX_EXACT_WIDTH:
        raise Unmergeable(TOO_WIDE)
    if tip.events == base.events:
        return
    size, lifts = tip.slots.table.size, move.lifts
    held, sums, squares = gained(tip.power_sums, base.power_sums, size).T
    model.power_sums = grown(model.power_sums, roomy(move.width))
    model.power_sums[: move.width] += np.vstack(move.powers(held[None], sums[None], squares)).T

    pairs = tip.covariance.by_pair(size), base.covariance.by_pair(size)
    products, values, weights = (after - before for after, before in zip(*pairs, strict=True))
    products += values * lifts + (values * lifts).T + weights * np.outer(lifts, lifts)
    values += weights * lifts[:, None]
    tables = (move.moved(move.moved(table).T).T for table in (products, values, weights))
    model.covariance.add_pairs(*tables)
    model.events += tip.events - base.events
    model.weight += tip.weight - base.weight
    model.solve(fork.fields)


def merge_kmeans(model: KMeans, fork: Fork[KMeans]) -> None:
    tip = fork.tip
    move, size = _align(model.slots, fork), tip.slots.table.size
    model.make_room()
    targets = dict(zip(move.sources.tolist(), move.targets.tolist(), strict=True))
    model.names.counts[move.targets] = np.maximum(
        model.names.counts[move.targets], tip.names.counts[move.sources]
    )
    named = {targets[slot]: text for slot, text in tip.names.pairs if slot in targets}
    model.names.keep(named, model.slots)
    weights, held, sums, plain, labels, squares = tip.micro
    used = np.flatnonzero(weights[: tip.size])
    if not len(used):
        return
    tables = (table[used, :size] for table in (held, sums, plain))
    other = Sums._make([weights[used], *tables, labels[used], squares[:size]])
    _, plain, _ = move.powers(other.held, other.plain, other.squares)
    if len(model.skew.knees):
        np.add.at(model.skew.magnitudes, move.targets, tip.skew.magnitudes[move.sources])
        other, move = _on_same_scales(model, tip, other, move)
    held, sums, squares = move.powers(other.held, other.sums, other.squares)
    other = Sums(other.weights, held, sums, plain, other.labels, squares)
    model.add_micro_clusters(other, tip.events - fork.base.events, fork.fields)


def _on_same_scales(model: KMeans, tip: KMeans, sums: Sums, move: _Move) -> tuple[Sums, _Move]:
    """Chooses log scales for the events of both, and puts the tip's sums on them."""
    size = len(sums.squares)
    is_dense = np.zeros(move.width, np.bool_)
    is_dense[move.targets] = grown(~tip.scaling.absent_is_zero, size)[move.sources]
    is_dense[: len(model.scaling.factors)] = ~model.scaling.absent_is_zero
    model.refit_skew(is_dense)
    knees, lifts, origins = np.zeros(size), np.zeros(size), tip.slots.by_slot.origins[:size]
    knees[move.sources] = model.skew.knees[move.targets]
    lifts[move.sources] = offsets_of(
        origins[move.sources], knees[move.sources], model.slots.by_slot.origins[move.targets]
    )
    return with_knees(sums, origins, tip.skew.knees[:size], knees), move._replace(lifts=lifts)
