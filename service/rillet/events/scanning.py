"""Small kernels for reading and writing bytes."""

import numpy as np

from rillet.kernels import U8, U64, kernel

ZERO, NINE, PLUS, MINUS, POINT, SPACE = b"09+-. "
MAX_INTEGER_BYTES = len(str(-(2**63)))


@kernel
def is_digit(byte: np.uint8) -> bool:
    return bool(ZERO <= byte <= NINE)


@kernel
def write_integer(data: U8, at: int, magnitude: np.uint64, negative: bool) -> int:
    """Returns where the digits end."""
    ten = np.uint64(10)
    if negative:
        data[at] = MINUS
        at += 1
    stop = at + 1
    rest = magnitude // ten
    while rest:
        stop += 1
        rest //= ten
    for place in range(stop - 1, at - 1, -1):
        data[place] = np.uint64(ZERO) + magnitude % ten
        magnitude //= ten
    return stop


def key_table(capacity: int) -> U64:
    """An empty table for `claim_slot`, at most half full with `capacity` keys."""
    return np.zeros(2 << capacity.bit_length(), np.uint64)


@kernel
def claim_slot(table: U64, hashed: np.uint64) -> tuple[int, bool]:
    """The slot of a well-mixed key, and whether the key is new."""
    key = hashed | np.uint64(1)
    mask = len(table) - 1
    slot = int(np.int64(key >> np.uint64(1))) & mask
    while table[slot] != key:
        if table[slot] == 0:
            table[slot] = key
            return slot, True
        slot = (slot + 1) & mask
    return slot, False
