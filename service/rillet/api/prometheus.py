"""The page that Prometheus scrapes."""

from collections.abc import Iterator
from datetime import datetime

import numpy as np
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from rillet.api.counters import FIRST_BUCKET, LATENCY_BOUNDS_S, SECONDS, STATUSES, Counters
from rillet.engine.listing import Listing


def _request_metrics(counters: Counters) -> Iterator[Metric]:
    requests = CounterMetricFamily("rillet_requests", "Replies.", labels=["route", "status"])
    latency = HistogramMetricFamily("rillet_request_seconds", "Time to reply.", labels=["route"])
    bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
    for route, row in zip(counters.routes, counters.totals(), strict=True):
        for status, count in zip(STATUSES, row.tolist(), strict=False):
            if count:
                requests.add_metric([route, str(status)], count)
        cumulative = np.cumsum(row[FIRST_BUCKET:SECONDS]).tolist()
        if cumulative[-1]:
            latency.add_metric([route], list(zip(bounds, cumulative, strict=True)), row[SECONDS])
    yield from (requests, latency)


def _model_metrics(listing: Listing) -> Iterator[Metric]:
    def gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"rillet_{name}", text, labels=["model", *labels])

    def counter(name: str, text: str, *labels: str) -> CounterMetricFamily:
        return CounterMetricFamily(f"rillet_{name}", text, labels=["model", *labels])

    events = counter("events", "Events learned.")
    lag = gauge("log_lag_entries", "Log entries that no checkpoint holds yet.")
    lag_s = gauge("log_lag_seconds", "Age of the oldest such entry.")
    age = gauge("checkpoint_age_seconds", "Time since the last checkpoint.")
    memory = gauge("model_memory_bytes", "Size of the model in a worker.")
    damaged = gauge("model_damaged", "1 if the model cannot be loaded.")
    quality = gauge("model_quality", "Scores before learning.", "metric", "window")
    drifts = counter("drifts", "Drifts found.")
    drift_time = gauge("last_drift_timestamp_seconds", "Latest drift.", "kind", "field")
    pending = gauge("labels_pending", "Remembered events that wait.")
    labels = counter("labels", "What became of remembered events and of labels.", "outcome")
    open_incidents = gauge("incidents_open", "Incidents that have not been resolved.")
    incidents = counter("incidents", "Incidents opened.")
    evictions = counter("evictions", "Ids pushed out by a cap.", "table")
    lost_tails = counter("lost_log_tails", "Times that a worker saw Redis lose log entries.")
    skipped = counter("skipped_requests", "Logged requests that no worker could apply.")
    for info, status in listing:
        model, metrics = info["name"], info["metrics"]
        events.add_metric([model], info["events"])
        lag.add_metric([model], status.head - status.saved)
        lag_s.add_metric([model], status.now - (status.unsaved_since or status.now))
        age.add_metric([model], status.now - status.saved_at)
        memory.add_metric([model], info["memory_bytes"])
        damaged.add_metric([model], "error" in info)
        lost_tails.add_metric([model], status.lost_tails)
        skipped.add_metric([model], status.skipped)
        drifts.add_metric([model], metrics["drift_count"])
        for drift in metrics["last_drifts"]:
            stamp = datetime.fromisoformat(drift["time"]).timestamp()
            drift_time.add_metric([model, drift["kind"], drift["field"] or ""], stamp)
        for window in "overall", "recent", "baseline":
            for name, value in metrics[window].items():
                if isinstance(value, int | float):
                    quality.add_metric([model, name, window], value)
        for outcome, count in metrics.get("labels", {}).items():
            if outcome == "pending":
                pending.add_metric([model], count)
            else:
                labels.add_metric([model, outcome], count)
        if counts := metrics.get("incidents"):
            open_incidents.add_metric([model], counts["open"])
            incidents.add_metric([model], counts["opened"])
        for name, count in metrics.items():
            if name.startswith("evicted_"):
                evictions.add_metric([model, name.removeprefix("evicted_")], count)
    yield from (events, lag, lag_s, age, memory, damaged, lost_tails, skipped, quality)
    yield from (drifts, drift_time, pending, labels, open_incidents, incidents, evictions)


class _Page(Collector):
    def __init__(self, counters: Counters | None, listing: Listing | None) -> None:
        self._counters, self._listing = counters, listing

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("rillet_redis_up", "1 if Redis answers.", self._listing is not None)
        if self._counters:
            yield from _request_metrics(self._counters)
        yield from _model_metrics(self._listing or [])


def render(counters: Counters | None, listing: Listing | None) -> bytes:
    """`listing` is None while Redis is out of reach, and `counters` for a limited key."""
    registry = CollectorRegistry()
    registry.register(_Page(counters, listing))
    return generate_latest(registry)
