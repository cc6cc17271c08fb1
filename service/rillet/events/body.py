"""What goes into the decoder, and what it says about each request."""

from typing import NamedTuple

from rillet.errors import Invalid


class ReadOptions(NamedTuple):
    skip_errors: bool = False
    delimiter: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    columns: tuple[str, ...] = ()
    """The names of the fields, for a table that has no header."""


class Body(NamedTuple):
    data: bytes
    content_type: str = ""
    """The header as it was sent, parameters included."""
    options: ReadOptions = ReadOptions()


class Reading(NamedTuple):
    """One accepted body: its rows are the next `size` of the batch."""

    size: int
    single: bool = False
    """The body was one JSON object, not a collection."""
    skipped: tuple[Invalid, ...] = ()
    """One error for each row left out, in row order."""


def split_columns(listed: str | None) -> tuple[str, ...]:
    return tuple(name.strip() for name in listed.split(",")) if listed else ()
