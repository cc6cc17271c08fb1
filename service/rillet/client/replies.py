"""The shapes of the service's JSON replies."""

from typing import Any, Literal, NotRequired, TypedDict

Json = dict[str, Any]

Prediction = Json
"""Its keys depend on the model's kind."""


class Skipped(TypedDict):
    detail: str
    row: int
    field: NotRequired[str]


class _Written(TypedDict):
    skipped: NotRequired[list[Skipped]]
    duplicate: NotRequired[bool]


class Learned(_Written):
    learned: int
    events: int
    """The model's total."""
    deduplicated: NotRequired[int]
    gaps: NotRequired[int]
    predictions: NotRequired[list[Prediction | None]]


class Labelled(_Written):
    learned: int
    events: int
    unknown: list[str]


class Upserted(_Written):
    upserted: int
    items: int
    """The catalogue's size."""


class ModelInfo(TypedDict):
    name: str
    spec: Json
    events: int
    metrics: Json
    memory_bytes: int
    stale: NotRequired[bool]


class ScoredItem(TypedDict):
    """It also holds each of the `fields` that were asked for."""

    item: str
    score: float
    because: NotRequired[list[str]]


class _Filtered(TypedDict):
    unknown_fields: NotRequired[list[str]]
    """Those in conditions that no item has."""
    resend: NotRequired[Json]
    """How many items, stored by an earlier release, must be sent again for which fields."""
    stale: NotRequired[bool]


class Items(_Filtered):
    items: list[ScoredItem]
    strategy: str


class Recommendations(Items):
    visit: Literal["current", "new"]


class UserList(Recommendations):
    user: str


class Lists(_Filtered):
    lists: list[UserList]


class CataloguePage(TypedDict):
    items: list[Json]
    total: int
    next: int | None
    """The offset of the following page."""


class Reason(TypedDict):
    field: str
    share: float
    value: NotRequired[float]
    expected: NotRequired[float]


class Anomaly(TypedDict):
    id: int
    time: str
    event_id: str | None
    key: str | None
    score: float
    reasons: list[Reason]


class Challenger(TypedDict):
    name: str
    spec: Json
    events: int
    metrics: Json
    comparison: Json
    verdict: str


class Snapshot(TypedDict):
    tag: str
    events: int
    time: str
    size_bytes: int


class Upload(TypedDict):
    rows: int
    learned: int
    mark: str


class Backup(TypedDict):
    models: list[str]
    left_out: list[str]
    """Those that could not be saved when an incomplete backup was made."""
