"""Request bodies in, one Batch out."""

from collections.abc import Sequence

import numpy as np

from rillet.errors import Invalid, RilletError, TooLarge
from rillet.events.assemble import Rejection, assemble
from rillet.events.batch import Batch
from rillet.events.body import Body, Reading, ReadOptions
from rillet.events.bounds import too_many_bytes
from rillet.events.cells import Grid
from rillet.events.documents import Document, read_json, read_json_lines
from rillet.events.flatten import flatten
from rillet.events.formats import CSV, JSON, JSON_LINES, format_of
from rillet.events.schema import Role, Schema
from rillet.limits import Limits

Outcome = Reading | RilletError
_Decoded = tuple[Batch, list[Outcome]]

_ONE_OBJECT = Reading(1, single=True)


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
            read = _read(body, schema, limits)
            if isinstance(read, Document):
                waiting.append((body, read))
                continue
            decoded = _judge(read, [body], [Reading(read.size)], schema, limits)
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


def _read(body: Body, schema: Schema, limits: Limits) -> Document | Grid:
    if len(body.data) > limits.max_body_bytes:
        raise too_many_bytes(limits)
    kind, charset = format_of(body.content_type)
    if kind == JSON:
        return read_json(body.data, limits)
    if kind == JSON_LINES:
        return read_json_lines(body.data, body.options.skip_errors, limits)
    # PyArrow is slow to import, and many servers never see a table.
    from rillet.events.table_bodies import read_table

    return read_table(body, kind, charset, schema, limits)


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
    grid: Grid, bodies: list[Body], outcomes: list[Outcome], schema: Schema, limits: Limits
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
            skipped = tuple(_refusal(result, row, start) for row in rows.tolist())
            outcomes[index] = Reading(reading.size - len(skipped), reading.single, skipped)
        else:
            outcomes[index] = _refusal(result, rows.item(0), start)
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
        Role("weight", ("w",), "number"),
    )
    events = '[{"id": 1, "y": 1, "w": 1, "c": 1, "a": 1, "b": ["\u00e9"]}, {"a": 1, "A": 1}]'
    decode([Body(events.encode(), options=ReadOptions(skip_errors=True))], Schema(roles), Limits())


def warm_tables() -> None:
    """Likewise for tables, which also imports PyArrow."""
    decode([Body(b"a,b\n1.5,c\n", CSV)], Schema(), Limits())
