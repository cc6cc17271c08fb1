"""What can be asked of a recommender, in a query string or as JSON."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

MAX_PAGE = 1000
MAX_OFFSET = 10_000
MAX_LISTED = 10_000
MAX_CATEGORY_FILTERS = 100


def _as_text(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (int, float) else value


def _as_list(value: object) -> object:
    return value if value is None or isinstance(value, list | tuple) else [value]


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
    candidate: Ids | None = Field(default=None, description="Ranks only these items.")
    user: Id | None = Field(
        default=None, description="Whose list it is; their seen items are left out."
    )
    include_seen: bool = Field(
        default=False, description="Keeps seen and recent items in the list."
    )


class Query(Page):
    recent: Ids = Field(default=(), description="This visit's items, oldest first.")


class SimilarQuery(Page):
    item: Id = Field(description="The item that the others should resemble.")
