"""A model: the live variant, its challengers, and what outlasts a rollback."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple, Self, TypedDict

import msgspec
import numpy as np

from rillet.engine.expiring import Expiring
from rillet.engine.kind import Predictions, kind_named
from rillet.engine.outcomes import Outcomes
from rillet.engine.variant import Variant
from rillet.errors import Unavailable
from rillet.events.batch import Batch
from rillet.events.timestamps import LAST_SPELLED_DATE
from rillet.kernels import Bools
from rillet.learners.base import Cost, Outputs
from rillet.learners.spec import Spec
from rillet.state.stateful import PART, Count, State, Stateful, Stored, require, take

SLICE_ROWS, SLICE_ANSWER_VALUES, SLICE_S = 16_384, 1 << 18, 0.25
"""Bounds on a slice of a large batch: on temporary arrays, and on the wait to interrupt it."""
UNSLICED_ROWS = 32
SCRUB_AFTER_S = 600.0
"""How long a forgotten user or key stays in snapshots, so that deletions share a rewrite."""
LIVE = "live."

Stamp = Annotated[float, msgspec.Meta(ge=0, le=1e11)]
_encode_lines = msgspec.json.Encoder().encode_lines


class Interrupted(Unavailable):
    def __init__(self) -> None:
        super().__init__("the model was deleted, or this worker is stopping")


class Erasure(NamedTuple):
    """A deletion or merge that snapshots from before it have yet to undergo."""

    seq: Count
    stamp: Stamp
    method: str
    hashes: list[int]


class Upload(TypedDict):
    rows: Count
    learned: Count
    mark: str


class Snapshot(TypedDict):
    seq: Count
    events: Count
    size: Count
    manifest: str
    time: Stamp


def _drop_absent_sides(state: State) -> State:
    """Version 1 held a null for the side state of each other kind."""
    return {key: value for key, value in state.items() if value is not None}


def _add_clock_origin(state: State) -> State:
    return state | {"counts_from_zero": None if state.get("events") else False}


class Model(Stateful):
    stored = Stored(
        {
            "{seq,events,deduplicated}": Count,
            "{clock,key_ttl_s}": Stamp,
            "{outcomes,seen_ids}": PART,
            "uploads": dict[str, Upload],
            "snapshots": dict[str, Snapshot],
            "taking_snapshot": bool,
            "erasures": list[Erasure],
            "counts_from_zero": bool | None,
        },
        name="model",
        upgrades=[_drop_absent_sides, _add_clock_origin],
    )

    def __init__(self, live: Variant) -> None:
        self.live = live
        self.challengers: dict[str, Variant] = {}
        self.kind = kind_named(live.spec.last_step().kind)
        self.side = self.kind.side_state()
        self.seq = 0
        self.clock = 0.0
        """The latest entry's stamp; it never goes back."""
        self.key_ttl_s = 0.0
        self.events = 0
        self.uploads: dict[str, Upload] = {}
        """How far each resumable upload has got."""
        self.outcomes = Outcomes()
        self.seen_ids = Expiring(1)
        self.deduplicated = 0
        self.snapshots: dict[str, Snapshot] = {}
        self.taking_snapshot = False
        self.erasures: list[Erasure] = []
        self.counts_from_zero: bool | None = False
        """Whether the latest event's time was as small as a date in digits; None if unknown."""
        self.is_interrupted = False
        """Set from another thread, to end the work at the next slice."""
        self.side.attach(live.learner, is_new=False)

    @classmethod
    def open(cls, state: State) -> Self:
        state = dict(state)
        model = cls(Variant.open(take(state, LIVE)))
        model.side.load(take(state, f"{model.side.key}."))
        for index, name in enumerate(msgspec.convert(state.pop("challengers"), list[str])):
            model.challengers[name] = Variant.open(take(state, f"challengers.{index}."))
            model.side.attach(model.challengers[name].learner, is_new=False)
        model.load(state)
        return model

    def loaded(self) -> None:
        require(all(e.method in self.kind.erasures for e in self.erasures), "erasures")

    def state(self, prefix: str = "") -> State:
        assert not prefix, "a model is never part of another state"
        state = super().state() | self.live.state(LIVE) | self.side_state()
        for index, challenger in enumerate(self.challengers.values()):
            state |= challenger.state(f"challengers.{index}.")
        return state | {"challengers": [*self.challengers]}

    def side_state(self) -> State:
        return self.side.state(f"{self.side.key}.")

    def live_state(self) -> State:
        """What a snapshot holds."""
        return self.live.state(LIVE) | {"events": self.events, "uploads": self.uploads}

    def array_bytes(self) -> int:
        return super().array_bytes() + sum(p.array_bytes() for p in (self.side, *self.variants()))

    @property
    def spec(self) -> Spec:
        return self.live.spec

    def variants(self) -> list[Variant]:
        return [self.live, *self.challengers.values()]

    def install(self, variant: Variant, challenger: str | None = None) -> None:
        """Makes a variant that has not followed the side state live, or a challenger."""
        self.side.attach(variant.learner, is_new=True)
        if variant is not self.live:
            self.side.hand_over(self, variant.learner)
        if challenger is None:
            self.live = variant
        else:
            self.challengers[challenger] = variant

    def promote(self, challenger: str) -> None:
        self.side.hand_over(self, self.challengers[challenger].learner)
        self.live, self.challengers[challenger] = self.challengers[challenger], self.live

    def is_slow(self, rows: int) -> bool:
        return any(variant.learner.is_slow(rows) for variant in self.variants())

    def cost(self, outline: Batch, values: int) -> Cost:
        return Cost.total(variant.estimator.cost(outline, values) for variant in self.variants())

    def slices(self, batch: Batch, detail: bool = False) -> Iterator[tuple[slice, Batch]]:
        step = SLICE_ROWS
        if batch.size > UNSLICED_ROWS:
            learners = (step for variant in self.variants() for step in variant.learner.chain())
            width = max(learner.answer_size(batch, detail) for learner in learners)
            in_time = SLICE_S * batch.size / self.cost(batch, batch.values).seconds
            step = max(int(min(step, SLICE_ANSWER_VALUES / max(width, 1), in_time)), UNSLICED_ROWS)
        for start in range(0, batch.size, step):
            if self.is_interrupted:
                raise Interrupted
            yield slice(start, start + step), batch.slice(start, start + step)

    def predict(self, batch: Batch, detail: bool = False) -> Predictions:
        predictions: Predictions = []
        for _, rows in self.slices(batch, detail):
            predictions += self.render(rows, self.live.estimator.predict(rows, detail))
        return predictions

    def render(self, batch: Batch, outputs: Outputs) -> Predictions:
        answers = self.live.estimator.render(outputs)
        event_ids = batch.ids["event_id"]
        if len(event_ids.data):
            for answer, event_id in zip(answers, event_ids.strings(), strict=True):
                if event_id:
                    answer["event_id"] = event_id
        return _encode_lines(answers).splitlines()

    def learn(
        self, batch: Batch, render: bool = False, served: Outputs | None = None
    ) -> Predictions:
        """The live variant must have admitted the batch."""
        predictions: Predictions = []
        for span, rows in self.slices(batch):
            scored = served and {name: outputs[span] for name, outputs in served.items()}
            outputs, losses = self.live.learn(rows, self.clock, scored)
            for challenger in self.challengers.values():
                # A challenger's caps must not turn away what the live model takes.
                if challenger.admits(rows):
                    _, its_losses = challenger.learn(rows, self.clock)
                    challenger.comparison.update(losses, its_losses, self.live.squares_losses)
            self.side.learned(self, rows, outputs)
            if render:
                predictions += self.render(rows, outputs)
        self.events += batch.size
        if len(times := batch.times()):
            self.counts_from_zero = bool(times[-1] < LAST_SPELLED_DATE)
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

    def expiry_due(self) -> float | None:
        outcome = self.outcomes.keys.earliest()
        # Twice the time, so that outcomes leave in bulk.
        return _earliest(self.side.due(self), outcome and outcome + 2 * self.key_ttl_s)

    def scrub_due(self) -> float | None:
        return self.erasures[0].stamp + SCRUB_AFTER_S if self.erasures else None

    def due(self) -> float | None:
        return _earliest(self.expiry_due(), self.scrub_due())


def _earliest(*times: float | None) -> float | None:
    return min(filter(None, times), default=None)
