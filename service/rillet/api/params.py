"""The query parameters of the routes that take events."""

from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import parse_qsl

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rillet.errors import Invalid
from rillet.events.body import ReadOptions, split_columns

Params = TypeVar("Params", bound=BaseModel)
MAX_QUERY_PAIRS = 10_000


class ReadParams(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    on_error: Literal["fail", "skip"] = Field(
        "fail", description="`skip` takes the good rows and lists the others."
    )
    delimiter: str | None = Field(
        None,
        max_length=16,
        description="A CSV body's separator: a character, `tab`, `whitespace` or `::`.",
    )
    columns: str | None = Field(
        None, description="Names the fields of a CSV body that has no header, as in `a,b,c`."
    )
    decimal: Literal[".", ","] | None = Field(None, description="A CSV body's decimal mark.")
    date_format: str | None = Field(
        None, max_length=64, description="A CSV body's dates, such as `%d/%m/%Y`."
    )

    @cached_property
    def options(self) -> ReadOptions:
        dialect = self.delimiter, self.decimal, self.date_format, split_columns(self.columns)
        return ReadOptions(self.on_error == "skip", *dialect)


class LearnParams(ReadParams):
    predict: bool = Field(False, description="Also gives each event's prediction from before it.")
    upload: str | None = Field(
        None, min_length=1, max_length=128, description="Names the file that these rows are from."
    )
    offset: int = Field(0, ge=0, lt=2**53, description="How many of its rows come before these.")
    mark: str = Field("", max_length=128, description="Kept with the upload, for the sender.")


class ChallengerParams(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    challenger: str | None = Field(
        None, max_length=128, description="Names the challenger that is to answer."
    )


class PredictParams(ReadParams, ChallengerParams):
    remember: bool = Field(False, description="Keeps each event for a late label.")
    explain: bool = Field(False, description="Adds the fields that moved a prediction most.")
    reconstruct: bool = Field(False, description="Adds a `pca` or `nmf` reconstruction.")

    @cached_property
    def asked(self) -> dict[str, Any]:
        """What differs from a plain prediction."""
        asked = {"detail": self.explain or self.reconstruct, "challenger": self.challenger}
        return {name: value for name, value in asked.items() if value}


def invalid_parameter(error: Any) -> Invalid:
    """From one of Pydantic's errors."""
    names = [part for part in error["loc"] if isinstance(part, str)]
    name = names[-1] if names else "the request"
    cause = "is not a parameter here" if error["type"] == "extra_forbidden" else error["msg"]
    return Invalid(f"{name[:80]}: {cause}", field=name[:80])


def validated(kind: type[Params], given: dict[str, Any]) -> Params:
    try:
        return kind.model_validate(given)
    except ValidationError as failure:
        raise invalid_parameter(failure.errors()[0]) from None


def from_query(kind: type[Params], query: bytes) -> Params:
    """A repeated name gives a list, and an empty value counts as left out."""
    given: dict[str, list[str]] = {}
    try:
        for name, value in parse_qsl(
            query.decode(), errors="strict", max_num_fields=MAX_QUERY_PAIRS
        ):
            given.setdefault(name, []).append(value)
    except ValueError:
        raise Invalid(f"the query must be UTF-8, with at most {MAX_QUERY_PAIRS} values") from None
    return validated(kind, {name: v if len(v) > 1 else v[0] for name, v in given.items()})


cached_params = from_query if TYPE_CHECKING else lru_cache(256)(from_query)
