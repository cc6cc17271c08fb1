"""The default classifier and regressor: an ensemble that needs no tuning."""

import numpy as np

from rillet.kernels import F64
from rillet.learners.supervised import plain, recent
from rillet.learners.supervised.attribution import SUMS, slopes_and_variances
from rillet.learners.supervised.encoding import Examples, longest_row
from rillet.learners.supervised.ensemble import run_ensemble
from rillet.learners.supervised.layer import Inputs, Layer, with_class
from rillet.learners.supervised.network import HIDDEN, Network
from rillet.learners.supervised.parts import Parts, Scratch
from rillet.learners.supervised.prototypes import Prototypes
from rillet.learners.supervised.referee import ANSWERS, Referee
from rillet.learners.supervised.sgd import (
    Settings,
    SgdClassifier,
    SgdModel,
    SgdOutputs,
    SgdRegressor,
)
from rillet.learners.supervised.spec import AutoClassifierSpec, AutoRegressorSpec, AutoSpec, SgdSpec
from rillet.learners.supervised.stack import Stack
from rillet.learners.supervised.trail import Trail
from rillet.learners.supervised.views import (
    BINNED_COLUMNS,
    EMBEDDINGS,
    INPUTS_PER_ENTRY,
    View,
    deep_slot,
    wide_slot,
)
from rillet.state.arrays import grown
from rillet.state.stateful import FIXED, PART, Stored, require

_KEPT_ENTRIES = 64
"""Scratch space for rows with this many numbers and tokens is kept between calls."""


class Ensemble(SgdModel):
    stored = Stored(
        {
            "{network,follower,spread}": PART,
            "whole_numbers": "columns",
            "usual_effects": "columns scores",
            "prototypes.{places,counts,last_used,radius}": FIXED,
            "prototypes.outcomes": "scores",
            "plain_stack.{weights,covariance}": FIXED,
            "recent_stack.{weights,covariance}": FIXED,
            "trail.labels": "= scores",
            "trail.columns": "columns",
            "trail.keys": "*",
            "trail.doubted": FIXED,
            "referee.{typical_losses,standings,clocks,order}": FIXED,
        }
    )

    def __init__(self, spec: SgdSpec, is_regression: bool) -> None:
        super().__init__(spec, is_regression)
        batched = spec.batch_size > 1
        self.whole_numbers = np.zeros(0, np.int32)
        self.network = Network(batched, spec.seed)
        self.prototypes = Prototypes.empty()
        self.plain_stack = Stack.of(plain.OPINIONS)
        self.trail = Trail.empty()
        self.follower = Network(batched, spec.seed + 1)
        self.recent_stack = Stack.of(recent.OPINIONS)
        self.referee = Referee.fresh()
        self.spread = Layer(1, batched)
        self.spread.reserve(1 + HIDDEN)
        self.usual_effects = np.zeros((0, 1, SUMS), np.float32)
        self._scratch = self._scratch_for(_KEPT_ENTRIES)
        self.reserve(0, 0)

    def loaded(self) -> None:
        super().loaded()
        widths = {self.network.last.width, self.follower.last.width, len(self.prototypes.outcomes)}
        require(widths == {self.width} and self.spread.width == 1, "experts")
        require(self.spread.front > HIDDEN, "experts")

    def sized(self, columns: int, scores: int) -> tuple[float, float, int]:
        size = columns * (1000 + 28 * scores) + min(columns, BINNED_COLUMNS) * 124 * scores
        return 2e-6 + 1e-7 * scores, 1e-7 + 1e-9 * scores, size

    def reserve(self, columns: int, new_categories: int) -> None:
        self.encoder.reserve(columns, new_categories)
        columns, categories = len(self.encoder.scales), self.encoder.categories.capacity
        embeddings = min(categories, EMBEDDINGS)
        self.linear.reserve(wide_slot(columns), categories)
        self.network.first.reserve(deep_slot(columns), embeddings)
        self.follower.first.reserve(recent.follower_slot(deep_slot(columns)), embeddings)
        self.trail = self.trail.with_room(columns, categories)
        self.whole_numbers = grown(self.whole_numbers, columns)
        self.usual_effects = grown(self.usual_effects, columns)

    def add_class(self) -> None:
        super().add_class()
        self.network.last.add_class()
        self.follower.last.add_class()
        self.prototypes = self.prototypes.with_class()
        self.trail = self.trail._replace(labels=with_class(self.trail.labels))
        kept = self.usual_effects if self.usual_effects.shape[1] > 1 else 0 * self.usual_effects
        self.usual_effects = grown(kept, 0, self.width)

    def advance(
        self, spec: AutoSpec, settings: Settings, rows: Examples, start: int, out: SgdOutputs
    ) -> int:
        if len(self._scratch.gradient) != self.width:
            self._scratch = self._scratch_for(_KEPT_ENTRIES)
        entries = longest_row(rows.numbers.starts, rows.tokens.starts)
        scratch = self._scratch if entries <= _KEPT_ENTRIES else self._scratch_for(entries)
        return run_ensemble(self._gather(), settings, spec.recent_labels, rows, start, scratch, out)

    def _gather(self) -> Parts:
        return Parts(
            self.encoder.scales,
            self.encoder.vocabulary(),
            self.whole_numbers,
            self.target_scale,
            self.progress,
            plain.Plain(self.linear.table, self.network.net(), self.prototypes, self.plain_stack),
            recent.Recent(self.trail, self.follower.net(), self.recent_stack),
            self.referee,
            self.spread.table,
            self.usual_effects,
        )

    def _scratch_for(self, entries: int) -> Scratch:
        size, width = 1 + INPUTS_PER_ENTRY * entries + recent.OPINION_INPUTS, self.width
        wide, deep = (View(Inputs.room_for(size), np.empty(size, np.int32)) for _ in range(2))
        return Scratch(
            wide,
            deep,
            Inputs.room_for(size),
            np.empty(entries, np.float32),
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
