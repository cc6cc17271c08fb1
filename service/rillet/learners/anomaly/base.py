"""All of a detector that does not depend on how its score is made."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, TypeVar

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import source_field
from rillet.kernels import F64, I32, I64, U64, Bools, kernel
from rillet.learners.anomaly.alarms import ALARM, watch
from rillet.learners.anomaly.clocks import Times, times_of
from rillet.learners.anomaly.findings import MAX_REASONS, UNUSUAL, Baselines, Findings
from rillet.learners.anomaly.flagged import Flagged
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.anomaly.threshold import (
    TAIL,
    current_thresholds,
    flag,
    learn_verdicts,
    start_at,
)
from rillet.learners.anomaly.upgrades import threshold_for_each_key
from rillet.learners.base import NUMBER_BYTES, Cost, Extent, Json, Learner, Outputs
from rillet.learners.common.ids import NONE, IdTable
from rillet.learners.common.samples import table_events
from rillet.state.arrays import grown
from rillet.state.records import Table
from rillet.state.stateful import PART, Count, State, Stored, require, within

MAX_WEIGHT = 1e15
KEY_BYTES, MAX_KEY_BYTES = 4000, 25_000
MIN_WANTED_SHARE = 0.25
"""With a `direction`, so much of a score must come from what does not go the other way."""
_NO_VERDICTS, _NO_COLUMNS = np.zeros(0), np.zeros(0, np.int32)

DetectorSpec = TypeVar("DetectorSpec", bound=AnomalySpec)


@kernel
def _count(baselines: Baselines, is_new: Bools, key_events: I64) -> None:
    for at in range(len(is_new)):
        row = baselines.rows[at]
        if is_new[at]:
            key_events[row] = 0
        baselines.seen[at] = key_events[row]
        key_events[row] += baselines.weights[at] > 0


def key_hashes(batch: Batch) -> U64:
    """Zeros without `key_field`."""
    return batch.ids["key"].hashes() if "key" in batch.ids else np.zeros(batch.size, np.uint64)


class Detector(Learner[DetectorSpec]):
    """No key's answers depend on another's events."""

    kind = "anomaly"
    spec_type: ClassVar[type[AnomalySpec]] = AnomalySpec
    examples: ClassVar[Sequence[Json]] = (
        {},
        {"key_field": "city", "max_keys": 3, "half_life": 200, "target": "fault"},
    )
    warm_up: ClassVar[int] = 20
    """Events that a baseline needs before it can flag."""
    highest_score: ClassVar[float] = math.inf
    """Higher scores are always flagged."""
    plain_score: ClassVar[float] = math.inf
    """Higher scores are flagged while a key is too young to have a sound threshold."""
    finds_own_faults: ClassVar[bool] = False
    """Whether `measure` finds all faults, and follows `direction`, without help from its scores."""

    stored = Stored(
        {"{keys,tails,alarms,flagged}": PART, "key_events": "baselines", "verdicts": Count},
        name="detector",
        upgrades=[threshold_for_each_key],
    )

    def __init__(self, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.keys = IdTable(spec.max_keys)
        self.key_events = np.zeros(1, np.int64)
        self.tails, self.alarms = Table(TAIL, length=1), Table(ALARM)
        self.flagged = Flagged()
        self.verdicts = 0

    def load(self, state: State) -> None:
        super().load(state)
        if shared := state.get("threshold.by_rate"):
            # An upgrade does not know the alert rate.
            start_at(self.tails.rows(), self.spec.alert_rate, shared)

    def loaded(self) -> None:
        require(len(self.tails) == self.capacity >= max(self.keys.used, 1), "baselines")
        require(within(self.alarms.rows()["cause"], 0, UNUSUAL + 1), "alarms")

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        events = table_events(count, seed)
        for event in events[::3]:
            event["fault"] = event["width"] > 7
        return events

    @property
    def capacity(self) -> int:
        """The length that tables indexed by baseline must have."""
        return len(self.key_events)

    @abstractmethod
    def measure(
        self, batch: Batch, baselines: Baselines, findings: Findings, learn: bool
    ) -> Outputs | None:
        """Fills in each row's findings, and then, if asked, learns that row. Can add outputs."""

    @abstractmethod
    def erase(self, rows: I64) -> None:
        """Wipes what these baselines have learned."""

    def accept(self, row: int) -> None:
        """Takes what a baseline now sees as normal. Most can only do so by starting afresh."""
        self._wipe(np.array([row]))

    def quieten(self, row: int) -> None:
        """Ends a baseline's alarm, and raises none until its scores are normal again."""
        alarms = self.alarms.rows()[row : row + 1]
        alarms["cause"], alarms["calm"], alarms["total"], alarms["is_accepted"] = 0, 0, 0, True

    def tracked_columns(self) -> I32:
        """The numbers whose faults `measure` finds."""
        return _NO_COLUMNS

    def describe(self, fields: list[str]) -> Json:
        """The algorithm's own part of the summary."""
        return {}

    def field_names(self, fields: list[str]) -> list[str]:
        """What the columns of its findings refer to."""
        return fields

    def weights(self, batch: Batch) -> F64:
        return np.minimum(batch.weights(), MAX_WEIGHT)

    def new_keys(self, extent: Extent) -> int:
        return min(extent.distinct("key"), self.spec.max_keys - self.keys.size)

    def cost(self, extent: Extent) -> Cost:
        key_bytes = min(KEY_BYTES * (1 + extent.columns / 20), MAX_KEY_BYTES)
        return Cost(2 * super().cost(extent).seconds, self.new_keys(extent) * key_bytes)

    def answer_bytes(self, batch: Batch, detail: bool, name_bytes: int) -> int:
        reason_bytes = 50 + 2 * NUMBER_BYTES + name_bytes
        return super().answer_bytes(batch, detail, 0) + MAX_REASONS * reason_bytes

    def rows_of(self, keys: U64) -> I64:
        return self.keys.find(keys) if self.spec.key_field else np.zeros(len(keys), np.int64)

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        keys = key_hashes(batch)
        if self.spec.key_field:
            rows, is_new = self.keys.claim(keys)
            self.key_events = grown(self.key_events, self.keys.capacity)
            self.tails.grow(self.capacity)
        else:
            rows, is_new = np.zeros(batch.size, np.int64), np.zeros(batch.size, np.bool_)
        weights, verdicts = self.weights(batch), _NO_VERDICTS
        is_watched = weights > 0
        if self.spec.target:
            verdicts = batch.amounts["target"]
            self.verdicts += int(np.count_nonzero(~np.isnan(verdicts)))
            # An event that is known to be an anomaly says nothing about what is normal.
            weights = np.where(verdicts > 0, 0.0, weights)
        seen = np.empty(batch.size, np.int64)
        baselines = Baselines(rows, seen, weights, is_watched, *self._times(batch))
        _count(baselines, is_new, self.key_events)
        outputs = self._judge(batch, baselines, verdicts, learn=True)
        outputs["key"] = keys
        self.flagged.add(batch.ids["event_id"], keys, outputs["is_anomaly"], outputs["ratio"])
        return outputs

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        rows = self.rows_of(key_hashes(batch))
        seen = np.where(rows == NONE, 0, self.key_events[rows])
        weights, is_watched = np.zeros(batch.size), np.zeros(batch.size, np.bool_)
        baselines = Baselines(rows, seen, weights, is_watched, *self._times(batch))
        return self._judge(batch, baselines, _NO_VERDICTS, learn=False)

    def _times(self, batch: Batch) -> Times:
        return times_of(batch, self.spec.time_zone)

    def _judge(self, batch: Batch, baselines: Baselines, verdicts: F64, learn: bool) -> Outputs:
        spec, findings = self.spec, Findings.blank(batch.size)
        own = self.measure(batch, baselines, findings, learn) or {}
        scores = findings.scores
        if spec.direction != "both" and not self.finds_own_faults:
            is_unwanted = spec.sign() * findings.values < spec.sign() * findings.expected
            wanted = (findings.shares * ~is_unwanted).sum(axis=1)
            scores *= wanted >= MIN_WANTED_SHARE * findings.shares.sum(axis=1)
        flags = np.zeros(batch.size, np.bool_)
        ratios, surprises = np.zeros(batch.size), np.zeros(batch.size)
        rule = spec.alert_rate, self.highest_score, self.plain_score, self.warm_up // 2, learn
        flag(self.tails.rows(), baselines, scores, verdicts, *rule, flags, ratios, surprises)
        if learn and not self.finds_own_faults:
            self.alarms.grow(self.capacity)
            events = batch.numbers, batch.tokens, baselines.times, surprises
            tracked = self.tracked_columns()
            watch(self.alarms.rows(), baselines, *events, tracked, self.warm_up, findings)
        ready = baselines.seen >= self.warm_up
        return own | {
            "score": scores,
            "is_anomaly": ready & (flags if spec.threshold is None else scores > spec.threshold),
            "ready": ready,
            "seen": baselines.seen,
            "ratio": ratios,
            "time": baselines.times,
            "fault": findings.faults,
            "reason_columns": findings.columns,
            "reason_shares": findings.shares,
            "reason_values": findings.values,
            "reason_expected": findings.expected,
        }

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        if "fields" in outputs and len(outputs["fields"]):
            fields = outputs["fields"][0]
        names = _SourceNames(self.field_names(fields))
        shares = outputs["reason_shares"].round(3)
        places = shares.ravel().nonzero()[0]
        listed = [
            {"field": names[column], "share": share}
            if math.isnan(value) or math.isnan(expected)
            else {"field": names[column], "share": share, "value": value, "expected": expected}
            for column, share, value, expected in zip(
                outputs["reason_columns"].take(places).tolist(),
                shares.take(places).tolist(),
                outputs["reason_values"].take(places).tolist(),
                outputs["reason_expected"].take(places).tolist(),
                strict=True,
            )
        ]
        answers, start = [], 0
        for score, is_anomaly, seen, stop in zip(
            outputs["score"].tolist(),
            outputs["is_anomaly"].tolist(),
            outputs["seen"].tolist(),
            places.searchsorted(np.arange(MAX_REASONS, shares.size + 1, MAX_REASONS)).tolist(),
            strict=True,
        ):
            ready, reasons, start = seen >= self.warm_up, listed[start:stop], stop
            answer = {"score": score, "is_anomaly": is_anomaly, "ready": ready, "reasons": reasons}
            if not ready:
                answer["events_needed"] = self.warm_up - seen
            answers.append(answer)
        if len(set(names.values())) < len(names):
            for answer in answers:
                answer["reasons"] = _merged(answer["reasons"])
        return answers

    def thresholds(self) -> F64:
        """By baseline; infinite until it has one."""
        thresholds = np.empty(self.capacity)
        current_thresholds(self.tails.rows(), self.spec.alert_rate, thresholds)
        return np.minimum(thresholds, np.where(np.isinf(thresholds), math.inf, self.highest_score))

    def summary(self, fields: list[str]) -> Json:
        threshold, source = self.spec.threshold, "spec"
        if threshold is None:
            known = (thresholds := self.thresholds())[np.isfinite(thresholds)]
            threshold = float(np.median(known)) if len(known) else None
            source = "verdicts" if self.tails.rows()["verdicts"].any() else "alert_rate"
        summary: Json = {"threshold": threshold, "threshold_from": source}
        summary["verdicts"] = self.verdicts
        if self.spec.key_field:
            summary |= {"keys": self.keys.size, "evicted_keys": self.keys.evicted}
        return summary | self.describe(fields)

    def judge(self, event_ids: U64, are_real: Bools) -> Bools:
        """Takes late verdicts. Tells which are on events that this detector flagged."""
        was_flagged, keys, ratios = self.flagged.take(event_ids)
        rows = self.rows_of(keys)
        known = rows != NONE
        learn_verdicts(self.tails.rows(), rows[known], ratios[known], are_real[was_flagged][known])
        self.verdicts += len(event_ids)
        return was_flagged

    def accept_key(self, key_hash: int) -> None:
        [row] = self.rows_of(np.array([key_hash], np.uint64)).tolist()
        if row != NONE:
            self.accept(row)

    def forget_key(self, key_hash: int) -> None:
        rows = self.keys.find(np.array([key_hash], np.uint64))
        rows = rows[rows != NONE]
        self.keys.release(rows)
        self._wipe(rows)
        self.flagged.forget(key_hash)

    def retune(self, spec: DetectorSpec) -> None:
        if spec.alert_rate != self.spec.alert_rate:
            # What suited the old rate, by experience or by verdicts, would undo the new one.
            for name in "correction", "verdicts", "flags":
                self.tails.rows()[name] = 0
        super().retune(spec)
        self._wipe(self.keys.set_limit(spec.max_keys))

    def warm(self, batch: Batch) -> None:
        self.retune(self.spec)
        self.judge(np.zeros(1, np.uint64), np.zeros(1, np.bool_))
        self.accept(0)

    def _wipe(self, rows: I64) -> None:
        self.key_events[rows] = self.tails.data[rows] = 0
        self.alarms.data[rows[rows < len(self.alarms)]] = 0
        self.erase(rows)


def _merged(reasons: list[Json]) -> list[Json]:
    """Several columns can come from one field."""
    merged: dict[str, Json] = {}
    for reason in reasons:
        if (first := merged.setdefault(reason["field"], reason)) is not reason:
            first.update(reason | first | {"share": round(first["share"] + reason["share"], 3)})
    return sorted(merged.values(), key=lambda reason: -reason["share"])


class _SourceNames(dict[int, str]):
    """Looks up only the columns that are asked for, since a model can have thousands."""

    def __init__(self, fields: list[str]) -> None:
        self.fields = fields

    def __missing__(self, column: int) -> str:
        name = self[column] = source_field(self.fields[column])
        return name
