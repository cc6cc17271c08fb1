"""Turns parsed JSON events into cells.

Visiting each value in Python would cost several times the parse. So the events are packed as
MessagePack, whose values are binary and length-prefixed, and one kernel walks that.
"""

from typing import NamedTuple

import numpy as np

from rillet.events.bounds import clipped_name, too_deep, too_many_fields, too_many_values
from rillet.events.cells import (
    EMPTY_LIST,
    EXACT_INTEGERS,
    MEMBERS,
    NO_TEXT,
    SHARED_TEXTS,
    Cells,
    Grid,
    Problem,
    element_name,
    member_name,
)
from rillet.events.memo import memoized
from rillet.events.scanning import MAX_INTEGER_BYTES, claim_slot, key_table, write_integer
from rillet.events.texts import Texts, hash_bytes, mix
from rillet.kernels import I32, I64, U8, U64, tight_kernel
from rillet.limits import Limits

_NIL, _BOOLEAN, _UNSIGNED, _SIGNED, _FLOAT, _STRING, _DIGITS, _LIST, _OBJECT = range(9)
_FINE, _NOT_AN_OBJECT, _TOO_DEEP = range(3)

# A path is the way from an event to a value: its parent's path and one step, which is a position
# in a list or one of these.
_KEY, _MEMBER = -1, -2
_ROOT = -1
_PARENT, _STEP, _KEY_END = range(3)
# An open list or object: its path, its number of items, and how many of them have been read.
_PATH, _SIZE, _READ, _IS_LIST = range(4)

_PACKED_INTEGER_BYTES = 9


def _markers() -> I64:
    """For each first byte of a value: its kind, the payload's bytes, and a payload held within."""
    markers = np.zeros((256, 3), np.int64)
    for first, count, kind in (0x00, 128, _UNSIGNED), (0x80, 16, _OBJECT), (0x90, 16, _LIST):
        markers[first : first + count] = [(kind, 0, held) for held in range(count)]
    markers[0xA0:0xC0] = [(_STRING, 0, held) for held in range(32)]
    markers[0xC2:0xC4] = [(_BOOLEAN, 0, held) for held in range(2)]
    markers[0xE0:] = [(_SIGNED, 0, held) for held in range(-32, 0)]
    for first, kind, widths in (
        (0xC4, _DIGITS, (1, 2, 4)),
        (0xCB, _FLOAT, (8,)),
        (0xCC, _UNSIGNED, (1, 2, 4, 8)),
        (0xD0, _SIGNED, (1, 2, 4, 8)),
        (0xD9, _STRING, (1, 2, 4)),
        (0xDC, _LIST, (2, 4)),
        (0xDE, _OBJECT, (2, 4)),
    ):
        markers[first : first + len(widths)] = [(kind, width, 0) for width in widths]
    return markers


_MARKERS = _markers()


class _Paths(NamedTuple):
    """Row 0 of `steps` is the event itself; column c of the cells is row c + 1."""

    table: U64
    columns: I32
    steps: I32
    keys: U8
    count: I64


@tight_kernel
def _next_value(packed: U8, at: int) -> tuple[int, int, int]:
    """Its kind, its payload (a length, or the bits of a number), and where the payload ends."""
    marker = packed[at]
    kind, width, payload = _MARKERS[marker, 0], _MARKERS[marker, 1], _MARKERS[marker, 2]
    if width == 8:
        # A constant count lets the compiler use one load for the commonest value, a float.
        for byte in range(8):
            payload = (payload << 8) | packed[np.uint64(at + 1 + byte)]
    elif width:
        payload = -1 if kind == _SIGNED and np.int8(packed[at + 1]) < 0 else 0
        for byte in range(width):
            payload = (payload << 8) | packed[at + 1 + byte]
    return kind, payload, at + 1 + width


@tight_kernel
def _skip(packed: U8, at: int) -> int:
    pending = 1
    while pending:
        kind, payload, at = _next_value(packed, at)
        pending -= 1
        if kind in (_STRING, _DIGITS):
            at += payload
        elif kind >= _LIST:
            pending += payload if kind == _LIST else 2 * payload
    return at


@tight_kernel
def _add_path(paths: _Paths, parent: int, step: int, packed: U8, first: int, last: int) -> int:
    column = int(paths.count[0])
    key_end = paths.steps[column, _KEY_END]
    for at in range(first, last):
        paths.keys[key_end + at - first] = packed[at]
    added = paths.steps[column + 1]
    added[_PARENT], added[_STEP], added[_KEY_END] = parent, step, key_end + last - first
    paths.count[0] += 1
    return column


@tight_kernel
def _walk(
    packed: U8, stack: I64, paths: _Paths, cells: Cells, pool: Texts, flaws: U8
) -> tuple[int, int, int]:
    """Returns the numbers of cells, texts and flawed rows, or -1 cells if they do not fit."""
    at = cell = flawed = left_in_body = 0
    text = EMPTY_LIST + 1
    for row in range(len(flaws)):
        while left_in_body == 0:
            _, left_in_body, at = _next_value(packed, at)
        left_in_body -= 1
        event_at = at
        kind, size, at = _next_value(packed, at)
        flaw = _FINE if kind == _OBJECT else _NOT_AN_OBJECT
        parent, read, in_list, depth = _ROOT, 0, False, 0
        while flaw == _FINE and (read < size or depth):
            if read == size:
                depth -= 1
                outer = stack[depth]
                parent, size, read = outer[_PATH], outer[_SIZE], outer[_READ]
                in_list = outer[_IS_LIST] == 1
                continue
            step, key_at, key_end = read, at, at
            read += 1
            if not in_list:
                _, length, key_at = _next_value(packed, at)
                step, key_end = _KEY, key_at + length
            kind, payload, at = _next_value(packed, key_end)
            if kind == _NIL:
                continue
            if in_list and kind == _STRING:
                step = _MEMBER
            empty_list = kind == _LIST and payload == 0
            column = parent
            for _ in range(1 + empty_list):
                key = hash_bytes(packed, key_at, key_end)
                slot, new = claim_slot(paths.table, key ^ mix(np.uint64((column << 32) + step)))
                if new:
                    if paths.count[0] + 1 == len(paths.steps):
                        return -1, 0, 0
                    paths.columns[slot] = _add_path(paths, column, step, packed, key_at, key_end)
                column = paths.columns[slot]
                step, key_at = _MEMBER, key_end
            if kind >= _LIST and not empty_list:
                if depth == len(stack):
                    flaw = _TOO_DEEP
                    break
                outer = stack[depth]
                outer[_PATH], outer[_SIZE] = parent, size
                outer[_READ], outer[_IS_LIST] = read, in_list
                parent, size, read, in_list, depth = column, payload, 0, kind == _LIST, depth + 1
                continue
            if cell == len(cells.columns):
                return -1, 0, 0
            number, pooled = np.nan, NO_TEXT
            negative = kind == _SIGNED and payload < 0
            magnitude = np.uint64(-payload if negative else payload)
            if kind == _FLOAT:
                number = np.int64(payload).view(np.float64)
            elif kind == _BOOLEAN or empty_list:
                pooled = EMPTY_LIST if empty_list else payload
            elif kind < _STRING and magnitude <= np.uint64(EXACT_INTEGERS):
                number = float(payload)
            else:
                end = pool.starts[text]
                if kind >= _STRING:
                    for byte in range(payload):
                        pool.data[np.uint64(end + byte)] = packed[np.uint64(at + byte)]
                    end += payload
                    at += payload
                else:
                    end = write_integer(pool.data, end, magnitude, negative)
                pooled = text
                text += 1
                pool.starts[text] = end
            cells.columns[cell], cells.numbers[cell], cells.texts[cell] = column, number, pooled
            cell += 1
        if flaw != _FINE:
            at, cell, flawed = _skip(packed, event_at), cells.starts[row], flawed + 1
        flaws[row], cells.starts[row + 1] = flaw, cell
    return cell, text, flawed


def _name_paths(steps: bytes, keys: bytes, max_name_bytes: int) -> tuple[str, ...]:
    names: list[str] = []
    key_start = 0
    for parent, step, key_end in np.frombuffer(steps, np.int32).reshape(-1, 3).tolist():
        if step == _KEY:
            key = clipped_name(keys[key_start:key_end].decode(), max_name_bytes)
            names.append(key if parent == _ROOT else member_name(names[parent], key))
        elif step == _MEMBER:
            names.append(names[parent] + MEMBERS)
        else:
            names.append(element_name(names[parent], step))
        key_start = key_end
    return tuple(names)


_names = memoized(_name_paths)


def flatten(packed: bytearray, rows: int, limits: Limits) -> Grid:
    """`packed` is a run of MessagePack lists that hold `rows` events in all."""
    size = len(packed)
    # Lists and objects have paths too, though they are not fields.
    max_paths = min(size, 2 * limits.max_fields)
    table = key_table(max_paths)
    steps = np.empty((max_paths + 1, 3), np.int32)
    steps[0, _KEY_END] = 0
    paths = _Paths(
        table,
        np.empty(len(table), np.int32),
        steps,
        np.empty(size, np.uint8),
        np.zeros(1, np.int64),
    )
    room = min(size, limits.max_values)
    starts = np.zeros(rows + 1, np.int64)
    columns, numbers, texts = np.empty(room, np.int32), np.empty(room), np.empty(room, np.int32)
    shared_starts, shared_data = SHARED_TEXTS
    pool = Texts(
        np.empty(room + len(shared_starts), np.int64),
        np.empty(size * MAX_INTEGER_BYTES // _PACKED_INTEGER_BYTES + len(shared_data), np.uint8),
    )
    pool.starts[: len(shared_starts)] = shared_starts
    pool.data[: len(shared_data)] = shared_data
    flaws = np.empty(rows, np.uint8)
    filled, pooled, flawed = _walk(
        np.frombuffer(packed, np.uint8),
        np.empty((limits.max_depth, 4), np.int64),
        paths,
        Cells(starts, columns, numbers, texts),
        pool,
        flaws,
    )
    count = paths.count[0]
    if filled < 0:
        raise too_many_fields(limits) if count == max_paths else too_many_values(limits)
    key_bytes = paths.keys[: steps[count, _KEY_END]].tobytes()
    return Grid(
        _names(steps[1 : count + 1].tobytes(), key_bytes, limits.max_id_bytes),
        Cells(starts, columns[:filled], numbers[:filled], texts[:filled]),
        Texts(pool.starts[: pooled + 1], pool.data[: pool.starts[pooled]]),
        _problems(flaws, limits) if flawed else {},
    )


def _problems(flaws: U8, limits: Limits) -> dict[int, Problem]:
    described = {
        _NOT_AN_OBJECT: Problem('an event must be a JSON object, such as {"age": 31}'),
        _TOO_DEEP: Problem(too_deep(limits)),
    }
    return {row: described[flaw] for row, flaw in enumerate(flaws.tolist()) if flaw != _FINE}
