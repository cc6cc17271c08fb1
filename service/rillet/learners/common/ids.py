"""A bounded table from id hashes to row numbers that evicts the least recently used.

It is linear probing with deletion by backward shifts (Knuth, The Art of Computer Programming,
volume 3, section 6.4), beside a doubly linked list of the rows in order of use.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import I32, I64, U64, Bools, as_int, inner_kernel, kernel
from rillet.learners.common.prefetch import prefetch
from rillet.state.arrays import grown, roomy
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import At, Records, Stateful, Stored, require, within

NONE = -1
USAGE = uniform_record(np.int64, "count used oldest newest free evicted limit")
"""`count` ids hold some of the first `used` rows, and `free` starts the chain of the others."""
_KEYS_AHEAD, _VICTIMS_AHEAD = 12, 4


class Index(NamedTuple):
    buckets: I32
    """Open addressing; holds row + 1."""
    hashes: U64
    older: I32
    newer: I32
    """Also chains the free rows."""
    usage: RecordArray


@inner_kernel(inline="llvm")
def _home(index: Index, key: np.uint64) -> int:
    return as_int(key & np.uint64(len(index.buckets) - 1))


@inner_kernel(inline="llvm")
def _bucket(index: Index, key: np.uint64) -> int:
    at = _home(index, key)
    while index.buckets[at] and index.hashes[index.buckets[at] - 1] != key:
        at = (at + 1) & (len(index.buckets) - 1)
    return at


@kernel
def find(index: Index, key: np.uint64) -> int:
    """The id's row, or NONE. Changes nothing."""
    return as_int(index.buckets[_bucket(index, key)]) - 1


@inner_kernel(inline="llvm")
def fetch_bucket(index: Index, key: np.uint64) -> None:
    """Starts loading the first thing that `find` will read."""
    prefetch(index.buckets, _home(index, key))


@inner_kernel(inline="llvm")
def _first_rows(index: Index, key: np.uint64) -> tuple[int, int]:
    """The rows in the key's own bucket and the next."""
    home = _home(index, key)
    following = (home + 1) & (len(index.buckets) - 1)
    return as_int(index.buckets[home]) - 1, as_int(index.buckets[following]) - 1


@inner_kernel(inline="llvm")
def fetch_hash(index: Index, key: np.uint64) -> None:
    """Starts loading the second. Follows `fetch_bucket`."""
    first, second = _first_rows(index, key)
    prefetch(index.hashes, first)
    prefetch(index.hashes, second)


@inner_kernel(inline="llvm")
def fetch_links(index: Index, row: int) -> None:
    """Starts loading what `claim` will read besides."""
    prefetch(index.older, row)
    prefetch(index.newer, row)


@inner_kernel(inline="llvm")
def _unlink(index: Index, row: int) -> None:
    older, newer = index.older[row], index.newer[row]
    if older == NONE:
        index.usage[0].oldest = newer
    else:
        index.newer[older] = newer
    if newer == NONE:
        index.usage[0].newest = older
    else:
        index.older[newer] = older


@inner_kernel(inline="llvm")
def _append(index: Index, row: int) -> None:
    newest = index.usage[0].newest
    index.older[row], index.newer[row] = newest, NONE
    if newest == NONE:
        index.usage[0].oldest = row
    else:
        index.newer[newest] = row
    index.usage[0].newest = row


@inner_kernel(inline="llvm")
def touch(index: Index, row: int) -> None:
    """Makes a row that is in use the most recent."""
    _unlink(index, row)
    _append(index, row)


@kernel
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
    index.newer[row] = index.usage[0].free
    index.usage[0].free = row
    index.usage[0].count -= 1


@inner_kernel(inline="llvm")
def _fetch_next_victims(index: Index) -> None:
    """A full table evicts for id after id, and each eviction waits on a bucket and then a hash."""
    row = index.usage[0].oldest
    for place in range(_VICTIMS_AHEAD):
        if row == NONE:
            return
        if place == _VICTIMS_AHEAD // 2 - 1:
            fetch_hash(index, index.hashes[row])
        elif place == _VICTIMS_AHEAD - 1:
            fetch_bucket(index, index.hashes[row])
        row = index.newer[row]


@kernel
def claim(index: Index, key: np.uint64) -> tuple[int, bool]:
    """The id's row, now the most recent, and whether the caller must reset that row."""
    usage = index.usage[0]
    row = find(index, key)
    is_new = row == NONE
    if is_new:
        if usage.count >= usage.limit:
            release(index, usage.oldest)
            usage.evicted += 1
            _fetch_next_victims(index)
        row = usage.free
        if row == NONE:
            row = usage.used
            usage.used += 1
        else:
            usage.free = index.newer[row]
        index.buckets[_bucket(index, key)] = row + 1
        index.hashes[row] = key
        usage.count += 1
    else:
        _unlink(index, row)
    _append(index, row)
    return row, is_new


@kernel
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


@kernel
def _claim_all(index: Index, keys: U64, rows: I64, is_new: Bools) -> None:
    for at in range(len(keys)):
        rows[at], is_new[at] = claim(index, keys[at])


@kernel
def _release_all(index: Index, rows: I64) -> None:
    for at in range(len(rows)):
        release(index, rows[at])


@kernel
def _oldest(index: Index, rows: I64) -> None:
    row = index.usage[0].oldest
    for at in range(len(rows)):
        rows[at] = row
        row = index.newer[row]


@kernel
def _rehash(index: Index, previous: I32) -> None:
    for at in range(len(previous)):
        if previous[at]:
            index.buckets[_bucket(index, index.hashes[previous[at] - 1])] = previous[at]


class IdTable(Stateful):
    """Row numbers depend on the order of calls alone, never on the capacity."""

    stored = Stored(
        {
            "index.buckets": "*",
            "index.{hashes,older,newer}": "rows",
            "index.counters": At(
                "index.usage", Records("", "count used oldest newest free evicted limit")
            ),
        }
    )

    def __init__(self, limit: int) -> None:
        usage = np.array([(0, 0, NONE, NONE, NONE, 0, limit)], USAGE)
        links = np.zeros(0, np.int32)
        self.index = Index(np.zeros(2, np.int32), np.zeros(0, np.uint64), links, links, usage)

    def loaded(self) -> None:
        buckets, usage, used = self.index.buckets, self.index.usage[0], self.used
        is_sized = len(buckets) > self.capacity and len(buckets).bit_count() == 1
        is_counted = np.count_nonzero(buckets) == self.size <= min(used, self.limit)
        require(
            is_sized and is_counted and used <= self.capacity and self.limit > 0, "tables of ids"
        )
        ends = np.array([usage["oldest"], usage["newest"], usage["free"]])
        links = ends, self.index.older[:used], self.index.newer[:used], buckets - 1
        require(all(within(rows, NONE, used) for rows in links), "links between ids")

    @property
    def size(self) -> int:
        return int(self.index.usage["count"][0])

    @property
    def used(self) -> int:
        """Rows from here on have never held an id."""
        return int(self.index.usage["used"][0])

    @property
    def limit(self) -> int:
        return int(self.index.usage["limit"][0])

    @property
    def evicted(self) -> int:
        return int(self.index.usage["evicted"][0])

    @property
    def capacity(self) -> int:
        """The length that tables indexed by row must have."""
        return len(self.index.hashes)

    def reserve(self, new_ids: int) -> None:
        """Call before a kernel that may `claim` so many unknown ids."""
        old = self.index
        limit = self.limit
        if min(self.size + new_ids, limit) <= self.capacity:
            return
        capacity = min(roomy(self.size + new_ids), limit)
        bucket_count = 1 << (capacity * 3 // 2).bit_length()
        buckets = old.buckets
        if bucket_count > len(buckets):
            buckets = np.zeros(bucket_count, np.int32)
        hashes = grown(old.hashes, capacity)
        older, newer = grown(old.older, capacity), grown(old.newer, capacity)
        self.index = Index(buckets, hashes, older, newer, old.usage)
        if buckets is not old.buckets:
            _rehash(self.index, old.buckets)

    def find(self, keys: U64) -> I64:
        rows = np.empty(len(keys), np.int64)
        _find_all(self.index, keys, rows)
        return rows

    def count_unknown(self, keys: U64) -> int:
        unknown = keys[self.find(keys) == NONE]
        return len(np.unique(unknown) if len(unknown) > 1 else unknown)

    def claim(self, keys: U64) -> tuple[I64, Bools]:
        """Claims in order. Within one call an evicted row can pass to a later id."""
        self.reserve(self.count_unknown(keys))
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
        self.index.usage["evicted"] += len(evicted)
        self.index.usage["limit"] = limit
        return evicted
