"""Python, NumPy and pandas values as JSON and as ids."""

import json
import math
import re
import struct
import sys
from collections.abc import Mapping
from datetime import date, timedelta
from typing import Any
from urllib.parse import quote

import msgspec

from rillet.errors import Invalid

_INFINITIES = struct.pack(">d", math.inf), struct.pack(">d", -math.inf)
_ISO_DURATION = re.compile(rb"P(?:T[\d.]+S|\d+D)")


def _builtin(value: Any) -> Any:
    """One step toward a type that JSON has. Neither library is loaded unless the caller has it."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if pandas and (value is pandas.NA or value is pandas.NaT):
        return None
    if numpy and isinstance(value, numpy.ndarray | numpy.generic):
        if value.dtype.kind == "m":
            value = value / numpy.timedelta64(1, "s")
        elif value.dtype.kind == "M":
            value = value.astype("datetime64[us]")
        elif value.dtype == numpy.longdouble:
            value = value.astype(float)
        return value.tolist()
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping) or (pandas and isinstance(value, pandas.Series)):
        return dict(value.items())
    for base in float, int, str:
        if isinstance(value, base):
            return base(value)
    raise TypeError(f"a value of type {type(value).__name__} has no JSON form")


_as_json = msgspec.json.Encoder(enc_hook=_builtin).encode
_as_binary = msgspec.msgpack.Encoder(enc_hook=_builtin).encode


def _may_hold_infinity(content: Any) -> bool:
    """Searching the binary form is many times quicker than visiting each value."""
    try:
        return any(map(_as_binary(content).__contains__, _INFINITIES))
    except OverflowError:
        return True


def plain(content: Any) -> Any:
    """With only the types that JSON has. A duration becomes seconds, as it does in a table."""
    return json.loads(to_json(content))


def to_json(content: Any) -> bytes:
    try:
        data = _as_json(content)
        # The fast encoder would pass an infinity off as missing, and a duration as text.
        if (b"null" in data and _may_hold_infinity(content)) or _ISO_DURATION.search(data):
            kept = msgspec.to_builtins(content, builtin_types=[timedelta], enc_hook=_builtin)
            return json.dumps(kept, default=_builtin).encode()
    except (TypeError, UnicodeError, RecursionError) as error:
        raise Invalid(f"this cannot be sent: {error}") from None
    return data


def as_text(value: Any) -> str | None:
    """The text that the service reads as it would read the value itself; None if it is missing."""
    if type(value) not in (str, int, float, bool):
        value = plain(value)
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return None
    return json.dumps(int(value) if type(value) is float and value.is_integer() else value)


def path_segment(name: Any) -> str:
    if not (text := as_text(name)):
        raise Invalid("a name or id must not be empty")
    # A segment of bare dots would be taken for a step within the path.
    return quote(text, safe="", errors="surrogateescape").replace(".", "%2E")
