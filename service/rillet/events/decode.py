"""Request bodies in, one Batch out."""

from collections.abc import Iterator, Sequence

import numpy as np

from rillet.errors import Invalid, Malformed, RilletError, TooLarge
from rillet.events.assemble import Rejection, assemble
from rillet.events.batch import Batch
from rillet.events.body import Body, Reading, ReadOptions
from rillet.events.bounds import (
    check_rows,
    too_large_event,
    too_many_bytes,
    too_many_fields,
    too_many_values,
)
from rillet.events.cells import Grid
from rillet.events.documents import Document, read_json, read_json_lines
from rillet.events.flatten import flatten
from rillet.events.formats import CSV, JSON, JSON_LINES, format_of
from rillet.events.json_slices import SLICE_BYTES, array_slices, line_slices
from rillet.events.schema import Role, Schema, source_field
from rillet.limits import Limits

Outcome = Reading | RilletError
_Decoded = tuple[Batch, list[Outcome]]

_ONE_OBJECT = Reading(1, single=True)
_TEXT_EXPANSION = 4
"""A dictionary's text may come to this many times the largest body."""


def decode(bodies: Sequence[Body], schema: Schema, limits: Limits) -> _Decoded:
    """The accepted rows of all bodies in order, and what became of each body.

    Bad input is never raised, and one body never affects another.
    """
    parts: list[Batch] = []
    outcomes: list[Outcome] = []
    # JSON bodies that follow each other share every step after parsing.
    waiting: list[tuple[Body, Document | RilletError]] = []

    def add(decoded: _Decoded) -> None:
        parts.append(decoded[0])
        outcomes.extend(decoded[1])

    for body in bodies:
        try:
            if document := _small_document(body, limits):
                waiting.append((body, document))
                continue
            decoded = _joined(list(decode_slices(body, schema, limits)))
        except RilletError as error:
            waiting.append((body, error))
            continue
        if waiting:
            add(_decode_documents(waiting, schema, limits))
            waiting = []
        add(decoded)
    if waiting or not parts:
        add(_decode_documents(waiting, schema, limits))
    return Batch.concat(parts), outcomes


def _small_document(body: Body, limits: Limits) -> Document | None:
    kind, _ = format_of(body.content_type)
    if kind not in (JSON, JSON_LINES) or len(body.data) > min(SLICE_BYTES, limits.max_body_bytes):
        return None
    document = _document(body.data, kind, body.options, limits)
    check_rows(document.size, limits)
    return document


def _document(data: bytes, kind: str, options: ReadOptions, limits: Limits) -> Document:
    # A slice can hold other events before its large one.
    most = limits.max_event_bytes + SLICE_BYTES
    if len(data) > most and len(data.strip()) > most:
        raise too_large_event(limits)
    if kind == JSON:
        return read_json(data, limits)
    return read_json_lines(data, options.skip_errors, limits)


def _joined(slices: list[tuple[Batch, Reading]]) -> _Decoded:
    batch = Batch.concat([batch for batch, _ in slices])
    skipped = tuple(error for _, reading in slices for error in reading.skipped)
    return batch, [Reading(batch.size, slices[0][1].single, skipped)]


def _grids(body: Body, schema: Schema, limits: Limits) -> Iterator[tuple[Grid, bool]]:
    """Each with whether it is the one JSON object of its body."""
    kind, charset = format_of(body.content_type)
    if kind not in (JSON, JSON_LINES):
        # PyArrow is slow to import, and many servers never see a table.
        from rillet.events.table_bodies import table_grids

        yield from ((grid, False) for grid in table_grids(body, kind, charset, schema, limits))
        return
    slices = array_slices if kind == JSON else line_slices
    rows = 0
    for data in slices(body.data) if len(body.data) > SLICE_BYTES else [body.data]:
        try:
            document = _document(data, kind, body.options, limits)
        except Malformed as flaw:
            where = f"after row {rows}, " if rows and not flaw.row else ""
            raise Malformed(where + flaw.detail, row=flaw.row and flaw.row + rows) from None
        grid = flatten(bytearray(document.packed), document.size, limits)
        grid.problems.update(document.problems or {})
        yield grid, document.single
        rows += document.size


def decode_slices(body: Body, schema: Schema, limits: Limits) -> Iterator[tuple[Batch, Reading]]:
    """One body, as one or more batches that each take little memory to make.

    Bad input is raised, and so voids the slices before it. Rows count from the body's start.
    """
    if len(body.data) > limits.max_body_bytes:
        raise too_many_bytes(limits)
    rows = values = text_bytes = 0
    fields: set[str] = set()
    for grid, single in _grids(body, schema, limits):
        check_rows(rows + grid.size, limits)
        batch, [reading] = _judge(grid, [body], [Reading(grid.size, single)], schema, limits, rows)
        if isinstance(reading, RilletError):
            raise reading
        rows, text_bytes = rows + grid.size, text_bytes + len(grid.pool.data)
        values += max(len(grid.cells.columns), batch.values)
        fields.update(batch.fields)
        if values > limits.max_values:
            raise too_many_values(limits)
        if text_bytes > _TEXT_EXPANSION * limits.max_body_bytes:
            raise too_many_bytes(limits)
        if (
            len(fields) > limits.max_fields
            and len({*map(source_field, fields)}) > limits.max_fields
        ):
            raise too_many_fields(limits)
        yield batch, reading


def _decode_documents(
    group: list[tuple[Body, Document | RilletError]], schema: Schema, limits: Limits
) -> _Decoded:
    packed, rows = bytearray(), 0
    outcomes: list[Outcome] = []
    problems = {}
    for _, document in group:
        if isinstance(document, RilletError):
            outcomes.append(document)
            continue
        if document.problems:
            problems.update({rows + row: why for row, why in document.problems.items()})
        outcomes.append(_ONE_OBJECT if document.single else Reading(document.size))
        packed += document.packed
        rows += document.size
    try:
        grid = flatten(packed, rows, limits)
        grid.problems.update(problems)
        return _judge(grid, [body for body, _ in group], outcomes, schema, limits)
    except TooLarge as error:
        if len(group) == 1:
            return _decode_documents([(group[0][0], error)], schema, limits)
    # The limits hold for each body, not for the group.
    middle = len(group) // 2
    first, early = _decode_documents(group[:middle], schema, limits)
    second, late = _decode_documents(group[middle:], schema, limits)
    return Batch.concat([first, second]), early + late


def _judge(
    grid: Grid,
    bodies: list[Body],
    outcomes: list[Outcome],
    schema: Schema,
    limits: Limits,
    rows_before: int = 0,
) -> _Decoded:
    """Takes out bad rows, or their whole bodies, so that the batch holds no trace of them."""
    result = assemble(grid, schema, limits)
    if isinstance(result, Batch):
        return result, outcomes
    kept = np.ones(grid.size, np.bool_)
    kept[result.rows] = False
    starts = np.cumsum([0, *(each.size if isinstance(each, Reading) else 0 for each in outcomes)])
    bounds = np.searchsorted(result.rows, starts)
    for index in np.flatnonzero(np.diff(bounds)).tolist():
        start, stop = starts[index : index + 2].tolist()
        rows = result.rows[bounds[index] : bounds[index + 1]]
        reading = outcomes[index]
        if bodies[index].options.skip_errors and isinstance(reading, Reading):
            skipped = tuple(_refusal(result, row, start - rows_before) for row in rows.tolist())
            outcomes[index] = Reading(reading.size - len(skipped), reading.single, skipped)
        else:
            outcomes[index] = _refusal(result, rows.item(0), start - rows_before)
            kept[start:stop] = False
    batch = assemble(result.grid.take(np.flatnonzero(kept)), schema, limits)
    assert isinstance(batch, Batch), "each row is judged by itself"
    return batch, outcomes


def _refusal(rejection: Rejection, row: int, first_row: int) -> Invalid:
    detail, field = rejection.explain(row)
    return Invalid(detail, row=row - first_row + 1, field=field)


def warm() -> None:
    """Compiles, or loads, every kernel of the decoder."""
    roles = (
        Role("event_id", ("id",), "id"),
        Role("target", ("y",), "label"),
        Role("weight", ("w",), "number", is_shared=True),
    )
    events = '[{"id": 1, "y": 1, "w": 1, "c": 1, "a": 1, "b": ["\u00e9"]}, {"a": 1, "A": 1}]'
    decode([Body(events.encode(), options=ReadOptions(skip_errors=True))], Schema(roles), Limits())
    list(array_slices(b"[]"))


def warm_tables() -> None:
    """Likewise for tables, which also imports PyArrow."""
    decode([Body(b"a,b\n1.5,c\n", CSV)], Schema(), Limits())
