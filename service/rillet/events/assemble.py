"""Applies a model's schema to a grid: a batch comes out, or the rows that stand in its way."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rillet.events.as_sent import rows_as_json
from rillet.events.batch import Batch
from rillet.events.bounds import shown, too_many_fields
from rillet.events.category_texts import CATEGORY_TEXTS, read_category_texts
from rillet.events.cells import MEMBERS, NO_TEXT, Grid, Problem, number_text
from rillet.events.faults import GIVEN_TWICE, describe, no_faults, note_fault
from rillet.events.features import NO_CELL, read_features
from rillet.events.layout import arrange
from rillet.events.plan import Plan, plan_for
from rillet.events.roles import Source, read_amounts, read_ids, read_labels, read_offsets
from rillet.events.schema import AS_SENT, GAP, UTC_OFFSET, Role, Schema
from rillet.events.spelling import spell_numbers
from rillet.events.texts import Texts
from rillet.events.values import BLANK, read_values
from rillet.kernels import F64, I32, I64, Bools
from rillet.limits import Limits

_LISTED_FIELDS = 20


class Rejection(NamedTuple):
    rows: I64
    """From 0, ascending."""
    explain: Callable[[int], Problem]
    grid: Grid
    """The grid to take the other rows from."""


class _Breach(NamedTuple):
    """Rows that break one of a role's own demands."""

    rows: Bools
    explain: Callable[[int], Problem]


def assemble(grid: Grid, schema: Schema, limits: Limits) -> Batch | Rejection:
    plan = plan_for(grid.names, schema, limits.max_id_bytes)
    if len(grid.names) > limits.max_fields and _count_fields(grid) > limits.max_fields:
        raise too_many_fields(limits)
    if plan.spelled is not None:
        grid = spell_numbers(grid, plan.spelled)
    values, timestamps = read_values(grid.pool)
    faults = no_faults(grid.size)
    source = Source(grid, values, faults, limits.max_id_bytes)
    if plan.duplicates is not None:
        _flag_duplicates(source, plan.duplicates)
    entries, picked = read_features(
        grid.cells, plan, values, timestamps, schema.non_negative, faults, limits
    )
    batch = Batch(grid.size, *arrange(entries, plan))
    if schema.category_texts:
        batch.ids[CATEGORY_TEXTS] = read_category_texts(
            grid.cells, plan.rules.modes, values, grid.size
        )
    breaches: list[_Breach] = []
    for role in schema.roles:
        if _read_role(role, schema, source, plan, picked, batch) and role.required:
            breaches += _missing(role, source, plan, picked, batch)
        if role.minimum is not None:
            breaches += _too_small(role, role.minimum, batch.amounts[role.name])
    if not (breaches or grid.problems or np.count_nonzero(faults)):
        if schema.keeps_text:
            batch.ids[AS_SENT] = rows_as_json(grid, values, plan, limits)
        return batch

    def explain(row: int) -> Problem:
        found = grid.problems.get(row) or describe(faults, row, grid, plan, limits)
        return found or next(breach for breach in breaches if breach.rows[row]).explain(row)

    bad = np.logical_or.reduce([faults.any(axis=1), *(breach.rows for breach in breaches)])
    bad[list(grid.problems)] = True
    return Rejection(np.flatnonzero(bad), explain, grid)


def _count_fields(grid: Grid) -> int:
    columns = np.flatnonzero(np.bincount(grid.cells.columns))
    return len({grid.names[column].removesuffix(MEMBERS) for column in columns.tolist()})


def _flag_duplicates(source: Source, duplicates: I32) -> None:
    """Finds rows with values in two columns of one name."""
    starts, columns, numbers, texts = source.grid.cells
    filled = np.where(texts == NO_TEXT, ~np.isnan(numbers), source.values.kinds[texts] != BLANK)
    cells = np.flatnonzero(filled & (np.bincount(duplicates)[duplicates] > 1)[columns])
    rows = np.searchsorted(starts, cells, "right") - 1
    places = rows * len(duplicates) + duplicates[columns[cells]]
    _, firsts, place_of = np.unique(places, return_index=True, return_inverse=True)
    clashes = columns[cells] != columns[cells[firsts[place_of]]]
    for row, cell in zip(rows[clashes].tolist(), cells[clashes].tolist(), strict=True):
        note_fault(source.faults, row, GIVEN_TWICE, cell)


def _cells_of(fields: tuple[str, ...], plan: Plan, picked: I32) -> I32:
    """A row for each field."""
    if len(fields) > 1:
        return np.concatenate([_cells_of((name,), plan, picked) for name in fields])
    pick = plan.picks.get(fields[0])
    if pick is None:
        return np.full((1, picked.shape[1]), NO_CELL, np.int32)
    return picked[pick : pick + 1]


def _read_role(
    role: Role, schema: Schema, source: Source, plan: Plan, picked: I32, batch: Batch
) -> int:
    """Puts the role in the batch, and returns how many rows lack it."""
    if role.type == "id" and plan.picks.keys().isdisjoint(role.fields):
        batch.ids[role.name] = Texts.missing(batch.size)
        return batch.size
    cells = _cells_of(role.fields, plan, picked)
    if role.type == "id":
        batch.ids[role.name], missing = read_ids(source, cells)
    elif role.type == "label":
        is_category = (role.fields[0], "category") in schema.declared
        batch.labels, missing = read_labels(source, cells[0], is_category)
    else:
        batch.amounts[role.name], missing = read_amounts(source, cells[0], role.type == "time")
        if role.keeps_offset:
            batch.amounts[UTC_OFFSET] = read_offsets(source, cells[0])
        if role.has_gaps:
            batch.amounts[GAP] = np.isnan(batch.amounts[role.name]).astype(np.float64)
    return missing


def _missing(role: Role, source: Source, plan: Plan, picked: I32, batch: Batch) -> list[_Breach]:
    def absent(field: str) -> Bools:
        if role.type == "id":
            return ~read_ids(source, _cells_of((field,), plan, picked))[0].present()
        if role.type == "label" and batch.labels:
            return batch.labels.codes < 0
        return np.isnan(batch.amounts[role.name])

    def breach(field: str) -> _Breach:
        return _Breach(absent(field), lambda row: _lacking(field, source.grid.fields_of(row)))

    return [breach(field) for field in role.fields]


def _lacking(field: str, fields: list[str]) -> Problem:
    others = [shown(name) for name in fields if name != field]
    listed = ", ".join(others[:_LISTED_FIELDS]) or "no other fields"
    if len(others) > _LISTED_FIELDS:
        listed += f" and {len(others) - _LISTED_FIELDS} more"
    return Problem(f"the required field {shown(field)} is missing; the event has {listed}", field)


def _too_small(role: Role, minimum: float, amounts: F64) -> list[_Breach]:
    def explain(row: int) -> Problem:
        field, received = role.fields[0], number_text(amounts.item(row))
        return Problem(f"{shown(field)} must be at least {minimum:g}; received {received}", field)

    rows = amounts < minimum
    return [_Breach(rows, explain)] if np.count_nonzero(rows) else []
