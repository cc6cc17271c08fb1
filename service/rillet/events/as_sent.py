"""Each row's fields as one JSON object, for a model that gives values back."""

import re
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from rillet.events.bounds import too_many_bytes
from rillet.events.cells import EMPTY_LIST, EXACT_INTEGERS, MEMBERS, NO_TEXT, Grid
from rillet.events.plan import AS_BARRED_SET, AS_SET_MEMBER, UNREAD, Plan
from rillet.events.texts import Texts, starts_of
from rillet.events.values import BLANK, BOOLEAN, NOT_AVAILABLE, Values
from rillet.limits import Limits

LONGEST_VECTOR = 32
"""A longer one becomes null, since it would take many times the room of the rest."""
_ELEMENT = re.compile(r"(.*)\[(\d+)\]")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+][0-9][0-9])?")
_FIRST_OWN_TEXT = EMPTY_LIST + 1


def _number(value: float) -> float | int:
    return int(value) if value.is_integer() and abs(value) <= EXACT_INTEGERS else value


def _value(text: str, kind: int, number: float, is_typed: bool) -> Any:
    """A table's cell is a number if it is written plainly as one, so that `007` stays text."""
    if kind in (BLANK, NOT_AVAILABLE):
        return None
    if is_typed:
        return text
    if kind == BOOLEAN:
        return bool(number)
    return _number(float(text)) if _PLAIN_NUMBER.fullmatch(text) else text


def rows_as_json(grid: Grid, values: Values, plan: Plan, limits: Limits) -> Texts:
    """Names are in normal form, with nested ones flat. Fields that have a role are left out."""
    starts, columns, numbers, texts = grid.cells
    elements = [_ELEMENT.fullmatch(name) for name in grid.names]
    places = [int(match[2][:9]) if match else -1 for match in elements]
    names = [m[1] if m else field for m, field in zip(elements, plan.fields, strict=True)]
    is_read = (plan.rules.modes != UNREAD) & (np.array(places, np.int64) <= LONGEST_VECTOR)
    kept = is_read[columns] & ((texts != NO_TEXT) | np.isfinite(numbers))
    if np.array([*map(len, names)], np.int64)[columns[kept]].sum() > limits.max_body_bytes:
        raise too_many_bytes(limits)
    cells = [*zip(*(part[kept].tolist() for part in (columns, numbers, texts)), strict=True)]
    pool, kinds, readings = grid.pool.strings(), values.kinds.tolist(), values.numbers.tolist()
    modes, rows = plan.rules.modes.tolist(), []
    for start, stop in pairwise(starts_of(kept)[starts].tolist()):
        row: dict[str, Any] = {}
        for column, number, text in cells[start:stop]:
            name, mode = names[column], modes[column]
            if mode in (AS_BARRED_SET, AS_SET_MEMBER):
                members = pool[text].split("|") if mode == AS_BARRED_SET else [pool[text]]
                found = [member.strip() for member in members if member.strip()]
                if found or mode == AS_SET_MEMBER:
                    row[name] = [*dict.fromkeys([*row.get(name, ()), *found])]
                continue
            if text == NO_TEXT:
                value = _number(number)
            else:
                is_typed = grid.is_typed and text >= _FIRST_OWN_TEXT
                value = _value(pool[text], kinds[text], readings[text], is_typed)
            if places[column] == LONGEST_VECTOR:
                row[name] = None
            elif places[column] >= 0 or grid.names[column].endswith(MEMBERS):
                if isinstance(row.setdefault(name, []), list) and value is not None:
                    row[name].append(value)
            elif value is not None:
                row[name] = value
        rows.append(msgspec.json.encode(row, order="sorted").decode())
    return Texts.of(rows)
