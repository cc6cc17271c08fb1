"""The latest alerts of an anomaly model, and the flagged events that await a verdict."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
import numpy as np

from rillet.events.batch import Batch
from rillet.events.texts import Texts, hash_text
from rillet.kernels import F64, I64, U64, Bools, kernel
from rillet.learners.anomaly.clocks import iso_time
from rillet.learners.anomaly.flagged import take_once
from rillet.learners.anomaly.spec import AnomalySpec
from rillet.learners.base import Json, Outputs
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE, IdTable, Index, claim, find
from rillet.learners.estimator import Estimator
from rillet.state.arrays import grown, roomy
from rillet.state.stateful import PART, Count, State, Stateful, Stored, require, take

MAX_ENTRIES, MAX_KEYED_ENTRIES = 5_000, 50_000
"""With keys, the feed holds ten rounds of alerts from 5,000 hosts."""


class Pacing(NamedTuple):
    """For each key that has been flagged."""

    streaks: I64
    alerted_at: F64


@kernel
def _pace(
    index: Index,
    pacing: Pacing,
    keys: U64,
    times: F64,
    min_consecutive: int,
    cooldown_s: float,
    alerts: Bools,
) -> None:
    """Clears the flags in `alerts` that come too early in a streak or too soon after an alert."""
    for at in range(len(keys)):
        if not alerts[at]:
            row = find(index, keys[at])
            if row != NONE:
                pacing.streaks[row] = 0
            continue
        row, is_new = claim(index, keys[at])
        if is_new:
            pacing.streaks[row], pacing.alerted_at[row] = 0, -math.inf
        pacing.streaks[row] += 1
        # In either direction, or one event dated in the far future would mute its key.
        has_cooled = abs(times[at] - pacing.alerted_at[row]) >= cooldown_s
        alerts[at] = has_cooled and pacing.streaks[row] >= min_consecutive
        if alerts[at]:
            pacing.alerted_at[row] = times[at]


def _add_entry_times(state: State) -> State:
    entries = Blobs()
    entries.load(take(dict(state), "entries."))
    texts = entries.get(np.arange(min(len(state["entry_keys"]), len(entries.lengths)))).strings()
    times = np.zeros(len(state["entry_keys"]))
    times[: len(texts)] = [
        datetime.fromisoformat(msgspec.json.decode(text)["time"]).timestamp() if text else 0
        for text in texts
    ]
    return state | {"entry_times": times}


class Feed(Stateful):
    stored = Stored(
        {
            "{last_id,max_entries}": Count,
            "{entries,keys,unjudged}": PART,
            "{entry_keys,entry_times}": "entries",
            "pacing.{streaks,alerted_at}": "keys",
        },
        name="feed",
        upgrades=[_add_entry_times],
    )

    def __init__(self) -> None:
        self.last_id = 0
        self.max_entries = MAX_ENTRIES
        self.entries = Blobs()
        """A ring of JSON texts; those of forgotten keys are empty."""
        self.entry_keys, self.entry_times = np.zeros(0, np.uint64), np.zeros(0)
        self.keys = IdTable(1)
        self.pacing = Pacing(np.zeros(0, np.int64), np.zeros(0))
        self.unjudged = IdTable(MAX_KEYED_ENTRIES)

    def loaded(self) -> None:
        held = min(len(self.entries.lengths), len(self.entry_keys))
        is_listed = held >= min(self.last_id, self.max_entries)
        is_paced = len(self.pacing.streaks) >= self.keys.used
        require(self.max_entries and is_listed and is_paced, "flagged events")

    def record(self, estimator: Estimator, batch: Batch, outputs: Outputs, stamp: float) -> None:
        """Takes a batch that was just learned. `stamp` is the time of events that have none."""
        spec = estimator.spec.last_step()
        assert isinstance(spec, AnomalySpec)
        flags = outputs["is_anomaly"]
        flagged = np.count_nonzero(flags)
        is_paced = spec.min_consecutive > 1 or spec.cooldown_s > 0
        if not flagged and not (is_paced and self.keys.size):
            return
        keys, times = outputs["key"], np.where(np.isnan(outputs["time"]), stamp, outputs["time"])
        alerts = self._paced(spec, flags, keys, times) if is_paced else flags
        if not flagged:
            return
        self._await_verdicts(batch.ids["event_id"], flags)
        rows = np.flatnonzero(alerts)
        if not self.last_id and spec.key_field:
            self.max_entries = MAX_KEYED_ENTRIES
        self.last_id += len(rows)
        rows = rows[-self.max_entries :]
        if len(rows):
            answers = estimator.render({name: values[rows] for name, values in outputs.items()})
            self._append(batch, rows, answers, keys[rows], times[rows])

    def _paced(self, spec: AnomalySpec, flags: Bools, keys: U64, times: F64) -> Bools:
        self.keys.set_limit(spec.max_keys)
        self.keys.reserve(self.keys.count_unknown(keys[flags]))
        self.pacing = Pacing._make(grown(table, self.keys.capacity) for table in self.pacing)
        alerts = flags.copy()
        cooldown_s = float(spec.cooldown_s)
        _pace(self.keys.index, self.pacing, keys, times, spec.min_consecutive, cooldown_s, alerts)
        return alerts

    def _await_verdicts(self, event_ids: Texts, flags: Bools) -> None:
        if len(rows := np.flatnonzero(flags & event_ids.present())):
            self.unjudged.claim(event_ids.take(rows).hashes())

    def _append(self, batch: Batch, rows: I64, answers: list[Json], keys: U64, times: F64) -> None:
        ids = np.arange(self.last_id - len(rows), self.last_id) + 1
        key_texts = batch.ids["key"].take(rows) if "key" in batch.ids else Texts.missing(len(rows))
        entries = (
            {
                "id": entry_id,
                "time": iso_time(time),
                "event_id": event_id or None,
                "key": key or None,
                "score": answer["score"],
                "reasons": answer["reasons"],
            }
            for entry_id, time, event_id, key, answer in zip(
                ids.tolist(),
                times.tolist(),
                batch.ids["event_id"].take(rows).strings(),
                key_texts.strings(),
                answers,
                strict=True,
            )
        )
        places = self._places(ids)
        self.entries.put(places, Texts.of(msgspec.json.encode(e).decode() for e in entries))
        self.entry_keys = grown(self.entry_keys, min(roomy(self.last_id), self.max_entries))
        self.entry_times = grown(self.entry_times, len(self.entry_keys))
        self.entry_keys[places], self.entry_times[places] = keys, times

    def _places(self, ids: I64) -> I64:
        return (ids - 1) % self.max_entries

    def after(
        self, after_id: int | None, limit: int, key: str | None = None, since: float | None = None
    ) -> list[Json]:
        """Oldest first: the entries from `after_id` or `since` on or, without those, the latest."""
        start = max(after_id or 0, self.last_id - self.max_entries, 0)
        if start >= self.last_id or limit <= 0:
            return []
        places = self._places(np.arange(start, self.last_id) + 1)
        places = places[self.entries.lengths[places] > 0]
        if key is not None:
            places = places[self.entry_keys[places] == np.uint64(hash_text(key))]
        if since is not None:
            places = places[self.entry_times[places] >= since]
        places = places[-limit:] if after_id is None and since is None else places[:limit]
        return [msgspec.json.decode(text) for text in self.entries.get(places).strings()]

    def take_unjudged(self, event_ids: U64) -> Bools:
        """Which of these are flagged events that have had no verdict, once."""
        return take_once(self.unjudged, event_ids)[0]

    def forget(self, hashes: Sequence[int]) -> None:
        key = np.array(hashes, np.uint64)
        rows = self.keys.find(key)
        self.keys.release(rows[rows != NONE])
        places = np.flatnonzero(self.entry_keys == key)
        self.entries.erase(places)
        self.entry_keys[places] = self.entry_times[places] = 0
