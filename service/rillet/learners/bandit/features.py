"""A context and an action as the inputs of two regressions.

One knows an action by its id, as LinUCB's disjoint model does (Li and others, 2010). The other
knows it by its features, crossed with the context's. Both also see random projections of the
numbers (Rahimi and Recht, 2007), so neither is bound to be linear.
"""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import F32, I32, I64, U64, Bools, as_int, inner_kernel, kernel
from rillet.learners.bandit.kalman import Terms
from rillet.learners.common.ids import NONE, find
from rillet.learners.common.running import scaled
from rillet.learners.supervised.encoding import (
    Examples,
    Vocabulary,
    category_key,
    category_row,
    cross_key,
    observe_numbers,
)
from rillet.learners.supervised.ridge import PROJECTIONS
from rillet.state.records import RecordArray, record, uniform_record

BY_ID, BY_FEATURES = range(2)
LEVEL, BIAS = range(2)
"""The first terms of each regression: the action's own, and one that all actions share."""
OWN_PLACES, UNITS, SHARED_PLACES, SHARED_UNITS = 32, 96, 160, 64
OWN_SIZE, SHARED_SIZE = OWN_PLACES + UNITS, SHARED_PLACES + SHARED_UNITS
"""Of the dense blocks: each action's own, and the one for actions' features."""
TERM = uniform_record(np.float64, "weight lost")
ENTRY = record(place=np.float64, seen_at=np.float64)
"""Of the vocabulary. A `place` is in the own blocks or, if negative, in the shared one."""
BIAS_KEY = np.uint64(0x5851F42D4C957F2D)
_NUMBER = np.uint64(1 << 63)
_MAX_CROSSES, _COMMON = 2048, 3
_LEVEL_PRIORS, _POOLED_LEVEL, _BIAS_PRIOR = (0.3, 1.0), 0.001, 0.3
_INPUT_PRIOR, _LONE_INPUT_PRIOR, _BIN_PRIOR = 0.3, 3.0, 0.05
_CONTEXT_PRIOR, _FEATURE_PRIOR, _CROSS_PRIOR = 0.1, 0.1, 0.3
"""Variances, in units of the noise's. The context's are shared out over its inputs."""
_OWN_CONSTANT, _OWN_UNIT_SCALE, _SHARED_UNIT_SCALE = 0.5, 3.0, 0.4


class Known(NamedTuple):
    scales: RecordArray
    vocabulary: Vocabulary
    entries: RecordArray
    terms: RecordArray
    """For each regression, by row of the vocabulary."""
    places: I64
    """How many are taken in the own blocks, and in the shared one."""
    pool: F32


class Work(NamedTuple):
    keys: U64
    values: F32
    columns: I32
    """A row's inputs, the context's first. A number's column is held as NONE less it."""
    by_id: Terms
    by_features: Terms
    counts: I64
    """Of each regression's terms."""
    dense: F32
    gains: F32
    """The own block's, and then the shared one's."""

    @staticmethod
    def room_for(entries: int) -> "Work":
        keys, values = np.empty(entries, np.uint64), np.empty(entries, np.float32)
        by_id, by_features = (Terms.room_for(terms_needed(entries)) for _ in range(2))
        dense, gains = np.zeros((2, OWN_SIZE + SHARED_SIZE), np.float32)
        columns, counts = np.empty(entries, np.int32), np.zeros(2, np.int64)
        return Work(keys, values, columns, by_id, by_features, counts, dense, gains)


@kernel(holds_gil=True)
def terms_needed(entries: int) -> int:
    return 2 + 3 * entries + min(entries * entries // 4, _MAX_CROSSES)


@inner_kernel(inline="llvm")
def _entry(known: Known, key: np.uint64, events: float) -> int:
    """`events` is how many have been learned, or NONE when nothing may be."""
    learning, counts = events != NONE, known.vocabulary.counts
    row = as_int(category_row(known.vocabulary, as_int(0), key, as_int(NONE), learning, learning))
    if learning and not counts[row]:
        known.entries[row].place, known.entries[row].seen_at = 0, events
        for terms in known.terms:
            terms[row].weight = terms[row].lost = 0
    if learning:
        counts[row] += 1
    return row


@inner_kernel(inline="llvm")
def _place(known: Known, row: int, is_shared: bool, events: float) -> int:
    """The first entries to be common get the places in the dense blocks. 0 is none."""
    if row == NONE:
        return as_int(0)
    entry, side = known.entries[row], as_int(is_shared)
    is_due = events != NONE and not entry.place and known.vocabulary.counts[row] >= _COMMON
    if is_due and known.places[side] < (SHARED_PLACES if is_shared else OWN_PLACES - 1):
        known.places[side] += 1
        entry.place = -known.places[side] if is_shared else known.places[side]
    return as_int(OWN_SIZE - 1 - entry.place if entry.place < 0 else entry.place)


@inner_kernel(inline="llvm")
def _add(work: Work, which: int, row: int, value: float, prior: float) -> None:
    terms, at = work.by_id if which == BY_ID else work.by_features, work.counts[which]
    terms.rows[at], terms.values[at], terms.priors[at] = row, value, prior
    work.counts[which] += 1


@inner_kernel(inline="llvm")
def _add_shared(
    known: Known, key: np.uint64, value: float, prior: float, events: float, work: Work
) -> None:
    entry = _entry(known, key, events)
    place = _place(known, entry, np.bool_(BY_FEATURES), events)  # type: ignore[arg-type]
    if place:
        work.dense[place] += value * math.sqrt(prior)
    else:
        _add(work, as_int(BY_FEATURES), entry, value, prior)


@inner_kernel
def _read_side(
    scales: RecordArray, rows: Examples, row: int, wanted: Bools, count: int, work: Work
) -> int:
    numbers, tokens = rows.numbers, rows.tokens
    for at in range(numbers.starts[row], numbers.starts[row + 1]):
        column = as_int(numbers.columns[at])
        if wanted[column] and column < len(scales) and scales[column].rows:
            work.keys[count], work.columns[count] = category_key(column, _NUMBER), NONE - column
            work.values[count] = scaled(scales, column, numbers.values[at])
            count += 1
    for at in range(tokens.starts[row], tokens.starts[row + 1]):
        if wanted[tokens.columns[at]]:
            work.keys[count], work.columns[count] = rows.lookups.keys[at], tokens.columns[at]
            work.values[count] = 1
            count += 1
    return count


@inner_kernel(reorders_sums=True)
def _project(pool: F32, work: Work, count: int, scale: float, units: F32) -> None:
    """Leaves the units at 0 for a row with no number."""
    has_number = False
    for at in range(count):
        if work.columns[at] < 0:
            row, value = pool[(NONE - work.columns[at]) % PROJECTIONS], work.values[at]
            has_number = True
            for unit in range(len(units)):
                units[unit] += value * row[unit]
    for unit in range(len(units) if has_number else 0):
        units[unit] = np.float32(scale) * max(units[unit] + pool[PROJECTIONS, unit], np.float32(0))


@inner_kernel
def read(
    known: Known,
    rows: Examples,
    row: int,
    action: np.uint64,
    sides: Bools,
    pooling: float,
    events: float,
    work: Work,
) -> bool:
    """Fills the terms and the dense inputs, and returns whether the action has features.

    `sides` says of each column whether it is the context's, and whether it is the action's.
    """
    contexts = _read_side(known.scales, rows, row, sides[0], as_int(0), work)
    count = _read_side(known.scales, rows, row, sides[1], contexts, work)
    keys, values, dense = work.keys, work.values, work.dense
    # A field that is new must not change the answer, since a prediction would lack it.
    familiar = 0
    for at in range(contexts):
        familiar += work.columns[at] < 0 or find(known.vocabulary.ids, keys[at]) != NONE
    has_features, share = count > contexts, 1 / math.sqrt(max(familiar, 1))
    by_id, by_features = as_int(BY_ID), as_int(BY_FEATURES)
    work.counts[:], dense[:] = 0, 0
    level, bias = _entry(known, action, events), _entry(known, BIAS_KEY, events)
    for which in by_id, by_features:
        is_pooled = which == by_features and has_features
        _add(work, which, level, 1.0, _LEVEL_PRIORS[which] * _POOLED_LEVEL ** (is_pooled * pooling))
        _add(work, which, bias, 1.0, _BIAS_PRIOR)
    # Features can mislead, and then an id must be free to follow one of a few inputs alone.
    input_prior = _INPUT_PRIOR * share + has_features * _LONE_INPUT_PRIOR * share**6
    dense[0] = _OWN_CONSTANT
    for at in range(contexts):
        value, entry = np.float64(values[at]), _entry(known, keys[at], events)
        crossed, place = cross_key(keys[at], action), _place(known, entry, at < 0, events)
        if place:
            dense[place] += value * math.sqrt(input_prior)
        else:
            _add(work, by_id, _entry(known, crossed, events), value, input_prior)
        if work.columns[at] < 0:
            in_bin = cross_key(crossed, np.uint64(8 * (1 + value / (1.5 + abs(value)))))
            _add(work, by_id, _entry(known, in_bin, events), 1.0, _BIN_PRIOR * share)
        if has_features:
            _add(work, by_features, entry, value, _CONTEXT_PRIOR * share * share)
    crosses, own_share = 0, 1 / max(count - contexts, 1)
    for at in range(contexts, count):
        # The feature by itself comes last.
        for other in range(max(contexts - _MAX_CROSSES + crosses, 0), contexts + 1):
            is_cross = other < contexts
            key = cross_key(keys[at], keys[other]) if is_cross else keys[at]
            value = np.float64(values[at] * (values[other] if is_cross else np.float32(1)))
            prior = own_share * (_CROSS_PRIOR * share * share if is_cross else _FEATURE_PRIOR)
            _add_shared(known, key, value, prior, events, work)
            crosses += is_cross
    _project(known.pool, work, contexts, _OWN_UNIT_SCALE, dense[OWN_PLACES:OWN_SIZE])
    if has_features:
        _project(known.pool, work, count, _SHARED_UNIT_SCALE, dense[OWN_SIZE + SHARED_PLACES :])
    return has_features


@kernel
def observe_rows(scales: RecordArray, numbers: Sparse) -> None:
    for row in range(len(numbers.starts) - 1):
        observe_numbers(scales, numbers, row, row < 0)
