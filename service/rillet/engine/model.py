"""A model: the live variant, its challengers, and what outlasts a rollback."""

import time
from collections.abc import Iterator
from typing import Annotated, NamedTuple, Self, TypedDict

import msgspec
import numpy as np

from rillet.engine.expiring import Expiring
from rillet.engine.kind import Predictions, kind_named
from rillet.engine.outcomes import Outcomes
from rillet.engine.variant import Variant
from rillet.errors import NotFound, Unavailable
from rillet.events.batch import Batch
from rillet.events.timestamps import LAST_SPELLED_DATE
from rillet.kernels import F64, Bools
from rillet.learners.base import Cost, Extent, Outputs
from rillet.learners.spec import Spec
from rillet.learners.windows import Windows
from rillet.state.stateful import PART, Count, State, Stateful, Stored, require, take

SLICE_ROWS, SLICE_ANSWER_VALUES, SLICE_S = 16_384, 1 << 18, 0.25
"""Bounds on a slice of a large batch: on temporary arrays, and on the wait to interrupt it."""
UNSLICED_ROWS = 32
WINDOW_S = 1e-6
SCRUB_AFTER_S = 600.0
"""How long a forgotten user or key stays in snapshots, so that deletions share a rewrite."""
LIVE, WINDOWS = "live.", "windows."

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
        self.windows = Windows()
        self.follow_specs()

    @classmethod
    def open(cls, state: State) -> Self:
        state = dict(state)
        model = cls(Variant.open(take(state, LIVE)))
        model.side.load(take(state, f"{model.side.key}."))
        for index, name in enumerate(msgspec.convert(state.pop("challengers"), list[str])):
            model.challengers[name] = Variant.open(take(state, f"challengers.{index}."))
            model.side.attach(model.challengers[name].learner, is_new=False)
        model.windows.load(take(state, WINDOWS))
        model.follow_specs()
        model.load(state)
        return model

    def loaded(self) -> None:
        require(all(e.method in self.kind.erasures for e in self.erasures), "erasures")

    def state(self, prefix: str = "") -> State:
        assert not prefix, "a model is never part of another state"
        state = super().state() | self.live.state(LIVE) | self.side_state()
        state |= self.windows.state(WINDOWS)
        for index, challenger in enumerate(self.challengers.values()):
            state |= challenger.state(f"challengers.{index}.")
        return state | {"challengers": [*self.challengers]}

    def side_state(self) -> State:
        return self.side.state(f"{self.side.key}.")

    def live_state(self) -> State:
        """What a snapshot holds."""
        return self.live.state(LIVE) | {"events": self.events, "uploads": self.uploads}

    def array_bytes(self) -> int:
        parts = self.side, *self.variants(), *self.windows.all
        return super().array_bytes() + sum(part.array_bytes() for part in parts)

    @property
    def spec(self) -> Spec:
        return self.live.spec

    def variants(self) -> list[Variant]:
        return [self.live, *self.challengers.values()]

    def variant(self, challenger: str | None) -> Variant:
        """The live one for None."""
        if challenger is not None and challenger not in self.challengers:
            raise NotFound(f"the model has no challenger named {challenger[:128]!r}")
        return self.live if challenger is None else self.challengers[challenger]

    def follow_specs(self) -> None:
        """Must follow every change to the variants or their specs."""
        # Operations take a model, so their module cannot be imported before this one.
        from rillet.engine.schemas import Schemas

        specs = [variant.spec for variant in self.variants()]
        self.schemas = Schemas(*specs)
        self.windows.keep(window for spec in specs for window in spec.timed_windows())

    def install(self, variant: Variant, challenger: str | None = None) -> None:
        """Makes a variant that has not followed the side state live, or a challenger."""
        self.side.attach(variant.learner, is_new=True)
        if variant is not self.live:
            self.side.hand_over(self, variant.learner)
        if challenger is None:
            self.live = variant
        else:
            self.challengers[challenger] = variant
        self.follow_specs()

    def promote(self, challenger: str) -> None:
        self.side.hand_over(self, self.challengers[challenger].learner)
        self.live, self.challengers[challenger] = self.challengers[challenger], self.live
        self.follow_specs()

    def is_slow(self, rows: int) -> bool:
        return any(variant.learner.is_slow(rows) for variant in self.variants())

    def cost(self, outline: Batch, values: int) -> Cost:
        costs = [variant.estimator.cost(outline, values) for variant in self.variants()]
        return Cost.total([*costs, self.windows_cost(outline)] if self.windows.all else costs)

    def windows_cost(self, outline: Batch) -> Cost:
        added = sum(one.added_bytes(Extent(outline, 0, 0)) for one in self.windows.all)
        return Cost(WINDOW_S * outline.size * len(self.windows.all), added)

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

    def with_windows(self, batch: Batch) -> Batch:
        """For a question. A row with no time is about now, which can be long after any entry."""
        return self.windows.read(batch, max(self.clock, time.time())) if self.windows.all else batch

    def predict(
        self, batch: Batch, detail: bool = False, challenger: str | None = None
    ) -> Predictions:
        variant, predictions = self.variant(challenger), []
        for _, rows in self.slices(batch, detail):
            rows = self.with_windows(rows)
            predictions += self.render(rows, variant.predict(rows, detail), variant, detail)
        return predictions

    def render(
        self, batch: Batch, outputs: Outputs, variant: Variant, detail: bool = False
    ) -> Predictions:
        answers = variant.estimator.render(outputs)
        if detail:
            variant.selection.add_window_values(batch, answers)
        event_ids = batch.ids["event_id"]
        if len(event_ids.data):
            for answer, event_id in zip(answers, event_ids.strings(), strict=True):
                if event_id:
                    answer["event_id"] = event_id
        return _encode_lines(answers).splitlines()

    def learn(self, batch: Batch, render: bool = False) -> Predictions:
        """The live variant must have admitted the batch."""
        predictions: Predictions = []
        for _, rows in self.slices(batch):
            rows = self.windows.count(rows, self.clock)
            outputs = self.teach(rows)
            if render:
                predictions += self.render(rows, outputs, self.live)
        self.events += batch.size
        if len(times := batch.times()):
            self.counts_from_zero = bool(times[-1] < LAST_SPELLED_DATE)
        return predictions

    def teach(
        self,
        rows: Batch,
        served: Outputs | None = None,
        is_scored: bool = True,
        factors: F64 | None = None,
    ) -> Outputs:
        """Has every variant learn one slice, which has its windows' values. It counts no event.

        `factors` say how much each row counts in comparisons.
        """
        outputs, losses = self.live.learn(rows, self.clock, served, is_scored)
        for challenger in self.challengers.values():
            # A challenger's caps must not turn away what the live model takes.
            if challenger.admits(rows):
                _, its_losses = challenger.learn(rows, self.clock)
                squares = self.live.squares_losses
                scale = 1.0 if factors is None else np.sqrt(factors) if squares else factors
                challenger.comparison.update(scale * losses, scale * its_losses, squares)
        self.side.learned(self, rows, outputs)
        return outputs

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
