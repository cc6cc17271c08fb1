"""Late labels: remembering predictions, joining labels to them, and the end of the wait."""

import numpy as np

from rillet.engine.expiring import first_occurrences
from rillet.engine.model import Model, Predictions, admits
from rillet.engine.pending import Pending
from rillet.events.batch import Batch, Label, Labels
from rillet.kernels import F64, I64, Bools
from rillet.learners.anomaly.base import Detector
from rillet.learners.ids import NONE
from rillet.learners.supervised.base import Classifier
from rillet.learners.supervised.spec import SupervisedSpec

EXPIRED_PER_ENTRY = 20_000


def _waiting(model: Model) -> tuple[Pending, SupervisedSpec]:
    spec = model.spec.last_step()
    assert model.pending and isinstance(spec, SupervisedSpec)
    return model.pending, spec


def _classes(model: Model) -> list[Label] | None:
    learner = model.live.learner.last_step()
    return learner.classes.labels if isinstance(learner, Classifier) else None


def remember(model: Model, batch: Batch, render: bool) -> Predictions:
    pending, spec = _waiting(model)
    outputs = model.live.estimator.predict(batch)
    # With a default label only a finished wait teaches anything, so the oldest must stay.
    evict_oldest = spec.default_label is None
    pending.keep(batch, outputs, _classes(model), model.clock, spec.max_pending, evict_oldest)
    return [*model.render(batch, outputs)] if render else []


def holds_labels(model: Model) -> bool:
    """Learning early labels before the defaults of the same period would skew the model."""
    return model.pending is not None and _waiting(model)[1].default_label is not None


def join_labels(model: Model, batch: Batch) -> Bools:
    """Returns which rows found their event."""
    if model.feed:
        return _judge(model, batch)
    pending, _ = _waiting(model)
    keys = batch.ids["event_id"].hashes()
    rows = pending.find(keys)
    joined: Bools = (rows != NONE) & first_occurrences(keys)
    joined[joined] = ~pending.is_held(rows[joined])
    found = np.flatnonzero(joined)
    unseen = model.unseen(batch.take(found))
    if unseen is not None:
        pending.drop(rows[found[~unseen]])
        joined[found[~unseen]] = False
        found = found[unseen]
    labelled, rows = batch.take(found), rows[found]
    pending.counts["labelled"] += len(rows)
    pending.counts["unknown"] += batch.size - len(rows)
    if holds_labels(model):
        pending.hold(rows, labelled)
    elif len(rows):
        _learn(model, rows, labelled.labels or labelled.amounts["target"])
        pending.drop(rows)
    return joined


def _learn(model: Model, rows: I64, targets: Labels | F64) -> None:
    """Leaves out held labels that have meanwhile come to be past the cap on classes."""
    pending, _ = _waiting(model)
    batch = pending.events(rows, targets)
    if admits(model.live, batch):
        model.learn(batch, served=pending.served.get(rows, _classes(model)))
    elif len(rows) > 1 and isinstance(targets, Labels):
        for half in slice(len(rows) // 2), slice(len(rows) // 2, None):
            _learn(model, rows[half], Labels(targets.values, targets.codes[half]))


def _judge(model: Model, batch: Batch) -> Bools:
    learner = model.live.learner.last_step()
    assert model.feed and isinstance(learner, Detector)
    scores = model.feed.take_scores(batch.ids["event_id"])
    joined: Bools = ~np.isnan(scores)
    verdicts = batch.amounts["target"][joined] != 0
    learner.judge(scores[joined], verdicts)
    model.live.scorecard.judge(np.ones(len(verdicts), np.bool_), verdicts)
    return joined


def end_waits(model: Model) -> None:
    pending, spec = _waiting(model)
    rows = pending.ids.older_than(model.clock - spec.label_wait_s, EXPIRED_PER_ENTRY)
    held = pending.is_held(rows)
    unlabelled = len(rows) - int(np.count_nonzero(held))
    pending.counts["expired"] += unlabelled
    if spec.default_label is not None:
        pending.counts["defaulted"] += unlabelled
    taught = rows[held] if spec.default_label is None else rows
    if len(taught):
        as_labels = _classes(model) is not None
        _learn(model, taught, pending.held_targets(taught, spec.default_label, as_labels))
    pending.drop(rows)
