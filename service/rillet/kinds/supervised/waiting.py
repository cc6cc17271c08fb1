"""What becomes of remembered events: their labels, their defaults, and the end of their wait."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rillet.engine.commands import FORGET_VALUE
from rillet.engine.expiring import first_occurrences
from rillet.engine.kind import SideState
from rillet.engine.model import Model
from rillet.events.batch import Batch, Label, label_identity
from rillet.events.texts import hash_text
from rillet.kernels import F64, I64, U64, Bools
from rillet.kinds.supervised.class_scores import ClassScorer
from rillet.kinds.supervised.delays import BINS, Outlook
from rillet.kinds.supervised.pending import EARLY_WAIT_S, Pending
from rillet.learners.base import Json, Outputs
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import MAX_MAGNITUDE
from rillet.learners.supervised.base import Classifier
from rillet.learners.supervised.forgetting import Value
from rillet.learners.supervised.spec import SupervisedSpec, WaitingSpec
from rillet.metrics.errors import ErrorScorer

ROWS_PER_ENTRY = 20_000
TEACH_AFTER_S = 0.5
"""Labels wait so long for others, to be learned together with their share of defaults."""
_MOST_RATE = 0.9
"""Where more of the events than this get a label, the others are waited for."""
_SAMPLED_LABELS, _EXPLICIT_FROM = 4096, 0.1
_MOST_WEIGHT = 10.0


def waiting_spec(model: Model) -> WaitingSpec:
    spec = model.spec.last_step()
    assert isinstance(spec, WaitingSpec)
    return spec


def classes_of(model: Model) -> list[Label] | None:
    learner = model.live.learner.last_step()
    return learner.classes.labels if isinstance(learner, Classifier) else None


class Waiting(Pending, SideState):
    key = "pending"

    def default(self, model: Model) -> Any:
        spec = waiting_spec(model)
        assert isinstance(spec, SupervisedSpec)
        return spec.default_label

    def admit(self, model: Model, outline: Batch) -> None:
        """The classes that waiting events are going to add count toward the cap."""
        learner, default = model.live.learner.last_step(), self.default(model)
        if (self.ids.table.size or self.early.table.size) and isinstance(learner, Classifier):
            learner.admit(outline, [*self.held_classes, *([] if default is None else [default])])

    def remember(self, model: Model, keys: U64, new: Bools, batch: Batch, answers: F64) -> None:
        self.keep(keys, new, batch, answers, model.clock, waiting_spec(model).max_pending)
        if self.early.table.size and self.join_early(keys[new], model.clock):
            self._teach_soon(model)

    def join(self, model: Model, keys: U64, batch: Batch) -> Bools:
        """Takes labels, and returns which of them found their event."""
        rows, targets = self.find(keys), self.coded(batch)
        is_known: Bools = rows != NONE
        joined = is_known & first_occurrences(keys)
        joined[joined] = ~self.events["is_labelled"][rows[joined]]
        if model.spec.dedupe_s:
            found = np.flatnonzero(joined)
            repeats = found[~model.unseen(batch.take(found))]  # type: ignore[operator]
            self.drop(rows[repeats])
            joined[repeats] = False
        rows = rows[joined]
        self.counts["unknown"] += batch.size - len(rows)
        if not is_known.all():
            self.keep_early(keys[~is_known], targets[~is_known], model.clock)
        if len(rows):
            self.hold(rows, targets[joined], model.clock)
            self.labelled(model, rows)
        return joined

    def labelled(self, model: Model, rows: I64) -> None:
        if self.default(model) is None:
            self._settle(model, rows)
        else:
            self._teach_soon(model)

    def _teach_soon(self, model: Model) -> None:
        self.teach_at = min(self.teach_at or np.inf, model.clock + TEACH_AFTER_S)

    def _batch(self, model: Model, rows: I64) -> Batch:
        return self.batch(rows, self.default(model), classes_of(model) is not None)

    def _served(self, model: Model, rows: I64) -> Outputs:
        return self.served.get(rows, classes_of(model))

    def _settle(self, model: Model, rows: I64) -> None:
        """Learns, scores and drops events that have their labels, where there is no default."""
        self.teach(model, rows, self._served(model, rows))
        self.drop(rows)

    def teach(self, model: Model, rows: I64, served: Outputs | None = None) -> None:
        """Labels were admitted when they came, so a cap that has been lowered since drops none."""
        events = self.events
        is_repeat = events["is_defaulted"][rows]
        for span, piece in model.slices(self._batch(model, rows)):
            factors = None
            if self.default(model) is not None and len(late := np.flatnonzero(is_repeat[span])):
                factors = np.ones(piece.size)
                factors[late] = self._corrections(model, piece.take(late))
                piece.amounts["weight"] *= factors
            scored = served and {name: outputs[span] for name, outputs in served.items()}
            model.teach(piece, scored, served is not None, factors)
        model.events += len(rows) - int(np.count_nonzero(is_repeat))
        events["is_held"][rows] = False
        events["is_defaulted"][rows] |= ~events["is_labelled"][rows]

    def _corrections(self, model: Model, labelled: Batch) -> F64:
        """Weights with which these labels also take back the step that their default caused."""
        outputs, default = model.live.predict(labelled), self.default(model)
        learner = model.live.learner.last_step()
        if isinstance(learner, Classifier) and labelled.labels:
            index = learner.classes.index(default)
            left = outputs["probabilities"][:, index] if index >= 0 else np.ones(labelled.size)
            is_default = learner.classes.indices(labelled.labels) == index
        else:
            targets = labelled.amounts["target"]
            is_default = targets == default
            with np.errstate(all="ignore"):
                left = np.nan_to_num((targets - outputs["value"]) / (targets - default), nan=1)
        return np.where(is_default, 0, 1 / np.clip(left, 1 / _MOST_WEIGHT, 1))

    def score(self, model: Model, rows: I64) -> None:
        """Once each, when it is sure how they turned out."""
        batch, served = self._batch(model, rows), self._served(model, rows)
        learner = model.live.learner.last_step()
        if isinstance(learner, Classifier) and batch.labels:
            # A rollback can have taken a class away again.
            served["truth"] = learner.classes.indices(batch.labels)
            known = np.flatnonzero(served["truth"] >= 0)
            batch, served = batch.take(known), {name: o[known] for name, o in served.items()}
        for span, piece in model.slices(batch):
            model.live.score(piece, {name: o[span] for name, o in served.items()}, model.clock)

    def _usual_departure(self, model: Model) -> float:
        """From the default, of the events whose outcome has been scored.

        Going by predictions instead would let a model confirm its own mistake.
        """
        scorer, default = model.live.scorecard.scorer, self.default(model)
        if isinstance(scorer, ErrorScorer):
            return float(scorer.naive["mean"].item() - default) * bool(scorer.tally.events)
        assert isinstance(scorer, ClassScorer)
        counts = zip(classes_of(model) or (), scorer.class_counts["actual"].tolist(), strict=False)
        others = sum(n for label, n in counts if label_identity(label) != label_identity(default))
        return float(others / max(scorer.tally.events, 1))

    def _expected_rate(self, model: Model) -> float:
        """The share of events that get a label."""
        events, default = self.events, self.default(model)
        sent = events["target"][events["is_labelled"]][-_SAMPLED_LABELS:]
        if classes_of(model) is None:
            sent = np.clip(sent, -MAX_MAGNITUDE, MAX_MAGNITUDE) - default
        else:
            differs = [label_identity(c) != label_identity(default) for c in self.held_classes]
            sent = np.array(differs)[sent.astype(int)]
        # A sender who reports some defaults is taken to report them all, until time shows not.
        if np.count_nonzero(sent == 0) > _EXPLICIT_FROM * len(sent):
            return 1.0
        return float(self._usual_departure(model) / sent.mean()) if sent.sum() else 0.0

    def _due_defaults(self, model: Model) -> Bools:
        events, stamps, now = self.events, self.ids.stamps, model.clock
        wait_s, expected = waiting_spec(model).label_wait_s, self._expected_rate(model)
        outlook = self.delays.outlook(events, stamps, now, wait_s, expected)
        if outlook is None or outlook.rate > _MOST_RATE:
            return np.zeros(len(events), np.bool_)
        return outlook.due(events, stamps, self.ids.table.index.hashes, now)

    def shuffled(self, rows: I64) -> I64:
        """So that labels and defaults are mixed."""
        return rows[np.argsort(self.ids.table.index.hashes[rows] << np.uint64(48), kind="stable")]

    def _teach_what_is_due(self, model: Model, ended: I64) -> bool:
        """Returns whether it has got through it all."""
        events = self.events
        if self.default(model) is None:
            rows = np.flatnonzero(events["is_held"]) if self.teach_at else ended[:0]
            teach = self._settle
        else:
            is_due = events["is_held"].copy()
            if self.teach_at:
                is_due |= self._due_defaults(model)
            is_due[ended] |= ~events["is_labelled"][ended] & ~events["is_defaulted"][ended]
            rows, teach = self.shuffled(np.flatnonzero(is_due)), self.teach
        if len(rows):
            teach(model, rows[:ROWS_PER_ENTRY])
        self.teach_at = model.clock if len(rows) > ROWS_PER_ENTRY else 0.0
        return not self.teach_at

    def due(self, model: Model) -> float | None:
        event, label = self.ids.earliest(), self.early.earliest()
        ends = event and event + waiting_spec(model).label_wait_s, label and label + EARLY_WAIT_S
        return min(filter(None, (*ends, self.teach_at)), default=None)

    def _ended(self, model: Model) -> I64:
        return self.ids.older_than(model.clock - waiting_spec(model).label_wait_s, ROWS_PER_ENTRY)

    def expire(self, model: Model) -> None:
        self.drop_early(self.early.older_than(model.clock - EARLY_WAIT_S))
        if not self._teach_what_is_due(model, self._ended(model)):
            return
        rows, has_default = self._ended(model), self.default(model) is not None
        is_labelled = self.events["is_labelled"][rows]
        unlabelled = len(rows) - int(np.count_nonzero(is_labelled))
        self.counts["expired"] += unlabelled
        self.counts["defaulted"] += unlabelled * has_default
        if len(scored := rows[is_labelled | has_default]):
            self.score(model, scored)
        if has_default:
            self.retire(rows, model.clock)
        else:
            self.drop(rows)

    def erase(self, method: str, hashes: Sequence[int]) -> None:
        assert method == FORGET_VALUE
        value = Value.of(hashes)
        for column, name in enumerate(self.columns.names):
            if hash_text(name) == value.field:
                firsts = self.events["block"]
                found = self.features.holders(firsts, column, value.token, value.number_bits)
                self.drop(np.flatnonzero(found))

    def warm(self, model: Model, batch: Batch) -> None:
        keys, new = np.arange(batch.size, dtype=np.uint64), np.ones(batch.size, np.bool_)
        self.remember(model, keys, new, batch, np.zeros((batch.size, 1)))
        rows = self.find(keys)
        self.batch(rows, 0, False)
        self.features.holders(self.events["block"], 0, 0, 0)
        Outlook(1, np.zeros(BINS + 1)).due(self.events, self.ids.stamps, keys, 0.0)
        self.retire(rows, 0.0)

    def counters(self, model: Model) -> Json:
        held = {"pending": self.ids.table.size, "remembered_share": self.share}
        return {"labels": held | self.counts}


def waiting_of(model: Model) -> Waiting:
    assert isinstance(model.side, Waiting)
    return model.side
