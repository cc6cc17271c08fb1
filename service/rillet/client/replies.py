"""The shapes of the service's JSON replies."""

from typing import Any, NotRequired, TypedDict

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
    item: str
    score: float


class Items(TypedDict):
    items: list[ScoredItem]
    stale: NotRequired[bool]


class Recommendations(Items):
    strategy: str


class Reason(TypedDict):
    field: str
    share: float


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
