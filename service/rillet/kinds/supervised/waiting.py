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
from rillet.kinds.supervised.pending import EARLY_WAIT_S, Pending
from rillet.learners.base import Json, Outputs
from rillet.learners.common.ids import NONE
from rillet.learners.supervised.base import Classifier
from rillet.learners.supervised.forgetting import Value
from rillet.learners.supervised.spec import SupervisedSpec, WaitingSpec

ROWS_PER_ENTRY = 20_000
TEACH_AFTER_S = 0.5
"""Labels wait so long for others, to be learned together with their share of defaults."""
_LEAST_PAUSE_S, _PAUSE_PER_AGE = 1.0, 1 / 64
_LEAST_WEIGHT, _MOST_CHANCE, _MOST_RATE = 0.5, 0.99, 0.9
"""An event that is still likely to get a label is not learned as the default yet."""
_SAMPLED_EVENTS, _EXPLICIT_FROM = 4096, 0.1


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
        self.teach(model, rows, None, self._served(model, rows))
        self.drop(rows)

    def teach(
        self, model: Model, rows: I64, weights: F64 | None, served: Outputs | None = None
    ) -> None:
        """Labels were admitted when they came, so a cap that has been lowered since drops none."""
        batch, events = self._batch(model, rows), self.events
        if weights is not None:
            batch.amounts["weight"] *= weights
        for span, piece in model.slices(batch):
            scored = served and {name: outputs[span] for name, outputs in served.items()}
            model.teach(piece, scored, is_scored=served is not None)
        model.events += int(np.count_nonzero(events["defaulted"][rows] == 0))
        events["is_held"][rows] = False
        if weights is not None:
            events["defaulted"][rows] += weights * ~events["is_labelled"][rows]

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

    def _departures(self, model: Model, rows: I64) -> F64:
        """How far from the default each served answer was."""
        if classes_of(model) is not None:
            return self.served.chances_of_others(rows, self.default(model))
        departures: F64 = np.abs(self.served.answers[rows, 0] - self.default(model))
        return departures

    def _label_departures(self, model: Model) -> F64:
        events, default = self.events, self.default(model)
        targets: F64 = events["target"][events["is_labelled"]][-_SAMPLED_EVENTS:]
        if classes_of(model) is None:
            return np.asarray(np.abs(targets - default))
        differs = [label_identity(c) != label_identity(default) for c in self.held_classes]
        return np.array(differs, np.float64).take(targets.astype(int))

    def _due_defaults(self, model: Model) -> tuple[I64, F64] | None:
        """Their rows and weights, or None if none can come due before another label does."""
        events, stamps, now = self.events, self.ids.stamps, model.clock
        is_open = (events["stands_for"] > 0) & ~events["is_labelled"] & (events["defaulted"] == 0)
        if self.default(model) is None or not is_open.any():
            return None
        in_use = np.flatnonzero(events["stands_for"])
        usual = self._departures(model, in_use[:: len(in_use) // _SAMPLED_EVENTS + 1]).mean()
        sent = self._label_departures(model)
        explicit = float(np.mean(sent == 0)) if len(sent) else 0.0
        # A sender who reports some defaults is taken to report them all, until time shows not.
        expected = 1.0 if explicit > _EXPLICIT_FROM else usual / sent.mean() if len(sent) else 0.0
        outlook = self.delays.outlook(
            events, stamps, now, waiting_spec(model).label_wait_s, expected
        )
        if outlook is None:
            return None
        arrived = outlook.due(events, stamps, self.ids.table.index.hashes, now)
        rows = np.flatnonzero(arrived * (outlook.rate < _MOST_RATE))
        rate = outlook.rate * (1 - explicit)
        chances = np.minimum(rate * self._departures(model, rows) / usual, 1) if usual else rate
        chances += (1 - chances) * outlook.rate * explicit / max(1 - rate, 1 - _MOST_RATE)
        chances = np.minimum(chances, _MOST_CHANCE)
        weights = (1 - chances) / (1 - chances * arrived[rows])
        return rows[weights >= _LEAST_WEIGHT], weights[weights >= _LEAST_WEIGHT]

    def _teach_what_is_due(self, model: Model, ended: I64) -> bool:
        """Returns whether it has got through it all."""
        events, now, has_default = self.events, model.clock, self.default(model) is not None
        held, weights = np.flatnonzero(events["is_held"]), np.zeros(len(events))
        if not has_default:
            if len(held):
                self._settle(model, held[:ROWS_PER_ENTRY])
            self.teach_at = now if len(held) > ROWS_PER_ENTRY else 0.0
            return len(held) <= ROWS_PER_ENTRY
        if (due := self._due_defaults(model)) is not None:
            weights[due[0]] = due[1]
        weights[ended] = ~events["is_labelled"][ended] & (events["defaulted"][ended] == 0)
        weights[held] = 1
        rows = np.flatnonzero(weights)
        # Shuffled, so that labels and defaults are mixed in each entry too.
        rows = rows[np.argsort(self.ids.table.index.hashes[rows] << np.uint64(48), kind="stable")]
        if len(rows):
            self.teach(model, rows[:ROWS_PER_ENTRY], weights[rows[:ROWS_PER_ENTRY]])
        pause = max(_LEAST_PAUSE_S, _PAUSE_PER_AGE * (now - (self.ids.earliest() or now)))
        self.teach_at = now if len(rows) > ROWS_PER_ENTRY else 0.0 if due is None else now + pause
        return len(rows) <= ROWS_PER_ENTRY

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

    def counters(self, model: Model) -> Json:
        held = {"pending": self.ids.table.size, "remembered_share": self.share}
        return {"labels": held | self.counts}


def waiting_of(model: Model) -> Waiting:
    assert isinstance(model.side, Waiting)
    return model.side
