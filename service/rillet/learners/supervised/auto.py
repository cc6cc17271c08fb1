"""The default classifier and regressor: an ensemble that needs no tuning."""

import numpy as np

from rillet.kernels import F64, I64
from rillet.learners.common.ids import NONE
from rillet.learners.common.scaling import ratio
from rillet.learners.common.typed import typed
from rillet.learners.supervised import plain, recent
from rillet.learners.supervised.attribution import SUMS, slopes_and_variances
from rillet.learners.supervised.encoding import Examples, longest_row
from rillet.learners.supervised.ensemble import run_ensemble
from rillet.learners.supervised.layer import Inputs, LaggedLayer, Layer, with_class
from rillet.learners.supervised.network import HIDDEN, Network, lagged_net
from rillet.learners.supervised.parts import Parts, Scratch
from rillet.learners.supervised.prototypes import Prototypes
from rillet.learners.supervised.referee import ANSWERS, Referee, is_sorted
from rillet.learners.supervised.sgd import (
    Settings,
    SgdClassifier,
    SgdModel,
    SgdOutputs,
    SgdRegressor,
)
from rillet.learners.supervised.spec import AutoClassifierSpec, AutoRegressorSpec, AutoSpec, SgdSpec
from rillet.learners.supervised.stack import Stack, with_opinion
from rillet.learners.supervised.steady import MAX_CROSSES, START_AGE, Steady, SteadyWork
from rillet.learners.supervised.succession import Changes, changes_like
from rillet.learners.supervised.trail import LAST_VALUE, STEPS, TYPICAL_STEP, Trail
from rillet.learners.supervised.views import (
    BINNED_COLUMNS,
    EMBEDDINGS,
    INPUTS_PER_ENTRY,
    View,
    deep_slot,
    wide_slot,
)
from rillet.state.arrays import grown
from rillet.state.stateful import FIXED, FRESH, PART, State, Stored, require

_KEPT_ENTRIES = 64
"""Scratch space for rows with this many numbers and tokens is kept between calls."""
_LARGEST_STEP = 4
"""Where version 1 had it in a row of the trail's columns."""
_CATCH_UP_EVENTS, _FIRST_STEADY_SHARE = 10_000, 0.5


def _add_steady_answer(state: State) -> State:
    """The plain answer serves until the new experts have seen as much as it has, or enough."""
    stack = with_opinion(state["plain_stack.weights"], state["plain_stack.covariance"])
    events, typical = state["progress"][0], state["referee.typical_losses"]
    steady_from = events + min(events, _CATCH_UP_EVENTS)
    columns = np.delete(state["trail.columns"], _LARGEST_STEP, axis=1)
    _, inverse_scales, *_ = state["encoder.scales"].T
    changes = changes_like(
        columns[:, TYPICAL_STEP], ratio(np.ones(1), inverse_scales), columns[:, STEPS]
    )
    return (
        state
        | {f"changes.{name}": array for name, array in changes._asdict().items()}
        | {
            "trail.columns": columns,
            "steady": FRESH,
            "plain_stack.weights": stack.weights,
            "plain_stack.covariance": stack.covariance,
            "referee.typical_losses": np.append(typical, typical[0]),
            "referee.standings": np.append(
                state["referee.standings"], state["referee.standings"][0]
            ),
            "referee.clocks": np.append(state["referee.clocks"], [typical[0], steady_from]),
            "referee.lead_squares": FRESH,
        }
    )


class Ensemble(SgdModel):
    stored = Stored(
        {
            "{network,follower,spread,steady}": PART,
            "whole_numbers": "columns",
            "usual_effects": "columns scores",
            "prototypes.{places,counts,last_used,radius}": FIXED,
            "prototypes.outcomes": "scores",
            "plain_stack.{weights,covariance}": FIXED,
            "recent_stack.{weights,covariance}": FIXED,
            "trail.labels": "= scores",
            "trail.columns": "columns",
            "changes.{earlier,from_last,from_earlier}": "columns",
            "trail.keys": "*",
            "trail.doubted": FIXED,
            "referee.{typical_losses,standings,clocks,order,lead_squares}": FIXED,
        },
        name="ensemble",
        upgrades=[_add_steady_answer],
    )

    def __init__(self, spec: SgdSpec, is_regression: bool) -> None:
        super().__init__(spec, is_regression)
        batched = spec.batch_size > 1
        self._parts: Parts | None = None
        """The kernel's arguments. Whatever replaces an array ends in `_fit_steady`."""
        self.whole_numbers = np.zeros(0, np.int32)
        self.linear: LaggedLayer = LaggedLayer(1, batched)
        self.network = Network(LaggedLayer, batched, spec.seed)
        self.steady = Steady(spec.seed, is_regression)
        self.prototypes = Prototypes.empty()
        self.plain_stack = Stack.of(plain.OPINIONS)
        self.plain_stack.weights[plain.TOWARD_STEADY] = _FIRST_STEADY_SHARE
        self.trail = Trail.empty()
        self.changes = Changes.empty()
        self.follower = Network(Layer, batched, spec.seed + 1)
        self.recent_stack = Stack.of(recent.OPINIONS)
        self.referee = Referee.fresh()
        self.spread = Layer(1, batched)
        self.spread.reserve(1 + HIDDEN)
        self.usual_effects = np.zeros((0, 1, SUMS), np.float32)
        self._active = Inputs.room_for(1 + HIDDEN)
        self._scratch: Scratch | None = None
        self._scratch_shape = 0, 0
        self.reserve(0, 0)

    def loaded(self) -> None:
        self._fit_steady()
        super().loaded()
        self.steady.check(self.width, len(self.encoder.scales))
        widths = {self.network.last.width, self.follower.last.width, len(self.prototypes.outcomes)}
        require(widths == {self.width} and self.spread.width == 1, "experts")
        require(self.spread.front > HIDDEN, "experts")

    def sized(self, columns: int, scores: int) -> tuple[float, float, int]:
        size = columns * (1000 + 28 * scores) + min(columns, BINNED_COLUMNS) * 124 * scores
        return 6e-6 + 2e-7 * scores, 1e-7 + 2e-9 * scores, 3 * size + 10_000 * scores

    def reserve(self, columns: int, new_categories: int) -> None:
        self._parts = None  # It would keep each table's old copy until all have grown.
        self.encoder.reserve(columns, new_categories and new_categories + MAX_CROSSES)
        columns, categories = len(self.encoder.scales), self.encoder.categories.capacity
        embeddings = min(categories, EMBEDDINGS)
        self.linear.reserve(wide_slot(columns), categories)
        self.network.first.reserve(deep_slot(columns), embeddings)
        self.follower.first.reserve(recent.follower_slot(deep_slot(columns)), embeddings)
        self.trail = self.trail.with_room(columns, categories)
        self.changes = self.changes.with_room(columns)
        self.whole_numbers = grown(self.whole_numbers, columns)
        self.usual_effects = grown(self.usual_effects, columns)
        self._fit_steady()

    def _fit_steady(self) -> None:
        encoder, self._parts = self.encoder, None
        self.steady.fit(self.width, wide_slot(len(encoder.scales)), encoder.categories.capacity)

    def is_slow(self, rows: int) -> bool:
        return self.events + rows >= START_AGE and self.steady.is_due(rows)

    def clear_categories(self, rows: I64) -> None:
        super().clear_categories(rows)
        self.steady.terms.clear(NONE - rows)
        self.trail.keys[rows] = np.nan
        for network in self.network, self.follower:
            network.first.clear(NONE - rows[rows < EMBEDDINGS])

    def add_class(self) -> None:
        self._parts = None
        super().add_class()
        self.network.last.add_class()
        self.follower.last.add_class()
        self.prototypes = self.prototypes.with_class()
        self.trail = self.trail._replace(labels=with_class(self.trail.labels))
        kept = self.usual_effects if self.usual_effects.shape[1] > 1 else 0 * self.usual_effects
        self.usual_effects = grown(kept, 0, self.width)
        self._fit_steady()

    def advance(
        self, spec: AutoSpec, settings: Settings, rows: Examples, start: int, out: SgdOutputs
    ) -> int:
        shape = self.width, len(self.encoder.scales)
        if self._scratch is None or shape != self._scratch_shape:
            self._scratch, self._scratch_shape = typed(self._scratch_for(_KEPT_ENTRIES)), shape
        entries = longest_row(rows.numbers.starts, rows.tokens.starts)
        scratch = self._scratch if entries <= _KEPT_ENTRIES else self._scratch_for(entries)
        while True:
            self._parts = self._parts or typed(self._gather())
            start = run_ensemble(
                self._parts, settings, spec.recent_labels, rows, start, scratch, out
            )
            if not self.steady.is_due():
                return start
            averaged = [self.linear, self.network.first, self.network.last]
            may_forget = self._is_regression or not is_sorted(
                self.referee.order, max(self.width, 2)
            )
            self.steady.advance(averaged, self.encoder.scales, self.target_scale, may_forget)
            self._fit_steady()
            self.changes.earlier[:] = self.trail.columns[:, LAST_VALUE]
            if start == len(out.values):
                return start

    def _gather(self) -> Parts:
        return Parts(
            self.encoder.scales,
            self.encoder.vocabulary(),
            self.whole_numbers,
            self.target_scale,
            self.progress,
            self.steady.experts(self.linear.lagged, lagged_net(self.network, self._active)),
            plain.Plain(self.linear.table, self.network.net(), self.prototypes, self.plain_stack),
            recent.Recent(self.trail, self.follower.net(), self.recent_stack),
            self.referee,
            self.changes,
            self.spread.table,
            self.usual_effects,
        )

    def _scratch_for(self, entries: int) -> Scratch:
        size, width = (
            1 + INPUTS_PER_ENTRY * entries + recent.OPINION_INPUTS + MAX_CROSSES,
            self.width,
        )
        wide, deep = (View(Inputs.room_for(size), np.empty(size, np.int32)) for _ in range(2))
        return Scratch(
            wide,
            deep,
            Inputs.room_for(size),
            np.empty(entries, np.float32),
            SteadyWork.room_for(width, len(self.encoder.scales), entries),
            plain.Work.room_for(width),
            recent.RecentWork.room_for(width),
            np.zeros(max(width, 2)),
            np.zeros(width, np.float32),
            np.zeros(ANSWERS),
            np.zeros(ANSWERS),
        )

    def column_effects(self) -> tuple[F64, F64]:
        return slopes_and_variances(self.usual_effects)


class AutoClassifier(SgdClassifier):
    algorithm = "auto"
    spec_type = AutoClassifierSpec
    model_type = Ensemble


class AutoRegressor(SgdRegressor):
    algorithm = "auto"
    spec_type = AutoRegressorSpec
    model_type = Ensemble
