"""Decides from its name, and from the model's schema, how each column is read."""

import functools
import re
from typing import NamedTuple

import numpy as np

from rillet.events.cells import MEMBERS
from rillet.events.memo import memoized
from rillet.events.schema import Schema, id_fields, is_ignored
from rillet.kernels import I32, U8, Bools

(
    UNREAD,
    BY_VALUE,
    AS_NUMBER,
    AS_TIME,
    AS_CATEGORY,
    AS_TEXT,
    AS_BARRED_SET,
    AS_SET_MEMBER,
    AS_MEMBER,
    UNWANTED_LIST,
    LONG_NAME,
) = range(11)
NO_PICK = -1

_DECLARED = {
    "number": AS_NUMBER,
    "time": AS_TIME,
    "category": AS_CATEGORY,
    "text": AS_TEXT,
    "set": AS_BARRED_SET,
}
_IN_LIST = {AS_CATEGORY: AS_CATEGORY, AS_TEXT: AS_TEXT, AS_BARRED_SET: AS_SET_MEMBER}
_IS_SPELLED = np.isin(range(LONG_NAME + 1), (AS_CATEGORY, AS_TEXT, AS_BARRED_SET, AS_SET_MEMBER))
_REMEMBERED_SCHEMAS, _REMEMBERED_NAMES = 256, 32_768
"""Sparse events bring another set of names in each request, but mostly names seen before."""
_POSITION = re.compile(r"\[\d+\]$")


class Rules(NamedTuple):
    """By column."""

    modes: U8
    picks: I32
    """The column's index among the fields that have a role, or NO_PICK."""


class Plan(NamedTuple):
    rules: Rules
    fields: tuple[str, ...]
    """By column, the feature that its values go to."""
    picks: dict[str, int]
    """The fields that have a role and occur."""
    spelled: Bools | None
    """By column, whether numbers stand for their digits; None if nowhere."""
    repeats: bool
    """Whether a row can hold a category twice."""
    timed: Bools | None
    """By column, whether numbers stand for times; None if nowhere."""
    duplicates: I32 | None
    """By column that is read, the first column of its name; None if all names differ."""
    shares: bool
    """Whether a column with a role is also a feature."""


class _Reader:
    """What one schema makes of names. It is hashed by identity, which is quick."""

    def __init__(self, schema: Schema, max_name_bytes: int) -> None:
        self.schema, self.max_name_bytes = schema, max_name_bytes
        self.declared = {name: _DECLARED[kind] for name, kind in schema.declared}
        self.picked = {name for role in schema.roles for name in role.fields}
        self.with_role = {name for r in schema.roles if not r.is_shared for name in r.fields}
        self.ids = id_fields(schema)


_reader = functools.lru_cache(_REMEMBERED_SCHEMAS)(_Reader)


@functools.lru_cache(_REMEMBERED_NAMES)
def _treat(reader: _Reader, name: str) -> tuple[str, int]:
    """The field that a column's values go to, and how they are read."""
    schema, declared = reader.schema, reader.declared
    is_member = name.endswith(MEMBERS)
    field = name.removesuffix(MEMBERS)
    whole = _POSITION.sub("", field) if field.endswith("]") else field
    if name in reader.with_role:
        return name, UNREAD
    if whole in reader.with_role:
        return whole, UNWANTED_LIST
    if not (schema.features and field) or whole in schema.unread:
        return field, UNREAD
    if is_ignored(field, schema.ignore):
        return field, UNREAD
    if len(field.encode()) > reader.max_name_bytes:
        return field, LONG_NAME
    mode = declared.get(field, BY_VALUE)
    if is_member:
        return field, AS_MEMBER if mode == BY_VALUE else _IN_LIST.get(mode, UNWANTED_LIST)
    if mode == BY_VALUE and whole in declared:
        mode = declared[whole]
        return (whole, _IN_LIST[mode]) if mode in _IN_LIST else (field, mode)
    return field, mode


def _duplicates(names: tuple[str, ...], modes: list[int], picks: dict[str, int]) -> I32 | None:
    if len(set(names)) == len(names):
        return None
    first: dict[str, int] = {}
    duplicates = [
        first.setdefault(name, column) if modes[column] != UNREAD or name in picks else column
        for column, name in enumerate(names)
    ]
    return None if duplicates == list(range(len(names))) else np.array(duplicates, np.int32)


def _make_plan(names: tuple[str, ...], schema: Schema, max_name_bytes: int) -> Plan:
    reader = _reader(schema, max_name_bytes)
    treated = [_treat(reader, name) for name in names]
    modes = [mode for _, mode in treated]
    picks = {name: index for index, name in enumerate(reader.picked.intersection(names))}
    rules = Rules(
        np.array(modes, np.uint8),
        np.array([picks.get(name, NO_PICK) for name in names], np.int32),
    )
    spelled = _IS_SPELLED[rules.modes]
    if not reader.ids.isdisjoint(picks):
        spelled |= [name in reader.ids for name in names]
    return Plan(
        rules,
        tuple([field for field, _ in treated]),
        picks,
        spelled if spelled.any() else None,
        AS_BARRED_SET in modes or any(name.endswith(("]", MEMBERS)) for name in names),
        rules.modes == AS_TIME if AS_TIME in modes else None,
        _duplicates(names, modes, picks),
        bool(np.any((rules.picks != NO_PICK) & (rules.modes != UNREAD))),
    )


plan_for = memoized(_make_plan)
