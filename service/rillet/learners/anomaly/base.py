"""All of a detector that does not depend on how its score is made."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from rillet.events.batch import Batch
from rillet.events.schema import source_field
from rillet.kernels import F64, I32, I64, Bools, inner_kernel, kernel
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.anomaly.threshold import Threshold, Tiers
from rillet.learners.base import Cost, Extent, Json, Learner, Outputs
from rillet.learners.common.ids import NONE, IdTable
from rillet.learners.common.samples import table_events
from rillet.state.arrays import grown
from rillet.state.stateful import PART, Stored, require

MAX_REASONS = 3
MAX_SCORE = 1e9
MAX_WEIGHT = 1e15
KEY_BYTES, MAX_KEY_BYTES = 4000, 25_000

DetectorSpec = TypeVar("DetectorSpec", bound=AnomalySpec)


class Baselines(NamedTuple):
    """For each event, the baseline that it is measured against."""

    rows: I64
    """Row in the detector's tables; always 0 without keys."""
    seen: I64
    """Events that the baseline has learned. At 0, learning must first reset the row, which may
    have been another key's, and a prediction must not read it."""
    weights: F64
    """How much the event teaches."""


class Findings(NamedTuple):
    """Arrives zeroed. Scores are finite and not negative."""

    scores: F64
    columns: I32
    """The columns that added most to each score, and the share of each, largest first."""
    shares: F64


@inner_kernel
def blame(findings: Findings, row: int, column: int, share: float) -> None:
    """Offers a column as one of the row's reasons."""
    place = MAX_REASONS - 1
    if share > findings.shares[row, place]:
        while place and share > findings.shares[row, place - 1]:
            findings.shares[row, place] = findings.shares[row, place - 1]
            findings.columns[row, place] = findings.columns[row, place - 1]
            place -= 1
        findings.shares[row, place] = share
        findings.columns[row, place] = column


@inner_kernel
def blame_parts(
    findings: Findings, row: int, columns: I32, slots: I32, parts: F64, share: float
) -> None:
    """Divides `share` among the row's entries in proportion to their parts."""
    total = 0.0
    for at in range(len(slots)):
        total += parts[at]
    if total > 0:
        for at in range(len(slots)):
            blame(findings, row, columns[slots[at]], parts[at] * (share / total))


@kernel
def _count(baselines: Baselines, is_new: Bools, key_events: I64) -> None:
    for at in range(len(is_new)):
        row = baselines.rows[at]
        if is_new[at]:
            key_events[row] = 0
        baselines.seen[at] = key_events[row]
        key_events[row] += baselines.weights[at] > 0


class Detector(Learner[DetectorSpec]):
    kind = "anomaly"
    spec_type: ClassVar[type[AnomalySpec]] = AnomalySpec
    examples: ClassVar[Sequence[Json]] = (
        {},
        {"key_field": "city", "max_keys": 3, "half_life": 200, "target": "fault"},
    )
    warm_up: ClassVar[int] = 20
    """Events that a baseline needs before it can flag."""
    tiers: ClassVar[Tiers] = Tiers()

    stored = Stored({"{keys,threshold}": PART, "key_events": "baselines"})

    def __init__(self, spec: DetectorSpec) -> None:
        super().__init__(spec)
        self.keys = IdTable(spec.max_keys)
        self.key_events = np.zeros(1, np.int64)
        self.threshold = Threshold(spec.alert_rate, self.tiers)

    def loaded(self) -> None:
        require(self.capacity >= max(self.keys.used, 1), "baselines")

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
    def measure(self, batch: Batch, baselines: Baselines, findings: Findings, learn: bool) -> None:
        """Fills in each row's findings, and then, if asked, learns that row."""

    @abstractmethod
    def erase(self, rows: I64) -> None:
        """Wipes what these baselines have learned."""

    def cost(self, extent: Extent) -> Cost:
        keys = min(extent.distinct("key"), self.spec.max_keys - self.keys.size)
        seconds = 2 * super().cost(extent).seconds
        return Cost(seconds, keys * min(KEY_BYTES * (1 + extent.columns / 20), MAX_KEY_BYTES))

    def answer_bytes(self, batch: Batch, detail: bool, name_bytes: int) -> int:
        return super().answer_bytes(batch, detail, 0) + MAX_REASONS * (28 + name_bytes)

    def describe(self, fields: list[str]) -> Json:
        """The algorithm's own part of the summary."""
        return {}

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        if self.spec.key_field:
            rows, is_new = self.keys.claim(batch.ids["key"].hashes())
            self.key_events = grown(self.key_events, self.keys.capacity)
        else:
            rows, is_new = np.zeros(batch.size, np.int64), np.zeros(batch.size, np.bool_)
        weights = np.minimum(batch.weights(), MAX_WEIGHT)
        verdicts = batch.amounts["target"] if self.spec.target else None
        # An event that is known to be an anomaly says nothing about what is normal.
        lessons = weights if verdicts is None else np.where(verdicts > 0, 0.0, weights)
        baselines = Baselines(rows, np.empty(batch.size, np.int64), lessons)
        _count(baselines, is_new, self.key_events)
        findings = self._findings(batch, baselines, learn=True)
        counted = baselines.seen >= self.warm_up // 2
        if self.spec.weight_field:
            counted &= weights > 0
        flags = self.threshold.learn(findings.scores, counted, verdicts, self.spec.alert_rate)
        return self._outputs(findings, baselines, flags)

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        if self.spec.key_field:
            rows = self.keys.find(batch.ids["key"].hashes())
            seen = np.where(rows == NONE, 0, self.key_events[rows])
        else:
            rows = np.zeros(batch.size, np.int64)
            seen = self.key_events[rows]
        baselines = Baselines(rows, seen, np.zeros(batch.size))
        findings = self._findings(batch, baselines, learn=False)
        return self._outputs(findings, baselines, findings.scores > self.threshold.value)

    def _findings(self, batch: Batch, baselines: Baselines, learn: bool) -> Findings:
        shape = batch.size, MAX_REASONS
        findings = Findings(np.zeros(batch.size), np.zeros(shape, np.int32), np.zeros(shape))
        self.measure(batch, baselines, findings, learn)
        return findings

    def _outputs(self, findings: Findings, baselines: Baselines, flags: Bools) -> Outputs:
        if self.spec.threshold is not None:
            flags = findings.scores > self.spec.threshold
        ready = baselines.seen >= self.warm_up
        return {
            "score": findings.scores,
            "is_anomaly": flags & ready,
            "ready": ready,
            "seen": baselines.seen,
            "reason_columns": findings.columns,
            "reason_shares": findings.shares,
        }

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        names = _SourceNames(fields)
        answers = []
        for score, flag, seen, columns, shares in zip(
            outputs["score"].tolist(),
            outputs["is_anomaly"].tolist(),
            outputs["seen"].tolist(),
            outputs["reason_columns"].tolist(),
            outputs["reason_shares"].round(3).tolist(),
            strict=True,
        ):
            reasons = [
                {"field": names[column], "share": share}
                for column, share in zip(columns, shares, strict=True)
                if share
            ]
            ready = seen >= self.warm_up
            answer = {"score": score, "is_anomaly": flag, "ready": ready, "reasons": reasons}
            if not ready:
                answer["events_needed"] = self.warm_up - seen
            answers.append(answer)
        if len(set(names.values())) < len(names):
            for answer in answers:
                answer["reasons"] = _merged(answer["reasons"])
        return answers

    def summary(self, fields: list[str]) -> Json:
        candidates = {
            "spec": self.spec.threshold,
            "verdicts": self.threshold.by_verdicts,
            "alert_rate": self.threshold.by_rate,
        }
        source = next((s for s, value in candidates.items() if value is not None), "alert_rate")
        summary: Json = {
            "threshold": candidates[source],
            "threshold_from": source,
            "verdicts": self.threshold.verdicts.count,
        }
        if self.spec.key_field:
            summary |= {"keys": self.keys.size, "evicted_keys": self.keys.evicted}
        return summary | self.describe(fields)

    def judge(self, scores: F64, verdicts: F64 | Bools) -> None:
        """Takes late verdicts (above 0 confirms) on scores given earlier. NaN is left out."""
        known = ~(np.isnan(scores) | np.isnan(verdicts))
        if known.any():
            self.threshold.judge(scores[known], verdicts[known] > 0)

    def forget_key(self, key_hash: int) -> None:
        rows = self.keys.find(np.array([key_hash], np.uint64))
        rows = rows[rows != NONE]
        self.keys.release(rows)
        self._wipe(rows)

    def retune(self, spec: DetectorSpec) -> None:
        if spec.alert_rate != self.spec.alert_rate:
            self.threshold.retune(spec.alert_rate)
        super().retune(spec)
        self._wipe(self.keys.set_limit(spec.max_keys))

    def warm(self, batch: Batch) -> None:
        self.retune(self.spec)

    def _wipe(self, rows: I64) -> None:
        self.key_events[rows] = 0
        self.erase(rows)


def _merged(reasons: list[Json]) -> list[Json]:
    """Several columns can come from one field."""
    shares: dict[str, float] = {}
    for reason in reasons:
        shares[reason["field"]] = shares.get(reason["field"], 0) + reason["share"]
    largest_first = sorted(shares.items(), key=lambda entry: -entry[1])
    return [{"field": field, "share": round(share, 3)} for field, share in largest_first]


class _SourceNames(dict[int, str]):
    """Looks up only the columns that are asked for, since a model can have thousands."""

    def __init__(self, fields: list[str]) -> None:
        self.fields = fields

    def __missing__(self, column: int) -> str:
        name = self[column] = source_field(self.fields[column])
        return name
