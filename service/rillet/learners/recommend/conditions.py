"""Conditions on catalogue fields, as `where` and `boost` give them."""

import math
from typing import Any, NamedTuple

import msgspec
import numpy as np

from rillet.events.bounds import shown
from rillet.events.cells import SHARED_TEXTS
from rillet.events.schema import normal_text
from rillet.events.texts import Texts
from rillet.events.values import BOOLEAN, NUMBER, TIMESTAMP, read_values
from rillet.kernels import F64
from rillet.learners.recommend.attributes import ALIASES

MAX_CONDITIONS = 16
MAX_VALUES = 1000
MAX_BOOSTS = 16
MAX_FACTOR = 1e6
MAX_TEXT = 512


class Condition(NamedTuple):
    """It holds for an item if any of the item's values meets it."""

    field: str
    texts: tuple[str, ...] = ()
    numbers: tuple[float, ...] = ()
    booleans: tuple[bool, ...] = ()
    bounds: tuple[float, float] | None = None
    """Both are included."""


class Boost(NamedTuple):
    where: tuple[Condition, ...]
    factor: float


def as_numbers(texts: list[str]) -> F64:
    """What each would be in an event: a number, a boolean, a time in seconds, or else NaN."""
    values, _ = read_values(Texts.concat([SHARED_TEXTS, Texts.of(texts)]))
    is_read = np.isin(values.kinds, (NUMBER, BOOLEAN, TIMESTAMP))
    return np.where(is_read, values.numbers, np.nan)[len(SHARED_TEXTS.starts) - 1 :]


def field_name(name: str) -> str:
    name = normal_text(name)
    return ALIASES.get(name, name)


def _from_json(given: Any) -> Any:
    try:
        return msgspec.json.decode(given) if isinstance(given, str) else given
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"this must be JSON: {error}") from None


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e300


def _bound(field: str, given: Any, default: float) -> float:
    if given is None:
        return default
    number = float(as_numbers([given])[0]) if isinstance(given, str) else given
    if not _is_number(number):
        raise ValueError(f"min and max of {shown(field)} must be numbers or ISO dates")
    return float(number)


def _condition(name: str, given: Any) -> Condition:
    if not 0 < len(field := field_name(name)) <= MAX_TEXT:
        raise ValueError(f"a field's name has 1 to {MAX_TEXT} characters")
    if isinstance(given, dict):
        if not given or given.keys() - {"min", "max"}:
            raise ValueError(f"a range of {shown(field)} has min, max or both, and nothing else")
        low = _bound(field, given.get("min"), -math.inf)
        high = _bound(field, given.get("max"), math.inf)
        if low > high:
            raise ValueError(f"min of {shown(field)} is above its max")
        return Condition(field, bounds=(low, high))
    values = given if isinstance(given, list) else [given]
    if len(values) > MAX_VALUES:
        raise ValueError(f"{shown(field)} can have at most {MAX_VALUES:,} values")
    texts = tuple(value for value in values if isinstance(value, str))
    numbers = tuple(float(value) for value in values if _is_number(value))
    booleans = tuple(value for value in values if isinstance(value, bool))
    if len(texts) + len(numbers) + len(booleans) < len(values):
        raise ValueError(
            f"{shown(field)} must be a text, a number, true or false, a list of those, or a range"
            ' such as {"min": 5, "max": 20}'
        )
    return Condition(field, texts, numbers, booleans)


def parse_where(given: Any) -> tuple[Condition, ...]:
    given = _from_json(given)
    if given is None:
        return ()
    if not isinstance(given, dict) or len(given) > MAX_CONDITIONS:
        raise ValueError(
            f'this must be an object of up to {MAX_CONDITIONS} fields, such as {{"brand": "Acme"}}'
        )
    return tuple(_condition(*pair) for pair in given.items())


def _boost(given: Any) -> Boost:
    if not isinstance(given, dict) or given.keys() != {"where", "factor"}:
        raise ValueError('each boost is an object such as {"where": {"sale": true}, "factor": 2}')
    if not (_is_number(given["factor"]) and 0 <= given["factor"] <= MAX_FACTOR):
        raise ValueError(f"a factor is a number from 0 to {MAX_FACTOR:,.0f}")
    return Boost(parse_where(given["where"]), float(given["factor"]))


def parse_boosts(given: Any) -> tuple[Boost, ...]:
    given = _from_json(given)
    boosts = [] if given is None else given if isinstance(given, list) else [given]
    if len(boosts) > MAX_BOOSTS:
        raise ValueError(f"a list can have at most {MAX_BOOSTS} boosts")
    return tuple(map(_boost, boosts))
