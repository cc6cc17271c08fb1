"""Rows of features, each a chain of small blocks, so that freeing one never moves another."""

import numpy as np

from rillet.events.batch import Sparse
from rillet.kernels import I32, I64, Bools, inner_kernel, kernel
from rillet.state.records import RecordArray, Table, record, uniform_record
from rillet.state.stateful import PART, Records, Stateful, Stored, require, within

VALUES_IN_BLOCK = 6
BLOCK = record(
    bits=(np.uint64, VALUES_IN_BLOCK), columns=(np.uint16, VALUES_IN_BLOCK), following=np.int32
)
"""`columns` count from 1, with 0 for no value. Block 0 is never used, and ends a chain."""
_TOKEN = 1 << 15
_USAGE_FIELDS = "count highest free"
_SHRINKS_FROM_BLOCKS = 4096


@inner_kernel(inline="llvm")
def _take_block(blocks: RecordArray, usage: RecordArray) -> int:
    block: int = usage.free
    if block:
        usage.free, blocks[block].following = blocks[block].following, 0
    else:
        usage.highest = block = usage.highest + 1
    usage.count += 1
    return block


@kernel(holds_gil=True)
def _put(
    blocks: RecordArray, usage: RecordArray, numbers: Sparse, tokens: Sparse, firsts: I32
) -> None:
    """Numbers come as their bits."""
    for row in range(len(firsts)):
        firsts[row] = block = 0
        filled = VALUES_IN_BLOCK
        for flag, table in (0, numbers), (_TOKEN, tokens):
            for at in range(table.starts[row], table.starts[row + 1]):
                if filled == VALUES_IN_BLOCK:
                    previous, block, filled = block, _take_block(blocks, usage[0]), 0
                    if previous:
                        blocks[previous].following = block
                    else:
                        firsts[row] = block
                blocks[block].columns[filled] = table.columns[at] + 1 + flag
                blocks[block].bits[filled] = table.values[at]
                filled += 1


@kernel(holds_gil=True)
def _length(blocks: RecordArray, firsts: I32) -> int:
    count = 0
    for block in firsts:
        while block:
            count, block = count + 1, blocks[block].following
    return count


@kernel(holds_gil=True)
def _get(blocks: RecordArray, firsts: I32, numbers: Sparse, tokens: Sparse) -> None:
    number = token = 0
    for row in range(len(firsts)):
        block = firsts[row]
        while block:
            for at in range(VALUES_IN_BLOCK):
                column, bits = blocks[block].columns[at], blocks[block].bits[at]
                if column > _TOKEN:
                    tokens.columns[token], tokens.values[token] = column - _TOKEN - 1, bits
                    token += 1
                elif column:
                    numbers.columns[number], numbers.values[number] = column - 1, bits
                    number += 1
            block = blocks[block].following
        numbers.starts[row + 1], tokens.starts[row + 1] = number, token


@kernel(holds_gil=True)
def _release(blocks: RecordArray, usage: RecordArray, firsts: I32) -> None:
    for block in firsts:
        while block:
            own, following = blocks[block], blocks[block].following
            for at in range(VALUES_IN_BLOCK):
                own.columns[at] = own.bits[at] = 0
            own.following, usage[0].free = usage[0].free, block
            usage[0].count -= 1
            block = following


@kernel
def _find_holders(blocks: RecordArray, firsts: I32, marked: Bools, found: Bools) -> None:
    for row in range(len(firsts)):
        block = firsts[row]
        while block:
            found[row] |= marked[block]
            block = blocks[block].following


def blocks_needed(numbers: Sparse, tokens: Sparse) -> I64:
    """By row."""
    ends = numbers.starts + tokens.starts
    needed: I64 = (ends[1:] - ends[:-1] + VALUES_IN_BLOCK - 1) // VALUES_IN_BLOCK
    return needed


def _as_bits(numbers: Sparse) -> Sparse:
    return Sparse(numbers.starts, numbers.columns, numbers.values.view(np.uint64))


class Blocks(Stateful):
    """A row is known by its first block. What is freed is zeroed, so no later checkpoint has it."""

    stored = Stored({"table": PART, "usage": Records("", _USAGE_FIELDS)})

    def __init__(self) -> None:
        self.table = Table(BLOCK)
        self.usage = np.zeros(1, uniform_record(np.int64, _USAGE_FIELDS))

    def check(self, firsts: I32, columns: int) -> None:
        count, highest, free = self.usage[0].tolist()
        blocks = self.table.rows()
        links = np.concatenate([blocks["following"], firsts, [free]])
        is_sized = 0 <= count <= highest < max(len(blocks), 1)
        # No block can be reached twice, so no chain is a loop.
        is_linked = within(links, 0, highest + 1) and within(np.bincount(links)[1:], 0, 2)
        is_named = within(blocks["columns"] & (_TOKEN - 1), 0, columns + 1)
        require(is_sized and is_linked and is_named, "remembered events")
        require(_length(blocks, firsts) == count, "remembered events")
        require(_length(blocks, np.array([free], np.int32)) == highest - count, "remembered events")

    @property
    def count(self) -> int:
        return int(self.usage["count"][0])

    def put(self, numbers: Sparse, tokens: Sparse) -> I32:
        rows = len(numbers.starts) - 1
        most = self.count + rows + (len(numbers.values) + len(tokens.values)) // VALUES_IN_BLOCK
        if most >= len(self.table):
            needed = self.count + int(blocks_needed(numbers, tokens).sum()) + 1
            step = 1 << max(needed.bit_length() - 5, 0)
            self.table.grow(-(-needed // step) * step)
        firsts = np.empty(rows, np.int32)
        _put(self.table.rows(), self.usage, _as_bits(numbers), tokens, firsts)
        return firsts

    def get(self, firsts: I32) -> tuple[Sparse, Sparse]:
        """Numbers and tokens."""
        blocks, firsts = self.table.rows(), np.ascontiguousarray(firsts)
        room, rows = _length(blocks, firsts) * VALUES_IN_BLOCK, len(firsts)
        both = [
            Sparse(
                np.zeros(rows + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.uint64)
            )
            for _ in range(2)
        ]
        _get(blocks, firsts, *both)
        numbers, tokens = (Sparse(s, c[: s[-1]], bits[: s[-1]]) for s, c, bits in both)
        return numbers._replace(values=numbers.values.view(np.float64)), tokens

    def release(self, firsts: I32) -> None:
        _release(self.table.rows(), self.usage, np.ascontiguousarray(firsts))
        if len(self.table) > _SHRINKS_FROM_BLOCKS and not self.count:
            self.table, self.usage[:] = Table(BLOCK), 0

    def holders(self, firsts: I32, column: int, token: int, number_bits: int) -> Bools:
        """Which of the rows have this value in this column, as a category or as a number."""
        blocks, found = self.table.rows(), np.zeros(len(firsts), np.bool_)
        marked = np.zeros(len(blocks), np.bool_)
        for flag, bits in (_TOKEN, token), (0, number_bits):
            at, place = np.nonzero(blocks["columns"] == column + 1 + flag)
            marked[at[blocks["bits"][at, place] == np.uint64(bits)]] = True
        _find_holders(blocks, np.ascontiguousarray(firsts), marked, found)
        return found
