"""The operations on an anomaly model's incidents, flagged events, keys and forecasts."""

from datetime import datetime
from typing import Any, Literal, TypedDict

from rillet.client.operations import Id, Operations
from rillet.client.replies import Anomaly, Json
from rillet.client.rows import model_path
from rillet.client.steps import Operation, Steps
from rillet.client.values import as_text

State = Literal["open", "resolved"]
Time = datetime | str | float
"""Without an offset it is in UTC."""
KEYS_PER_PAGE = 1000


class Incident(TypedDict):
    id: int
    key: str | None
    state: State
    cause: Literal["high", "low", "flat", "erratic", "unusual", "silent"]
    started: str
    opened: str
    ended: str | None
    field: str | None
    value: float | None
    expected: float | None
    severity: float


class Key(TypedDict):
    key: str | None
    last_seen: str
    interval_s: float | None
    has_open_incident: bool


class Step(TypedDict):
    timestamp: str | None
    value: float
    low: float
    high: float


def filters(key: Id | None, since: Time | None = None, **others: Any) -> Json:
    """As the query has them."""
    time = since.isoformat() if isinstance(since, datetime) else since
    given = {"key": as_text(key), "since": time, **others}
    return {name: value for name, value in given.items() if value is not None}


class MonitoringOperations(Operations):
    @Operation
    def incidents(
        self,
        name: str,
        *,
        state: State | None = None,
        key: Id | None = None,
        since: Time | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> Steps[list[Incident]]:
        """The latest incidents, or those from the id `after` or from `since` on; oldest first."""
        params = filters(key, since, state=state, after=after, limit=limit)
        return self._get(model_path(name, "incidents"), "incidents", **params)

    @Operation
    def incident(self, name: str, incident_id: int) -> Steps[Incident]:
        return self._get(model_path(name, "incidents", incident_id))

    @Operation
    def accept(self, name: str, incident_id: int) -> Steps[Incident]:
        """Resolves an incident, and takes the key's new level, or its silence, as normal."""
        return self._write("POST", f"{model_path(name, 'incidents', incident_id)}/accept")

    @Operation
    def anomalies(
        self,
        name: str,
        *,
        key: Id | None = None,
        since: Time | None = None,
        after: int | None = None,
        limit: int | None = None,
    ) -> Steps[list[Anomaly]]:
        """The latest flagged events, or those from the id `after` or from `since` on."""
        params = filters(key, since, after=after, limit=limit)
        return self._get(model_path(name, "anomalies"), "anomalies", **params)

    @Operation
    def keys(self, name: str) -> Steps[list[Key]]:
        """All of an anomaly model's keys, by name."""
        listed: list[Key] = []
        path, after = model_path(name, "keys"), None
        while True:
            page = yield from self._get(path, after=after, limit=KEYS_PER_PAGE)
            listed += page["keys"]
            if (after := page["next"]) is None:
                return listed

    @Operation
    def forecast(
        self, name: str, key: Id | None = None, *, steps: int = 24, step_s: float | None = None
    ) -> Steps[list[Step]]:
        """A series from its latest event on, with 90% intervals; by default at its own pace."""
        params = filters(key, steps=steps, step_s=step_s)
        return self._get(model_path(name, "forecast"), "forecast", **params)

    @Operation
    def _latest_change(self, name: str) -> Steps[int]:
        return self._get(model_path(name, "incidents"), "last_event_id", limit=1)
