"""Turns parsed JSON events into cells.

Visiting each value in Python would cost several times the parse. So the events are packed as
MessagePack, whose values are binary and length-prefixed, and one kernel walks that.
"""

from typing import NamedTuple

import numpy as np

from rillet.events.bounds import field_name, too_deep, too_many_fields, too_many_values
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
)
from rillet.events.memo import memoized
from rillet.events.scanning import MAX_INTEGER_BYTES, claim_slot, key_table, write_integer
from rillet.events.texts import Texts, hash_bytes, mix
from rillet.kernels import I32, I64, U8, U64, Array, inner_kernel, kernel
from rillet.limits import Limits

_NIL, _BOOLEAN, _UNSIGNED, _SIGNED, _FLOAT, _STRING, _DIGITS, _LIST, _OBJECT = range(9)
_FINE, _NOT_AN_OBJECT, _TOO_DEEP = range(3)

# A path is the way from an event to a value: its parent's path and one step, which is a position
# in a list or one of these.
_KEY, _MEMBER = np.array([-1, -2])
_ROOT, _FULL = np.array([-1, -2])
_STEP = np.dtype([(name, np.int32) for name in ("parent", "step", "key_start", "key_end")])
_OPEN = np.dtype([(name, np.int64) for name in ("path", "length", "read", "is_list")])
"""A list or object that is being read: its number of items, and how many have been read."""

_SHARED_STARTS, _SHARED_DATA = SHARED_TEXTS
_PACKED_INTEGER_BYTES = 9


def _markers() -> I64:
    """By a value's first byte: its kind, the bytes of its payload, or the payload itself."""
    markers = np.zeros((256, 3), np.int64)
    for first, count, kind in (0x00, 128, _UNSIGNED), (0x80, 16, _OBJECT), (0x90, 16, _LIST):
        markers[first : first + count] = [(kind, 0, held) for held in range(count)]
    markers[0xC2:0xC4] = [(_BOOLEAN, 0, held) for held in range(2)]
    markers[0xE0:] = [(_SIGNED, 0, held) for held in range(-32, 0)]
    for first, kind, widths in (
        (0xC4, _DIGITS, (1, 2, 4)),
        (0xCC, _UNSIGNED, (1, 2, 4, 8)),
        (0xD0, _SIGNED, (1, 2, 4, 8)),
        (0xD9, _STRING, (1, 2, 4)),
        (0xDC, _LIST, (2, 4)),
        (0xDE, _OBJECT, (2, 4)),
    ):
        markers[first : first + len(widths)] = [(kind, width, 0) for width in widths]
    return markers


_SHORT_STRING, _NIL_MARKER, _FLOAT_MARKER, _FLOAT_BYTES = 0xA0, 0xC0, 0xCB, 8
_KINDS, _WIDTHS, _HELD = _markers().T.copy()


class _Paths(NamedTuple):
    """The paths seen so far, one for each column. `columns` goes with the slots of `table`."""

    table: U64
    columns: I32
    steps: Array
    keys: U8
    found: I64


@kernel
def _next_value(packed: U8, at: int) -> tuple[int, int, int]:
    """Its kind, its payload (a length, or the bits of a number), and where the payload ends."""
    marker = packed[np.uint64(at)]
    # Floats and short keys come first: a branch is quicker than the table, and easy to predict.
    if marker == _FLOAT_MARKER:
        bits = 0
        for byte in range(_FLOAT_BYTES):
            bits = (bits << 8) | packed[np.uint64(at + 1 + byte)]
        return _FLOAT, bits, at + 1 + _FLOAT_BYTES
    if _SHORT_STRING <= marker < _NIL_MARKER:
        return _STRING, marker - _SHORT_STRING, at + 1
    kind, width, payload = _KINDS[marker], _WIDTHS[marker], _HELD[marker]
    if width:
        payload = -1 if kind == _SIGNED and np.int8(packed[at + 1]) < 0 else 0
        for byte in range(width):
            payload = (payload << 8) | packed[at + 1 + byte]
    return kind, payload, at + 1 + width


@kernel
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


@kernel
def _find_path(paths: _Paths, parent: int, step: int, packed: U8, first: int, last: int) -> int:
    """The path's column, which is added if it is new, or _FULL."""
    key = hash_bytes(packed, first, last) ^ mix(np.uint64((parent << 32) + step))
    slot, new = claim_slot(paths.table, key)
    if new:
        column = paths.found[0]
        if column == len(paths.steps):
            return int(_FULL)
        key_start = paths.steps[column - 1].key_end if column else 0
        for at in range(first, last):
            paths.keys[key_start + at - first] = packed[at]
        added = paths.steps[column]
        added.parent, added.step = parent, step
        added.key_start, added.key_end = key_start, key_start + last - first
        paths.columns[slot] = column
        paths.found[0] += 1
    return int(paths.columns[slot])


@kernel
def _is_path(steps: Array, keys: U8, column: int, packed: U8, first: int, last: int) -> bool:
    key_start = steps[np.uint64(column)].key_start
    if steps[np.uint64(column)].key_end - key_start != last - first:
        return False
    at = first
    while at < last and keys[np.uint64(key_start + at - first)] == packed[np.uint64(at)]:
        at += 1
    return at == last


@inner_kernel(inline="llvm")
def _next_column(
    paths: _Paths, guess: int, parent: int, step: int, packed: U8, first: int, last: int
) -> int:
    """Events mostly repeat the first one's order, so a guess saves hashing."""
    if (
        guess < paths.found[0]
        and paths.steps[np.uint64(guess)].parent == parent
        and paths.steps[np.uint64(guess)].step == step
        and _is_path(paths.steps, paths.keys, guess, packed, first, last)
    ):
        return guess
    return _find_path(paths, parent, step, packed, first, last)


@inner_kernel(inline="llvm")
def _magnitude(kind: int, payload: int) -> np.uint64:
    return np.uint64(-payload if kind == _SIGNED and payload < 0 else payload)


@inner_kernel(inline="llvm")
def _pool(packed: U8, at: int, kind: int, payload: int, pool: Texts, text: int) -> int:
    """Adds a string, or an integer that no float holds, as text. Returns where it ends."""
    end = pool.starts[text]
    if kind < _STRING:
        is_negative = kind == _SIGNED and payload < 0
        pool.starts[text + 1] = write_integer(
            pool.data, end, _magnitude(kind, payload), is_negative
        )
        return at
    for offset in range(payload):
        pool.data[np.uint64(end + offset)] = packed[np.uint64(at + offset)]
    pool.starts[text + 1] = end + payload
    return at + payload


@kernel
def _walk(
    packed: U8, stack: Array, paths: _Paths, cells: Cells, pool: Texts, flaws: U8
) -> tuple[int, int, int]:
    """Returns the numbers of cells (or _FULL), texts and flawed rows."""
    at = cell = flawed = left_in_body = cells.starts[0]
    text = len(_SHARED_STARTS) - 1
    for shared, start in enumerate(_SHARED_STARTS):
        pool.starts[shared] = start
    for shared, byte in enumerate(_SHARED_DATA):
        pool.data[shared] = byte
    for row in range(len(flaws)):
        while left_in_body == 0:
            _, left_in_body, at = _next_value(packed, at)
        left_in_body -= 1
        event_at = at
        kind, size, at = _next_value(packed, at)
        flaw = _FINE if kind == _OBJECT else _NOT_AN_OBJECT
        parent, column, read, in_list, depth = _ROOT, _ROOT, 0, False, 0
        while flaw == _FINE and (read < size or depth):
            if read == size:
                depth -= 1
                outer = stack[depth]
                parent, size, read = outer.path, outer.length, outer.read
                in_list = outer.is_list == 1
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
            column = _next_column(paths, column + 1, parent, step, packed, key_at, key_end)
            if column == _FULL or cell == len(cells.columns):
                return _FULL, 0, 0
            number, pooled = np.nan, NO_TEXT
            if kind == _FLOAT:
                number = np.int64(payload).view(np.float64)
            elif kind == _BOOLEAN:
                pooled = payload
            elif kind < _STRING and _magnitude(kind, payload) <= np.uint64(EXACT_INTEGERS):
                number = float(payload)
            elif kind == _LIST and payload == 0 and depth < len(stack):
                column, pooled = _find_path(paths, column, _MEMBER, packed, at, at), EMPTY_LIST
                if column == _FULL:
                    return _FULL, 0, 0
            elif kind >= _LIST:
                if depth == len(stack):
                    flaw = _TOO_DEEP
                    break
                outer = stack[depth]
                outer.path, outer.length = parent, size
                outer.read, outer.is_list = read, in_list
                parent, size, read, in_list, depth = column, payload, 0, kind == _LIST, depth + 1
                continue
            else:
                at, pooled = _pool(packed, at, kind, payload, pool, text), text
                text += 1
            place = np.uint64(cell)
            cells.columns[place], cells.numbers[place], cells.texts[place] = column, number, pooled
            cell += 1
        if flaw != _FINE:
            at, cell, flawed = _skip(packed, event_at), cells.starts[row], flawed + 1
        flaws[row], cells.starts[row + 1] = flaw, cell
    return cell, text, flawed


def _name_paths(steps: bytes, keys: bytes, max_name_bytes: int) -> tuple[str, ...]:
    names: list[str] = []
    root, by_key, member = int(_ROOT), int(_KEY), int(_MEMBER)
    paths = np.frombuffer(steps, _STEP).tolist()
    for parent, step, key_start, key_end in paths:
        if step == by_key:
            outer = None if parent == root else names[parent]
            names.append(field_name(outer, keys[key_start:key_end].decode(), max_name_bytes))
        elif step == member:
            names.append(names[parent] + MEMBERS)
        else:
            names.append(element_name(names[parent], step))
    return tuple(names)


_names = memoized(_name_paths)


def flatten(packed: bytearray, rows: int, limits: Limits) -> Grid:
    """`packed` is a run of MessagePack lists that hold `rows` events in all."""
    size = len(packed)
    # Lists and objects have paths too, though they are not fields.
    max_paths = min(size, 2 * limits.max_fields)
    table, keys, found = key_table(max_paths), np.empty(size, np.uint8), np.zeros(1, np.int64)
    steps = np.empty(max_paths, _STEP)
    room = min(size, limits.max_values)
    starts, flaws = np.zeros(rows + 1, np.int64), np.empty(rows, np.uint8)
    columns, numbers, texts = np.empty(room, np.int32), np.empty(room), np.empty(room, np.int32)
    text_starts = np.empty(room + len(_SHARED_STARTS), np.int64)
    data = np.empty(size * MAX_INTEGER_BYTES // _PACKED_INTEGER_BYTES + len(_SHARED_DATA), np.uint8)
    filled, pooled, flawed = _walk(
        np.frombuffer(packed, np.uint8),
        np.empty(limits.max_depth, _OPEN),
        _Paths(table, np.empty(len(table), np.int32), steps, keys, found),
        Cells(starts, columns, numbers, texts),
        Texts(text_starts, data),
        flaws,
    )
    count = found.item()
    if filled < 0:
        raise too_many_fields(limits) if count == max_paths else too_many_values(limits)
    key_bytes = keys[: steps["key_end"].item(count - 1) if count else 0].tobytes()
    pool = SHARED_TEXTS
    if pooled >= len(_SHARED_STARTS):
        pool = Texts(text_starts[: pooled + 1], data[: text_starts.item(pooled)])
    return Grid(
        _names(steps[:count].tobytes(), key_bytes, limits.max_id_bytes),
        Cells(starts, columns[:filled], numbers[:filled], texts[:filled]),
        pool,
        _problems(flaws, limits) if flawed else {},
        is_typed=True,
    )


def _problems(flaws: U8, limits: Limits) -> dict[int, Problem]:
    described = {
        _NOT_AN_OBJECT: Problem('an event must be a JSON object, such as {"age": 31}'),
        _TOO_DEEP: Problem(too_deep(limits)),
    }
    return {row: described[flaw] for row, flaw in enumerate(flaws.tolist()) if flaw != _FINE}
