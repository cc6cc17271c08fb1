"""Joins a context's features to those of each of its members, so that it is decoded once."""

from dataclasses import replace

import numpy as np

from rillet.events.batch import Batch, Sparse
from rillet.events.schema import source_field
from rillet.events.texts import Texts
from rillet.kernels import I32, I64, kernel


@kernel(holds_gil=True)
def _mark_own(table: Sparse, row: int, sources: I32, marks: I64) -> None:
    for at in range(table.starts[row], table.starts[row + 1]):
        marks[sources[table.columns[at]]] = row


@kernel(holds_gil=True)
def _join(
    table: Sparse, other: Sparse, contexts: I64, members: I64, sources: I32, marks: I64, out: Sparse
) -> None:
    """Merges in order of column. `other` holds the rows' other kind of feature."""
    to = 0
    for row in range(len(members)):
        member = members[row]
        _mark_own(table, member, sources, marks)
        _mark_own(other, member, sources, marks)
        own, own_end = table.starts[member], table.starts[member + 1]
        shared, shared_end = table.starts[contexts[row]], table.starts[contexts[row] + 1]
        while own < own_end or shared < shared_end:
            if shared == shared_end or (
                own < own_end and table.columns[own] < table.columns[shared]
            ):
                at, own = own, own + 1
            else:
                at, shared = shared, shared + 1
                if marks[sources[table.columns[at]]] == member:
                    continue
            out.columns[to], out.values[to] = table.columns[at], table.values[at]
            to += 1
        out.starts[row + 1] = to


def joined_values(batch: Batch, contexts: I64, members: I64) -> int:
    """At most how many numbers and tokens `joined` gives."""
    lengths = np.diff(batch.numbers.starts + batch.tokens.starts)
    return int(lengths[contexts].sum() + lengths[members].sum())


def _ids(texts: Texts, contexts: I64, members: I64) -> Texts:
    if not len(texts.data):
        return Texts.missing(len(members))
    return texts.take(np.where(texts.present()[members], members, contexts))


def joined(batch: Batch, contexts: I64, members: I64) -> Batch:
    """A row for each pair of the batch's rows. Where both have a field, the member's stands."""
    firsts: dict[str, int] = {}
    places = (firsts.setdefault(source_field(name), at) for at, name in enumerate(batch.fields))
    sources, marks = np.fromiter(places, np.int32), np.full(len(batch.fields), -1)
    numbers = batch.numbers._replace(values=batch.numbers.values.view(np.uint64))
    room, tables = joined_values(batch, contexts, members), []
    for table, other in (numbers, batch.tokens), (batch.tokens, numbers):
        starts = np.zeros(len(members) + 1, np.int64)
        out = Sparse(starts, np.empty(room, np.int32), np.empty(room, np.uint64))
        _join(table, other, contexts, members, sources, marks, out)
        tables.append(Sparse(starts, out.columns[: starts[-1]], out.values[: starts[-1]]))
    return replace(
        batch,
        size=len(members),
        numbers=tables[0]._replace(values=tables[0].values.view(np.float64)),
        tokens=tables[1],
        amounts={
            role: np.where(np.isnan(values[members]), values[contexts], values[members])
            for role, values in batch.amounts.items()
        },
        ids={role: _ids(texts, contexts, members) for role, texts in batch.ids.items()},
    )
