"""Incidents, keys and forecasts as users see them. Nothing here changes a model."""

import heapq
import math
from typing import Literal, NamedTuple

import numpy as np

from rillet.engine.model import Model
from rillet.errors import Invalid, NotFound
from rillet.events.bounds import shown
from rillet.events.texts import hash_text
from rillet.kernels import I64, Bools
from rillet.kinds.anomaly.incidents import SLOTS, Incidents
from rillet.kinds.anomaly.monitor import detector_of, monitor_of
from rillet.learners.anomaly.clocks import iso_time
from rillet.learners.anomaly.findings import CAUSES, NO_COLUMN
from rillet.learners.anomaly.series import SeriesDetector
from rillet.learners.base import Json
from rillet.learners.common.ids import NONE
from rillet.state.records import RecordArray


class Filter(NamedTuple):
    state: Literal["open", "resolved"] | None = None
    key: str | None = None
    since: float | None = None
    after: int | None = None

    def passes(self, incidents: RecordArray) -> Bools:
        passing: Bools = incidents["id"] > (self.after or 0)
        if self.state:
            passing &= np.isnan(incidents["ended"]) == (self.state == "open")
        if self.key is not None:
            passing &= incidents["key"] == np.uint64(hash_text(self.key))
        if self.since is not None:
            passing &= incidents["started"] >= self.since
        return passing


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def described(incidents: Incidents, records: RecordArray, keys: list[str]) -> list[Json]:
    columns = "id cause started opened ended field value expected severity"
    return [
        {
            "id": number,
            "key": key or None,
            "state": "open" if math.isnan(ended) else "resolved",
            "cause": CAUSES[cause],
            "started": iso_time(started),
            "opened": iso_time(opened),
            "ended": None if math.isnan(ended) else iso_time(ended),
            "field": None if field == NO_COLUMN else incidents.fields[field],
            "value": _number(value),
            "expected": _number(expected),
            "severity": _number(severity),
        }
        for key, (number, cause, started, opened, ended, field, value, expected, severity) in zip(
            keys, records[columns.split()].tolist(), strict=True
        )
    ]


def described_open(incidents: Incidents, places: I64) -> list[Json]:
    """`places` count through every key's slots."""
    keys = incidents.key_texts.get(places // SLOTS).strings()
    return described(incidents, incidents.open.rows().ravel()[places], keys)


def incident_list(model: Model, wanted: Filter, limit: int) -> Json:
    """Oldest first: from `after` or `since` on or, without those, the latest."""
    incidents = monitor_of(model).incidents
    still_open, (positions, changes) = incidents.open.rows().ravel(), incidents.changes.after()
    places = np.flatnonzero(wanted.passes(still_open))
    is_resolved = ~np.isnan(changes["ended"]) & ~changes["is_forgotten"]
    resolved = np.flatnonzero(wanted.passes(changes) & is_resolved)
    order = np.argsort(np.concatenate([still_open["id"][places], changes["id"][resolved]]))
    order = order[-limit:] if wanted.after is None and wanted.since is None else order[:limit]
    resolved = resolved[order[order >= len(places)] - len(places)]
    listed = described(
        incidents, changes[resolved], incidents.changes.key_texts(positions[resolved])
    )
    listed += described_open(incidents, places[order[order < len(places)]])
    listed.sort(key=lambda incident: incident["id"])
    return {"incidents": listed, "last_event_id": incidents.changes.position}


def incident(model: Model, incident_id: int) -> Json:
    found: list[Json] = incident_list(model, Filter(after=incident_id - 1), 1)["incidents"]
    if not found or found[0]["id"] != incident_id:
        raise NotFound(f"the model has no incident {incident_id}")
    return found[0]


def incident_changes(
    model: Model, wanted: Filter, position: int, limit: int
) -> tuple[list[tuple[int, Json]], int]:
    """Each opening and resolving after a position, with its own, and the position reached."""
    incidents = monitor_of(model).incidents
    log = incidents.changes
    # Positions start again in a model that has been made anew.
    positions, changes = log.after(position if position <= log.position else 0)
    rows = np.flatnonzero(wanted.passes(changes) & ~changes["is_repeat"])[:limit]
    listed = described(incidents, changes[rows], log.key_texts(positions[rows]))
    reached = int(positions[rows[-1]]) if len(rows) == limit else log.position
    return list(zip(positions[rows].tolist(), listed, strict=True)), reached


def key_list(model: Model, after: str | None, limit: int) -> Json:
    """In order of name."""
    incidents = monitor_of(model).incidents
    rows = incidents.keys.oldest(incidents.keys.size)
    named = zip(incidents.key_texts.get(rows).strings(), rows.tolist(), strict=True)
    page = heapq.nsmallest(limit + 1, (pair for pair in named if after is None or pair[0] > after))
    reporters, ids = incidents.reporters.rows(), incidents.open.rows()["id"]
    listed = [
        {
            "key": key or None,
            "last_seen": iso_time(reporters["time"][row]),
            "interval_s": float(reporters["pace"][row]) or None,
            "has_open_incident": bool(ids[row].any()),
        }
        for key, row in page[:limit]
    ]
    following = listed[-1]["key"] if len(page) > limit else None
    return {"keys": listed, "total": len(rows), "next": following}


def forecast(model: Model, key: str | None, steps: int, step_s: float | None) -> Json:
    monitor_of(model)
    detector = detector_of(model.live.estimator)
    if not isinstance(detector, SeriesDetector):
        raise Invalid(f"this is for the algorithm series; this model's is {detector.algorithm}")
    if (key is None) != (detector.spec.key_field is None):
        cause = "the model has no key_field" if key else "give one, as the model has a key_field"
        raise Invalid(f"key: {cause}", field="key")
    [row] = detector.rows_of(np.array([hash_text(key or "")], np.uint64)).tolist()
    if row == NONE or not (track := detector.track(row))["seen"]:
        raise NotFound(f"the model has no values{f' of the key {shown(key)}' if key else ''} yet")
    if not track["cadence"]:
        raise Invalid("a forecast needs values at two different times; this series has one")
    if step_s and not track["is_timed"]:
        raise Invalid("step_s: this series has no times, so a step is an event", field="step_s")
    seconds = (step_s or detector.usual_step(row)) * np.arange(1.0, steps + 1)
    readings = detector.forecast(row, seconds)[["expected", "low", "high"]].tolist()
    times = (track["latest_at"] + seconds).tolist()
    listed = [
        {"timestamp": iso_time(time) if track["is_timed"] else None}
        | {"value": value, "low": low, "high": high}
        for time, (value, low, high) in zip(times, readings, strict=True)
    ]
    return {"forecast": listed}
