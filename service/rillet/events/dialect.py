"""Settles one file's decimal mark and date order, and rewrites its numbers and dates to suit."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rillet.errors import Invalid
from rillet.events.body import ReadOptions
from rillet.events.bounds import shown
from rillet.events.float_ids import IdColumns
from rillet.events.notation import (
    Dates,
    Numbers,
    as_floats,
    is_date,
    is_iso_date,
    is_number,
    map_distinct,
    shared_unit,
    stated_date,
)
from rillet.events.rows import PROBLEM_COLUMN
from rillet.events.schema import Schema, id_fields, normal_text, verbatim_fields
from rillet.limits import MIB

_SAMPLE_SIZE = 24
"""A column holds numbers or dates if most of this many values, spread over it, do."""
_MAX_SAMPLED_CHARACTERS = 100
_MAX_HELD_BYTES = 256 * MIB
"""How far a file is read ahead for a value that settles a doubt."""
_NOT_AVAILABLE = frozenset({"", "na", "n/a", "nan"})
_DECLARE = "declare the field a category in the spec's features"
_DIGIT = re.compile(r"\d")
_CODE = r"^(0\d+|\d{16,})$"
"""Digits that a number would not give back, as in a SKU or a barcode."""

_Rewrite = Callable[[], pa.Array]
"""Gives a column in standard notation, once the dialect is settled."""


class _Question:
    """One choice between two readings, which any value that allows only one of them settles."""

    def __init__(self, readings: dict[str, str], remedy: str, stated: str | None) -> None:
        self.readings = readings
        self.remedy = f"{remedy}, or {_DECLARE}"
        self.stated = stated is not None
        self.answer = stated
        self.witness = ""
        self.doubt: Invalid | None = None

    def prove(self, answer: str, value: str, field: str, row: int) -> None:
        if self.answer is None:
            self.answer, self.witness, self.doubt = answer, f"{shown(value)} in row {row}", None
        elif answer != self.answer and not self.stated:
            raise Invalid(
                f"{shown(value)} in row {row} has {self.readings[answer]}, but {self.witness} has"
                f" {self.readings[self.answer]}; {self.remedy}",
                row=row,
                field=field,
            )

    def question(self, value: str, field: str, row: int) -> None:
        if self.answer is None and self.doubt is None:
            self.doubt = Invalid(
                f"{shown(value)} in row {row} may have {' or '.join(self.readings.values())},"
                f" and no other value tells which; {self.remedy}",
                row=row,
                field=field,
            )


def _stated_order(date_format: str | None) -> str | None:
    if date_format is None:
        return None
    try:
        datetime.strptime(datetime.now(UTC).strftime(date_format), date_format)
        day, month = (re.search(pattern, date_format) for pattern in ("%d", "%[mbB]"))
    except (ValueError, re.error):
        day = month = None
    if not (day and month) or len(date_format) > _MAX_SAMPLED_CHARACTERS:
        raise Invalid(
            f"date_format must be a pattern such as %d/%m/%Y; received {shown(date_format)}"
        )
    return "day_first" if day.start() < month.start() else "month_first"


class Dialect:
    """Takes the tables of one file or body in turn."""

    def __init__(self, options: ReadOptions, schema: Schema, delimiter: str | None) -> None:
        """A spreadsheet has no `delimiter`, and its cells of numbers show no decimal mark."""
        if options.decimal not in (None, ".", ","):
            raise Invalid(f"decimal must be '.' or ','; received {shown(options.decimal or '')}")
        self.verbatim, self.keeps_text = verbatim_fields(schema), schema.keeps_text
        self.ids = IdColumns(id_fields(schema) if delimiter else frozenset())
        self.delimited = delimiter is not None
        self.date_format = options.date_format
        # Semicolons are the habit of places where 1.234 is over a thousand.
        self.doubtful_marks = ".," if delimiter == ";" else ","
        self.mark = _Question(
            {".": "a decimal point", ",": "a decimal comma"},
            "state the decimal parameter as '.' or ','",
            options.decimal,
        )
        self.order = _Question(
            {"day_first": "the day first", "month_first": "the month first"},
            "state the date_format parameter, such as %d/%m/%Y or %m/%d/%Y",
            _stated_order(options.date_format),
        )
        self.rows = 0

    def standardise(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """Holds tables back for as long as a value in them could be read in two ways."""
        held: list[pa.Table] = []
        for table in tables:
            rewrites = self._study(table)
            self.rows += len(table)
            if self.mark.doubt or self.order.doubt:
                held.append(table)
                if sum(each.nbytes for each in held) > _MAX_HELD_BYTES:
                    break
                continue
            # Their rewrites were not kept, since those take more memory than the tables.
            self.rows -= len(table) + sum(map(len, held))
            while held:
                yield self._finished(held[0], self._study(held.pop(0)))
            yield self._finished(table, rewrites)
        if doubt := self.mark.doubt or self.order.doubt:
            raise doubt

    def _finished(self, table: pa.Table, rewrites: dict[int, _Rewrite]) -> pa.Table:
        table = self.ids.marked(_rewritten(table, rewrites), self.rows)
        self.rows += len(table)
        return table

    def _study(self, table: pa.Table) -> dict[int, _Rewrite]:
        rewrites = {}
        for at, (key, kind) in enumerate(zip(table.column_names, table.schema.types, strict=True)):
            is_text = pa.types.is_string(kind)
            if not is_text and (self.mark.answer == "." or not self.delimited):
                continue
            field = normal_text(key)
            if field in self.verbatim or key == PROBLEM_COLUMN or not field:
                continue
            if is_text:
                if rewrite := self._study_text(table.column(at).combine_chunks(), field):
                    rewrites[at] = rewrite
            elif pa.types.is_float64(kind):
                self._study_floats(table.column(at), field)
        return rewrites

    def _study_floats(self, column: pa.ChunkedArray, field: str) -> None:
        numbers = column.slice(0, _SAMPLE_SIZE).to_numpy()
        for row in np.flatnonzero(numbers > np.floor(numbers))[:1].tolist():
            self.mark.prove(".", str(numbers[row]), field, self.rows + row + 1)

    def _study_text(self, texts: pa.Array, field: str) -> _Rewrite | None:
        given = texts.drop_null()
        spread = np.arange(0, len(given), len(given) // _SAMPLE_SIZE + 1)
        sample = [
            text[:_MAX_SAMPLED_CHARACTERS]
            for text in given.take(spread).to_pylist()
            if text.strip().lower() not in _NOT_AVAILABLE
        ]
        figures = [text for text in sample if _DIGIT.search(text)]

        def mostly(fits: Callable[[str], object]) -> bool:
            return 2 * sum(bool(fits(text)) for text in figures) > len(sample)

        if self.date_format:
            convert = functools.partial(stated_date, date_format=self.date_format)
            if mostly(convert):
                others = self._study_dates(texts, field)
                return lambda: pc.coalesce(map_distinct(texts, convert), others())
        if mostly(is_number):
            if self.keeps_text and pc.any(pc.match_substring_regex(given, _CODE)).as_py():
                return None
            return self._study_numbers(texts, field)
        if not all(map(is_iso_date, figures)) and mostly(is_date):
            return self._study_dates(texts, field)
        if unit := shared_unit(sample):
            row = self.rows + pc.index(texts, sample[0]).as_py() + 1
            raise Invalid(
                f"{shown(sample[0])} in row {row} may be a number or a category; remove the"
                f" {shown(unit)} from the column, or {_DECLARE}",
                row=row,
                field=field,
            )
        return None

    def _study_numbers(self, texts: pa.Array, field: str) -> _Rewrite:
        answer = self.mark.answer
        # A column without points reads the same under either mark, unless it has commas.
        if answer or b"." not in texts.buffers()[-1].to_pybytes():
            floats = as_floats(texts, answer or ".")
            if floats is not None:
                return lambda: floats
        numbers = Numbers(texts)
        fits = numbers.fits
        for mark, other in permutations(fits):
            marked = numbers.containing(mark)
            if found := self._first(texts, pc.and_(marked, pc.and_not(fits[mark], fits[other]))):
                self.mark.prove(mark, found[0], field, found[1])
            doubtful = pc.and_(marked, fits[other])
            if mark in self.doubtful_marks and (found := self._first(texts, doubtful)):
                self.mark.question(found[0], field, found[1])
        return lambda: numbers.standard(self.mark.answer or ".")

    def _study_dates(self, texts: pa.Array, field: str) -> _Rewrite:
        dates = Dates(texts)
        days = dates.days
        for order, other in permutations(days):
            only = pc.and_(days[order].is_valid(), days[other].is_null())
            if found := self._first(texts, only):
                self.order.prove(order, found[0], field, found[1])
        if found := self._first(texts, pc.not_equal(*days.values())):
            self.order.question(found[0], field, found[1])
        return lambda: dates.standard(self.order.answer or "day_first")

    def _first(self, texts: pa.Array, mask: pa.Array) -> tuple[str, int] | None:
        """The first text that the mask picks, and its row in the file."""
        at = pc.index(mask, True).as_py()
        return None if at < 0 else (texts[at].as_py(), self.rows + at + 1)


def _rewritten(table: pa.Table, rewrites: dict[int, _Rewrite]) -> pa.Table:
    if not rewrites:
        return table
    columns = [rewrites[at]() if at in rewrites else each for at, each in enumerate(table.columns)]
    return pa.table(columns, names=table.column_names)
