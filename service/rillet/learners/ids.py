"""A bounded table from id hashes to row numbers that evicts the least recently used."""

from typing import NamedTuple

import numpy as np

from rillet.kernels import I32, I64, U64, Bools, as_int, inlined_kernel, inner_kernel, tight_kernel
from rillet.learners.prefetch import prefetch
from rillet.learners.state import Stateful, grown, roomy

NONE = -1
# Positions in Index.counters.
SIZE, USED, OLDEST, NEWEST, FREE, EVICTED, LIMIT = range(7)
_KEYS_AHEAD, _VICTIMS_AHEAD = 12, 4


class Index(NamedTuple):
    buckets: I32
    """Open addressing; holds row + 1."""
    hashes: U64
    older: I32
    newer: I32
    """Also chains the free rows."""
    counters: I64


@inlined_kernel
def _home(index: Index, key: np.uint64) -> int:
    return as_int(key & np.uint64(len(index.buckets) - 1))


@inlined_kernel
def _bucket(index: Index, key: np.uint64) -> int:
    at = _home(index, key)
    while index.buckets[at] and index.hashes[index.buckets[at] - 1] != key:
        at = (at + 1) & (len(index.buckets) - 1)
    return at


@tight_kernel
def find(index: Index, key: np.uint64) -> int:
    """The id's row, or NONE. Changes nothing."""
    return as_int(index.buckets[_bucket(index, key)]) - 1


@inlined_kernel
def fetch_bucket(index: Index, key: np.uint64) -> None:
    """Starts loading the first thing that `find` will read."""
    prefetch(index.buckets, _home(index, key))


@inlined_kernel
def _first_rows(index: Index, key: np.uint64) -> tuple[int, int]:
    """The rows in the key's own bucket and the next."""
    home = _home(index, key)
    following = (home + 1) & (len(index.buckets) - 1)
    return as_int(index.buckets[home]) - 1, as_int(index.buckets[following]) - 1


@inlined_kernel
def fetch_hash(index: Index, key: np.uint64) -> None:
    """Starts loading the second. Follows `fetch_bucket`."""
    first, second = _first_rows(index, key)
    prefetch(index.hashes, first)
    prefetch(index.hashes, second)


@inlined_kernel
def fetch_links(index: Index, row: int) -> None:
    """Starts loading what `claim` will read besides."""
    prefetch(index.older, row)
    prefetch(index.newer, row)


@inlined_kernel
def _unlink(index: Index, row: int) -> None:
    older, newer = index.older[row], index.newer[row]
    if older == NONE:
        index.counters[OLDEST] = newer
    else:
        index.newer[older] = newer
    if newer == NONE:
        index.counters[NEWEST] = older
    else:
        index.older[newer] = older


@inlined_kernel
def _append(index: Index, row: int) -> None:
    newest = index.counters[NEWEST]
    index.older[row], index.newer[row] = newest, NONE
    if newest == NONE:
        index.counters[OLDEST] = row
    else:
        index.newer[newest] = row
    index.counters[NEWEST] = row


@inlined_kernel
def touch(index: Index, row: int) -> None:
    """Makes a row that is in use the most recent."""
    _unlink(index, row)
    _append(index, row)


@tight_kernel
def release(index: Index, row: int) -> None:
    """Forgets the id in `row`; a later `claim` reuses the row."""
    mask = len(index.buckets) - 1
    hole = _bucket(index, index.hashes[row])
    at = (hole + 1) & mask
    while index.buckets[at]:
        home = _home(index, index.hashes[index.buckets[at] - 1])
        if (at - home) & mask >= (at - hole) & mask:
            index.buckets[hole] = index.buckets[at]
            hole = at
        at = (at + 1) & mask
    index.buckets[hole] = 0
    _unlink(index, row)
    index.hashes[row] = 0
    index.newer[row] = index.counters[FREE]
    index.counters[FREE] = row
    index.counters[SIZE] -= 1


@inlined_kernel
def _fetch_next_victims(index: Index) -> None:
    """A full table evicts for id after id, and each eviction waits on a bucket and then a hash."""
    row = index.counters[OLDEST]
    for place in range(_VICTIMS_AHEAD):
        if row == NONE:
            return
        if place == _VICTIMS_AHEAD // 2 - 1:
            fetch_hash(index, index.hashes[row])
        elif place == _VICTIMS_AHEAD - 1:
            fetch_bucket(index, index.hashes[row])
        row = index.newer[row]


@tight_kernel
def claim(index: Index, key: np.uint64) -> tuple[int, bool]:
    """The id's row, now the most recent, and whether the caller must reset that row."""
    counters = index.counters
    row = find(index, key)
    is_new = row == NONE
    if is_new:
        if counters[SIZE] >= counters[LIMIT]:
            release(index, counters[OLDEST])
            counters[EVICTED] += 1
            _fetch_next_victims(index)
        row = counters[FREE]
        if row == NONE:
            row = counters[USED]
            counters[USED] += 1
        else:
            counters[FREE] = index.newer[row]
        index.buckets[_bucket(index, key)] = row + 1
        index.hashes[row] = key
        counters[SIZE] += 1
    else:
        _unlink(index, row)
    _append(index, row)
    return row, is_new


@tight_kernel
def _find_all(index: Index, keys: U64, rows: I64) -> None:
    for at in range(len(keys)):
        rows[at] = find(index, keys[at])


@inner_kernel
def guess_rows(index: Index, keys: U64, rows: I32) -> None:
    """Gives most known ids their rows, and the rest any row or NONE.

    Unlike `find` it has no branch to mispredict, so many ids wait for memory at once.
    """
    if not len(index.hashes):
        rows[:] = NONE
        return
    for at in range(len(keys)):
        if at + 2 * _KEYS_AHEAD < len(keys):
            fetch_bucket(index, keys[at + 2 * _KEYS_AHEAD])
            prefetch(index.hashes, _first_rows(index, keys[at + _KEYS_AHEAD])[0])
        first, second = _first_rows(index, keys[at])
        rows[at] = second + (first - second) * (index.hashes[first] == keys[at])


@tight_kernel
def _claim_all(index: Index, keys: U64, rows: I64, is_new: Bools) -> None:
    for at in range(len(keys)):
        rows[at], is_new[at] = claim(index, keys[at])


@tight_kernel
def _release_all(index: Index, rows: I64) -> None:
    for at in range(len(rows)):
        release(index, rows[at])


@tight_kernel
def _oldest(index: Index, rows: I64) -> None:
    row = index.counters[OLDEST]
    for at in range(len(rows)):
        rows[at] = row
        row = index.newer[row]


@tight_kernel
def _rehash(index: Index, previous: I32) -> None:
    for at in range(len(previous)):
        if previous[at]:
            index.buckets[_bucket(index, index.hashes[previous[at] - 1])] = previous[at]


class IdTable(Stateful):
    """Row numbers depend on the order of calls alone, never on the capacity."""

    def __init__(self, limit: int) -> None:
        counters = np.array([0, 0, NONE, NONE, NONE, 0, limit], np.int64)
        links = np.zeros(0, np.int32)
        self.index = Index(np.zeros(2, np.int32), np.zeros(0, np.uint64), links, links, counters)

    @property
    def size(self) -> int:
        return int(self.index.counters[SIZE])

    @property
    def evicted(self) -> int:
        return int(self.index.counters[EVICTED])

    @property
    def capacity(self) -> int:
        """The length that tables indexed by row must have."""
        return len(self.index.hashes)

    def reserve(self, new_ids: int) -> None:
        """Call before a kernel that may `claim` so many unknown ids."""
        old = self.index
        limit = int(old.counters[LIMIT])
        if min(self.size + new_ids, limit) <= self.capacity:
            return
        capacity = min(roomy(self.size + new_ids), limit)
        bucket_count = 1 << (capacity * 3 // 2).bit_length()
        buckets = old.buckets
        if bucket_count > len(buckets):
            buckets = np.zeros(bucket_count, np.int32)
        hashes = grown(old.hashes, capacity)
        older, newer = grown(old.older, capacity), grown(old.newer, capacity)
        self.index = Index(buckets, hashes, older, newer, old.counters)
        if buckets is not old.buckets:
            _rehash(self.index, old.buckets)

    def find(self, keys: U64) -> I64:
        rows = np.empty(len(keys), np.int64)
        _find_all(self.index, keys, rows)
        return rows

    def claim(self, keys: U64) -> tuple[I64, Bools]:
        """Claims in order. Within one call an evicted row can pass to a later id."""
        self.reserve(int(np.count_nonzero(self.find(keys) == NONE)))
        rows, is_new = np.empty(len(keys), np.int64), np.empty(len(keys), np.bool_)
        _claim_all(self.index, keys, rows, is_new)
        return rows, is_new

    def release(self, rows: I64) -> None:
        """Takes distinct rows that are in use."""
        _release_all(self.index, rows)

    def oldest(self, count: int) -> I64:
        """Up to `count` rows in use, least recently used first."""
        rows = np.empty(max(min(count, self.size), 0), np.int64)
        _oldest(self.index, rows)
        return rows

    def set_limit(self, limit: int) -> I64:
        """Returns the rows that a lower limit evicted."""
        evicted = self.oldest(self.size - limit)
        self.release(evicted)
        self.index.counters[EVICTED] += len(evicted)
        self.index.counters[LIMIT] = limit
        return evicted
