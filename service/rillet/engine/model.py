"""A model: the live slot and its challengers, in an envelope that outlasts rollbacks."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from rillet.engine.expiring import Expiring
from rillet.engine.feed import Feed
from rillet.engine.outcomes import Outcomes
from rillet.engine.pending import Pending
from rillet.engine.slot import Slot
from rillet.errors import Invalid
from rillet.events.batch import Batch
from rillet.kernels import Bools
from rillet.learners.anomaly.base import Detector
from rillet.learners.base import Json, Outputs
from rillet.learners.recommend.base import Recommender
from rillet.learners.recommend.catalogue import Catalogue
from rillet.learners.spec import Spec
from rillet.learners.state import State, Stateful
from rillet.learners.supervised.spec import SupervisedSpec

SLICE_ROWS = 16_384
"""Large batches are worked through in slices, which bounds temporary arrays and GIL holds."""
SCRUB_AFTER_S = 600.0
"""How long a forgotten user or key stays in snapshots, so that deletions share a rewrite."""
LIVE = "live."

Predictions = list[Json | None]


class Erasure(NamedTuple):
    """A deletion or merge that snapshots from before it have yet to undergo."""

    seq: int
    stamp: float
    method: str
    hashes: list[int]


class Model(Stateful):
    def __init__(self, live: Slot) -> None:
        self._live = live
        self._challengers: dict[str, Slot] = {}
        self.seq = 0
        self.clock = 0.0
        """The latest entry's stamp; it never goes back."""
        self.key_ttl_s = 0.0
        self.events = 0
        self.uploads: dict[str, Json] = {}
        """How far each resumable upload has got."""
        self.outcomes = Outcomes()
        self.seen_ids = Expiring(1)
        self.deduplicated = 0
        self.snapshots: dict[str, Json] = {}
        self.taking_snapshot = False
        self.erasures: list[Any] = []
        learner = live.learner.last_step()
        self.pending = Pending() if isinstance(learner.spec, SupervisedSpec) else None
        self.feed = Feed() if isinstance(learner, Detector) else None
        self.catalogue = Catalogue() if isinstance(learner, Recommender) else None
        self._bind_catalogue(live)

    @classmethod
    def open(cls, state: State) -> Self:
        model = cls(Slot.open(state, LIVE))
        model.load(state)
        for index, name in enumerate(state["challengers"]):
            model._challengers[name] = Slot.open(state, f"challengers.{index}.")
        for slot in model.slots():
            model._bind_catalogue(slot)
        return model

    def state(self, prefix: str = "") -> State:
        assert not prefix, "a model is never part of another state"
        state = super().state() | self._live.state(LIVE) | {"challengers": [*self._challengers]}
        for index, slot in enumerate(self._challengers.values()):
            state |= slot.state(f"challengers.{index}.")
        return state

    def live_state(self) -> State:
        """What a snapshot holds."""
        return self._live.state(LIVE) | {"events": self.events, "uploads": self.uploads}

    def array_bytes(self) -> int:
        return super().array_bytes() + sum(s.array_bytes() for s in self._challengers.values())

    @property
    def live(self) -> Slot:
        return self._live

    @property
    def challengers(self) -> dict[str, Slot]:
        return self._challengers

    @property
    def spec(self) -> Spec:
        return self._live.spec

    def slots(self) -> Iterator[Slot]:
        yield self._live
        yield from self._challengers.values()

    def _bind_catalogue(self, slot: Slot) -> None:
        if isinstance(slot.learner, Recommender) and self.catalogue:
            slot.learner.use_catalogue(self.catalogue)

    def seat(self, slot: Slot, challenger: str | None = None) -> None:
        """Makes a slot that has not followed the catalogue live, or a challenger."""
        self._bind_catalogue(slot)
        if isinstance(slot.learner, Recommender):
            slot.learner.items_changed(None)
        if challenger is None:
            self._live = slot
        else:
            self._challengers[challenger] = slot

    def promote(self, challenger: str) -> None:
        self._live, self._challengers[challenger] = self._challengers[challenger], self._live

    def is_slow(self, rows: int) -> bool:
        return any(slot.learner.is_slow(rows) for slot in self.slots())

    def predict(self, batch: Batch, detail: bool = False) -> Predictions:
        estimator = self._live.estimator
        predictions: Predictions = []
        for start in range(0, batch.size, SLICE_ROWS):
            rows = batch.slice(start, start + SLICE_ROWS)
            predictions += self.render(rows, estimator.predict(rows, detail))
        return predictions

    def render(self, batch: Batch, outputs: Outputs) -> list[Json]:
        answers = self._live.estimator.render(outputs)
        event_ids = batch.ids["event_id"]
        if len(event_ids.data):
            for answer, event_id in zip(answers, event_ids.strings(), strict=True):
                if event_id:
                    answer["event_id"] = event_id
        return answers

    def learn(
        self, batch: Batch, render: bool = False, served: Outputs | None = None
    ) -> Predictions:
        """The live slot must have admitted the batch."""
        predictions: Predictions = []
        for start in range(0, batch.size, SLICE_ROWS):
            rows = batch.slice(start, start + SLICE_ROWS)
            scored = served and {name: o[start : start + SLICE_ROWS] for name, o in served.items()}
            outputs, losses = self._live.learn(rows, self.clock, scored)
            for challenger in self._challengers.values():
                # A challenger's caps must not turn away what the live model takes.
                if admits(challenger, rows):
                    challenger.comparison.update(losses, challenger.learn(rows, self.clock)[1])
            if self.feed:
                self.feed.record(self._live.estimator, rows, outputs, self.clock)
            if render:
                predictions += self.render(rows, outputs)
        self.events += batch.size
        return predictions

    def unseen(self, batch: Batch) -> Bools | None:
        """With `dedupe_s`, which rows are not repeats; their ids then count as seen."""
        window_s = self.spec.dedupe_s
        if window_s is None:
            return None
        seen, event_ids = self.seen_ids, batch.ids["event_id"]
        seen.table.release(seen.older_than(self.clock - window_s))
        seen.table.set_limit(self.spec.max_dedupe_ids)
        keys, named = event_ids.hashes(), event_ids.present()
        new = seen.unseen(keys) & named
        seen.add(keys[new], self.clock)
        self.deduplicated += int(np.count_nonzero(named & ~new))
        return new | ~named

    def wait_ends(self) -> float | None:
        """When the oldest remembered event stops waiting for its label."""
        earliest = self.pending.ids.earliest() if self.pending else None
        spec = self.spec.last_step()
        return (
            earliest + spec.label_wait_s if earliest and isinstance(spec, SupervisedSpec) else None
        )

    def expiry_due(self) -> float | None:
        outcome = self.outcomes.keys.earliest()
        # Twice the time, so that outcomes leave in bulk.
        return _earliest(self.wait_ends(), outcome and outcome + 2 * self.key_ttl_s)

    def scrub_due(self) -> float | None:
        return Erasure(*self.erasures[0]).stamp + SCRUB_AFTER_S if self.erasures else None

    def due(self) -> float | None:
        return _earliest(self.expiry_due(), self.scrub_due())


def _earliest(*times: float | None) -> float | None:
    return min(filter(None, times), default=None)


def admits(slot: Slot, batch: Batch) -> bool:
    try:
        slot.learner.admit(batch)
    except Invalid:
        return False
    return True
