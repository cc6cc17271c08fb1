"""Request bodies in, one Batch out."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np

from rillet.errors import Invalid, Malformed, RilletError
from rillet.events.batch import Batch, Label, Labels, Sparse
from rillet.events.body import Body, Reading
from rillet.events.schema import Schema, derived_field, normal_text
from rillet.events.texts import Texts, hash_text, starts_of
from rillet.limits import Limits

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_hash = lru_cache(1 << 18)(hash_text)


def _flat(event: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in event.items():
        name = prefix + normal_text(key)
        if isinstance(value, dict):
            yield from _flat(value, name + ".")
        elif isinstance(value, list) and value and not isinstance(value[0], str):
            yield from ((f"{name}[{i}]", item) for i, item in enumerate(value))
        else:
            yield name, value


def _value(value: Any) -> Any:
    if not isinstance(value, str):
        return None if value != value else value
    text = normal_text(value)
    if _NUMBER.fullmatch(text):
        return float(text)
    if _DATE.match(text):
        return datetime.fromisoformat(text.upper())
    words = {"": None, "na": None, "n/a": None, "nan": None, "true": True, "false": False}
    return words.get(text, text)


def _id(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _row(event: dict[str, Any], schema: Schema, row: int) -> tuple[Any, Any, Any]:
    cells = dict(_flat(event))
    roles: dict[str, Any] = {}
    for role in schema.roles:
        raw = cells.get(role.fields[0])
        value = _value(raw)
        if role.type == "id":
            value = "|".join(_id(cells.get(name)) for name in role.fields).strip("|") or None
        elif role.type == "label" and isinstance(value, str):
            value = str(raw).strip()
        elif role.type == "label" and isinstance(value, float):
            value = int(value)
        elif isinstance(value, datetime):
            value = value.replace(tzinfo=value.tzinfo or UTC).timestamp()
        if value is None and role.required:
            raise Invalid(f"{role.fields[0]} is missing", row=row, field=role.fields[0])
        roles[role.name] = value
    unread = schema.ignore | {name for role in schema.roles for name in role.fields}
    declared = dict(schema.declared)
    numbers: list[tuple[str, float]] = []
    tokens: list[tuple[str, int]] = []
    for name, raw in cells.items():
        if name in unread or not schema.features or raw is None or raw == "":
            continue
        if declared.get(name) == "set" and isinstance(raw, str):
            raw = raw.split("|")
        if isinstance(raw, list):
            tokens += [(name, _hash(normal_text(item))) for item in raw]
            if not raw and declared.get(name) == "set":
                numbers.append((derived_field(name, "empty"), 1.0))
            continue
        as_text = declared.get(name) in ("category", "text")
        value = normal_text(_id(raw)) if as_text else _value(raw)
        if isinstance(value, str):
            tokens.append((name, _hash(value)))
            words = re.findall(r"[^\W_]+", value)
            if len(words) > 1 and declared.get(name) != "category":
                tokens += [(derived_field(name, "words"), _hash(word)) for word in words]
        elif isinstance(value, datetime):
            tokens.append((derived_field(name, "hour"), _hash(str(value.hour))))
            tokens.append((derived_field(name, "weekday"), _hash(str(value.weekday()))))
            day = (value.hour * 3600 + value.minute * 60 + value.second) / 86400
            year = (value.timetuple().tm_yday - 1 + day) / 365.25
            for part, turn in ("day", day), ("week", (value.weekday() + day) / 7), ("year", year):
                if not schema.non_negative:
                    numbers.append((derived_field(name, f"{part}_sin"), math.sin(math.tau * turn)))
                    numbers.append((derived_field(name, f"{part}_cos"), math.cos(math.tau * turn)))
        elif value is not None:
            if math.isinf(value) or (schema.non_negative and value < 0):
                raise Invalid(f"{name} cannot be {value}", row=row, field=name)
            numbers.append((name, value + 0.0))
    return roles, sorted(numbers), sorted(tokens)


def decode(
    bodies: Sequence[Body], schema: Schema, limits: Limits
) -> tuple[Batch, list[Reading | RilletError]]:
    rows: list[Any] = []
    readings: list[Reading | RilletError] = []
    for body in bodies:
        try:
            if "csv" in body.content_type:
                events: Any = list(csv.DictReader(io.StringIO(body.data.decode())))
            else:
                events = json.loads(body.data)
            single = isinstance(events, dict)
            read = [_row(e, schema, i) for i, e in enumerate([events] if single else events, 1)]
            rows += read
            readings.append(Reading(len(read), single))
        except RilletError as error:
            readings.append(error)
        except (ValueError, TypeError, AttributeError) as error:
            readings.append(Malformed(str(error)))
    fields = sorted({name for row in rows for part in row[1:] for name, _ in part})
    column = {name: index for index, name in enumerate(fields)}

    def sparse(part: int, dtype: type) -> Sparse:
        return Sparse(
            starts_of(np.array([len(row[part]) for row in rows], np.int64)),
            np.array([column[name] for row in rows for name, _ in row[part]], np.int32),
            np.array([value for row in rows for _, value in row[part]], dtype),
        )

    batch = Batch(len(rows), fields, sparse(1, np.float64), sparse(2, np.uint64))
    for role in schema.roles:
        values = [row[0][role.name] for row in rows]
        if role.type == "id":
            batch.ids[role.name] = Texts.of(value or "" for value in values)
        elif role.type == "label":
            known: dict[tuple[type, Label], int] = {}
            codes = [-1 if v is None else known.setdefault((type(v), v), len(known)) for v in values]
            batch.labels = Labels([v for _, v in known], np.array(codes, np.int32))
        else:
            batch.amounts[role.name] = np.array(values, np.float64)
    return batch, readings


def warm() -> None:
    hash_text("")
