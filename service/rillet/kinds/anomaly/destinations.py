"""What Alertmanager and a webhook are sent for an incident."""

import time
from collections.abc import Callable
from typing import NamedTuple

from rillet.learners.anomaly.clocks import iso_time
from rillet.learners.base import Json
from rillet.settings import Settings

REPEAT_S = 60.0
ALERT_LASTS_S = 10 * REPEAT_S
"""Alertmanager resolves an alert that is not repeated, and forgets them all when it restarts."""


class Notice(NamedTuple):
    """An incident that has opened, is still open, or has resolved."""

    model: str
    incarnation: str
    incident: Json
    paged_cause: str
    """An incident's cause can be revised, but an alert's labels are its identity."""
    started: float
    stamp: float
    position: int = 0

    @property
    def delivery_id(self) -> str:
        return f"{self.incarnation}-{self.incident['id']}-{self.incident['state']}"


class Destination(NamedTuple):
    name: str
    url: str
    request: Callable[[list[Notice]], tuple[object, dict[str, str]]]
    """The body and headers for up to `batch` notices."""
    batch: int
    needs_repeats: bool


def _summary(model: str, incident: Json) -> str:
    subject = " ".join(filter(None, [incident["key"] or model, incident["field"]]))
    summary = f"{subject} {'is' if incident['state'] == 'open' else 'was'} {incident['cause']}"
    if incident["value"] is None or incident["expected"] is None:
        return summary
    return f"{summary}: {incident['value']:.6g}, expected {incident['expected']:.6g}"


def _alert(notice: Notice) -> Json:
    incident, now = notice.incident, time.time()
    labels = {"alertname": "RilletIncident", "model": notice.model, "key": incident["key"]}
    labels |= {"incident": incident["id"], "cause": notice.paged_cause}
    notes = {name: incident[name] for name in ("field", "value", "expected", "severity")}
    notes["summary"] = _summary(notice.model, incident)
    ends = now + ALERT_LASTS_S if incident["state"] == "open" else min(notice.stamp, now)
    return {
        "labels": {name: str(value) for name, value in labels.items() if value is not None},
        "annotations": {name: str(value) for name, value in notes.items() if value is not None},
        "startsAt": iso_time(max(min(notice.started, notice.stamp, now), 1)),
        "endsAt": iso_time(ends),
    }


def _alerts(notices: list[Notice]) -> tuple[object, dict[str, str]]:
    return [_alert(notice) for notice in notices], {}


def _hook(notices: list[Notice]) -> tuple[object, dict[str, str]]:
    [notice] = notices
    body = {"delivery_id": notice.delivery_id, "model": notice.model} | notice.incident
    summary = _summary(notice.model, notice.incident)
    return body | {"summary": summary}, {"idempotency-key": notice.delivery_id}


def destinations(settings: Settings) -> list[Destination]:
    found = []
    if settings.alertmanager_url:
        base = settings.alertmanager_url.rstrip("/").removesuffix("/api/v2/alerts")
        found.append(Destination("alertmanager", f"{base}/api/v2/alerts", _alerts, 200, True))
    if settings.webhook_url:
        found.append(Destination("webhook", settings.webhook_url, _hook, 1, False))
    return found
