"""What a body is told when it passes a limit, whatever its format."""

from rillet.errors import TooLarge
from rillet.events.schema import normal_text
from rillet.limits import Limits

_SHOWN_CHARACTERS = 60


def check_rows(rows: int, limits: Limits) -> None:
    if rows > limits.max_rows:
        raise TooLarge(f"a request holds at most {limits.max_rows:,} events; send fewer at a time")


def too_many_fields(limits: Limits) -> TooLarge:
    return TooLarge(
        f"a request holds at most {limits.max_fields:,} distinct fields,"
        " counting each element of a vector"
    )


def too_many_values(limits: Limits) -> TooLarge:
    return TooLarge(
        f"a request holds at most {limits.max_values:,} numbers, categories and words;"
        " send fewer events at a time"
    )


def too_many_bytes(limits: Limits) -> TooLarge:
    return TooLarge(f"a body holds at most {limits.max_body_bytes:,} bytes once unpacked")


def too_deep(limits: Limits) -> str:
    return f"objects and lists nest at most {limits.max_depth} levels deep in an event"


def field_name(parent: str | None, key: str, max_name_bytes: int) -> str:
    """In normal form. A name that is too long stays so, but is cut before children copy it."""
    name = normal_text(key) if parent is None else f"{parent}.{normal_text(key)}"
    return name[: max_name_bytes + 1]


def shown(text: str) -> str:
    """A user's text as error messages quote it."""
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "...")


def too_large_event(limits: Limits) -> TooLarge:
    return TooLarge(f"one event holds at most {limits.max_event_bytes:,} bytes")
