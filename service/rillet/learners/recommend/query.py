"""What can be asked of a recommender, in a query string or as JSON."""

import math
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)

from rillet.events.timestamps import unix_seconds
from rillet.learners.recommend.conditions import (
    MAX_TEXT,
    Boost,
    Condition,
    as_numbers,
    field_name,
    parse_boosts,
    parse_where,
)
from rillet.learners.recommend.history import MAX_U32

MAX_PAGE = 1000
MAX_OFFSET = 10_000
MAX_LISTED = 10_000
MAX_CATEGORY_FILTERS = 100
MAX_FIELDS = 64
MAX_CAPPED_PAGES = 100
MAX_PLACES = 200_000
"""In all the lists of one request."""
_OWN_KEYS = {"score", "because"}


def _as_text(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (int, float) else value


def _as_list(value: object) -> object:
    return value if value is None or isinstance(value, list | tuple) else [value]


def _as_time(given: Any) -> int | None:
    if given is None:
        return None
    number = as_numbers([str(given)])[0] if type(given) in (int, float, str) else math.nan
    if not 0 <= (seconds := unix_seconds(float(number))) <= MAX_U32:
        raise ValueError("this must be a Unix time or an ISO date, from 1970 to 2105")
    return int(seconds)


def _as_fields(given: Any) -> tuple[tuple[str, str], ...]:
    """Each as it was spelled, and as the catalogue knows it."""
    texts = [] if given is None else given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError("these must be the names of catalogue fields")
    names = [name.strip() for text in texts for name in text.split(",") if name.strip()]
    if len(names) > MAX_FIELDS or any(len(name) > MAX_TEXT for name in names):
        raise ValueError(f"give at most {MAX_FIELDS} names, of up to {MAX_TEXT} characters")
    if taken := _OWN_KEYS.intersection(names):
        raise ValueError(
            f"a list has a {min(taken)} of its own; spell the field {min(taken).title()}"
        )
    return tuple((name, field_name(name)) for name in names if name != "item")


def _read_by(parse: Any, schema: dict[str, Any]) -> tuple[Any, Any]:
    return PlainValidator(parse), WithJsonSchema(schema)


_WHERE = {"type": "object", "examples": [{"brand": ["Acme"], "price": {"min": 5, "max": 20}}]}
_BOOST = {
    "type": "object",
    "required": ["where", "factor"],
    "properties": {"where": _WHERE, "factor": {"type": "number", "minimum": 0}},
}
Where = Annotated[tuple[Condition, ...], *_read_by(parse_where, _WHERE)]
Boosts = Annotated[tuple[Boost, ...], *_read_by(parse_boosts, {"type": "array", "items": _BOOST})]
Fields = Annotated[
    tuple[tuple[str, str], ...],
    *_read_by(_as_fields, {"type": "array", "items": {"type": "string"}}),
]
Time = Annotated[int | None, *_read_by(_as_time, {"type": ["number", "string"]})]
Id = Annotated[str, StringConstraints(min_length=1, max_length=512), BeforeValidator(_as_text)]
Ids = Annotated[tuple[Id, ...], Field(max_length=MAX_LISTED), BeforeValidator(_as_list)]
Categories = Annotated[
    tuple[Id, ...], Field(max_length=MAX_CATEGORY_FILTERS), BeforeValidator(_as_list)
]


class Page(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    n: int = Field(default=10, ge=1, le=MAX_PAGE, description="How many items to return.")
    offset: int = Field(default=0, ge=0, le=MAX_OFFSET, description="How many of the best to skip.")
    exclude: Ids = Field(default=(), description="Items to leave out.")
    category: Categories = Field(default=(), description="Only items in any of these categories.")
    exclude_category: Categories = Field(default=(), description="Categories to leave out.")
    max_per_category: int | None = Field(
        default=None, ge=1, le=MAX_PAGE, description="Items of one first category on a page."
    )
    where: Where = Field(default_factory=tuple, description="Catalogue conditions; all must hold.")
    boost: Boosts = Field(default=(), description="Factors for the scores of some items.")
    fields: Fields = Field(default=(), description="Catalogue fields to return with each item.")
    timestamp: Time = Field(default=None, description="When the list is for; by default now.")
    candidate: Ids | None = Field(default=None, description="Ranks only these items.")
    user: Id | None = Field(
        default=None, description="Whose list it is; their seen items are left out."
    )
    challenger: str | None = Field(
        default=None, max_length=128, description="Names the challenger that is to answer."
    )
    include_seen: bool = Field(
        default=False, description="Keeps seen and recent items in the list."
    )

    @model_validator(mode="after")
    def _check_depth(self) -> Self:
        if self.max_per_category and self.offset >= MAX_CAPPED_PAGES * self.n:
            raise ValueError(f"with max_per_category, a list has at most {MAX_CAPPED_PAGES} pages")
        return self


class Query(Page):
    recent: Ids = Field(default=(), description="This visit's items, oldest first.")


class BulkQuery(Query):
    users: Ids | None = Field(default=None, description="Makes a list for each of these users.")

    @model_validator(mode="after")
    def _check_users(self) -> Self:
        if self.users is not None and self.user is not None:
            raise ValueError("give user or users, not both")
        if len(self.users or ()) * (self.offset + self.n) > MAX_PLACES:
            raise ValueError(f"users times (offset + n) can be at most {MAX_PLACES:,}")
        return self


class SimilarQuery(Page):
    item: Id = Field(description="The item that the others should resemble.")
