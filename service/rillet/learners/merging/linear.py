"""Averages linear models, each weight by how often either side has met its input.

Two copies that met a category often have both reached its best weight, and are averaged.
Two that met it seldom have each gone a part of the way, and their steps add up.
"""

from typing import Any, NamedTuple

import numpy as np

from rillet.errors import Invalid
from rillet.kernels import F64, I64, U64, Bools
from rillet.learners.common.ids import NONE
from rillet.learners.common.running import CLIP, SCALE
from rillet.learners.common.scaling import ratio
from rillet.learners.merging.fork import Fork, column_salts, mixed, unmixed
from rillet.learners.supervised.layer import BIAS
from rillet.learners.supervised.linear import FIRST_NUMBER, LinearClassifier, LinearRegressor
from rillet.learners.supervised.sgd import SgdModel
from rillet.state.records import RecordArray

HALFWAY_SIGHTINGS = 20
"""About how often a category is met before its weight has gone half of the way."""
_AT_ONCE = 1e-9
"""The same for numbers. Their scales move, so a step from the base can be of any length."""
_COUNTED_UP_TO = 2**24
"""A count in single precision stops here."""

Learner = LinearClassifier | LinearRegressor


class _Frame(NamedTuple):
    """The columns, scales and scores in which weights are compared."""

    columns: I64
    scales: RecordArray
    target_scale: RecordArray


class _Side(NamedTuple):
    """A row for the bias, for each number, and for each of the tip's categories."""

    weights: F64
    energies: F64
    sightings: F64
    has_score: Bools
    """A side has no say on a class that it has never seen."""


def _score_map(model: Learner, side: Learner) -> F64:
    """How each of a side's scores adds to each of the model's."""
    if isinstance(model, LinearRegressor) or isinstance(side, LinearRegressor):
        return np.ones((1, 1))
    classes = np.eye(max(len(model.classes), 2))[[*map(model.classes.index, side.classes.labels)]]
    # Two classes share one score, the second's lead.
    if side.model.width == 1:
        classes = np.array([[-0.5, 0.5]])[:, : len(classes)] @ classes
    return classes if model.model.width > 1 else np.sign(np.diff(classes))


def _add_classes(model: LinearClassifier, tip: LinearClassifier) -> None:
    for label in tip.classes.labels:
        if model.classes.index(label) < 0:
            if len(model.classes) >= model.spec.max_classes:
                raise Invalid(
                    f"{label!r:.80} would be one class more than max_classes"
                    f" ({model.spec.max_classes}); raise it",
                    field=model.spec.target,
                )
            model.classes.add(model.classes.spelled(label, model.spec.default_label))
            model.class_added()


def _add_decisions(model: LinearClassifier, base: LinearClassifier, tip: LinearClassifier) -> None:
    if len(model.classes) > 2:
        return
    own, before, after = (side.decision.seen for side in (model, base, tip))
    places = [*map(model.classes.index, tip.classes.labels)]
    gained = (after.counts - before.counts)[: len(places)]
    if len(places) == 2 and gained.sum() >= own.counts.sum() - before.counts.sum():
        own.odds[:] = after.odds[::-1, ::-1] if places[0] else after.odds
    own.counts[places] += gained
    if rule := model.rule():
        model.decision.refit(rule)


def _better_scales(own: RecordArray, base: RecordArray, tip: RecordArray) -> RecordArray:
    """Those that have seen more since the base, unless they have seen nothing vary."""
    saw_more = own["rows"] > np.maximum(tip["rows"], base["rows"])
    own_is_better = (own["inverse_scale"] > 0) & (saw_more | (tip["inverse_scale"] == 0))
    scales = own.copy()
    scales[:] = np.where((own_is_better | (tip["rows"] == 0)), own, tip)
    scales["rows"] = np.maximum(own["rows"] + tip["rows"] - base["rows"], scales["rows"])
    return scales


def _placed(table: Any, columns: I64, count: int) -> Any:
    """A table by a side's columns, in the frame's."""
    known = min(len(table), len(columns))
    placed = np.zeros((count, *table.shape[1:]), SCALE if table.dtype == SCALE else np.float64)
    placed[columns[:known]] = table[:known]
    return placed


def _side(model: SgdModel, frame: _Frame, keys: U64, scores: F64) -> _Side:
    """The model's weights, as they give the same answers in the frame."""
    count, (weights, energies, pending, *_) = len(frame.scales), model.linear.table
    if len(pending):
        weights = weights + pending
    rows = model.encoder.categories.find(keys)
    found = rows != NONE

    def gathered(by_slot: Any) -> F64:
        numbers = _placed(by_slot[FIRST_NUMBER : model.linear.front], frame.columns, count)
        categories = np.zeros((len(keys), *by_slot.shape[1:]))
        categories[found] = by_slot[NONE - rows[found]]
        return np.concatenate([by_slot[[BIAS]], numbers, categories])

    scales, placed = _placed(model.encoder.scales, frame.columns, count), gathered(weights)
    slopes = placed[FIRST_NUMBER:][:count]
    shifts = (frame.scales["center"] - scales["center"]) * scales["inverse_scale"]
    reaches = ratio(scales["inverse_scale"], frame.scales["inverse_scale"])
    # A line through the answers at -1 and 1 on the frame's scale. The model's own slope would not
    # do: after a stretch where a number hardly varied, it holds only within a tiny range.
    low, high = np.clip([shifts - reaches, shifts + reaches], -CLIP, CLIP)[:, :, None]
    placed[BIAS] += (slopes * (high + low) / 2).sum(axis=0)
    slopes *= (high - low) / 2
    [target], [own_target] = frame.target_scale, model.target_scale
    if target["inverse_scale"]:
        placed *= ratio(target["inverse_scale"], own_target["inverse_scale"])
        placed[BIAS] += (own_target["center"] - target["center"]) * target["inverse_scale"]

    counts = np.zeros(len(keys))
    counts[found] = model.encoder.category_counts[rows[found]]
    sightings = np.concatenate([model.progress["events"], scales["rows"], counts])
    return _Side(placed @ scores, gathered(energies), sightings, np.asarray(scores.any(axis=0)))


def _since(side: _Side, base: _Side) -> F64:
    sightings = (side.sightings - base.sightings).clip(0)
    return np.where(base.sightings >= _COUNTED_UP_TO, sightings[BIAS], sightings)


def _blend(own: _Side, base: _Side, tip: _Side, numbers: int) -> _Side:
    halfway = np.full(base.weights.shape, _AT_ONCE)
    halfway[FIRST_NUMBER + numbers :] = HALFWAY_SIGHTINGS
    counts = [np.outer(_since(side, base), side.has_score) for side in (own, tip)]
    weights = base.weights.copy()
    for side, count in zip((own, tip), counts, strict=True):
        share = (count + halfway) / (sum(counts) + halfway)
        weights += share * (side.weights - base.weights)
    energies = np.where(_since(own, base) > _since(tip, base), own.energies, tip.energies)
    sightings = own.sightings + _since(tip, base)
    return _Side(weights, energies, sightings, own.has_score | tip.has_score)


def merge(learner: Learner, fork: Fork[Any]) -> None:
    model, base, tip = learner.model, fork.base.model, fork.tip.model
    has_score = np.ones(1, np.bool_)
    if isinstance(learner, LinearClassifier):
        known = len(learner.classes)
        _add_classes(learner, fork.tip)
        _add_decisions(learner, fork.base, fork.tip)
        learner.ranges.merge(fork.tip.ranges, fork.columns)
        if model.width > 1:
            has_score = np.arange(model.width) < known
    else:
        floor, other = learner.interval.floor, fork.tip.interval.floor
        lowest = np.minimum(floor["lowest"], other["lowest"])
        floor[:] = other if other["total"] > floor["total"] else floor
        floor["lowest"] = lowest
    events = tip.events - base.events
    if not events:
        return
    count = len(fork.fields)
    model.reserve(count, 0)
    categories = tip.encoder.categories
    tip_rows = categories.oldest(categories.size)
    tip_keys, columns = categories.index.hashes[tip_rows], tip.encoder.category_columns[tip_rows]
    tokens, columns = unmixed(tip_keys) - column_salts(columns), fork.columns[columns]
    keys = mixed(tokens + column_salts(columns))

    scales = (_placed(side.encoder.scales, fork.columns, count) for side in (base, tip))
    frame = _Frame(
        fork.columns,
        _better_scales(model.encoder.scales[:count], *scales),
        _better_scales(model.target_scale, base.target_scale, tip.target_scale),
    )
    own = _side(model, frame._replace(columns=np.arange(count)), keys, np.diag(has_score))
    before = _side(base, frame, tip_keys, _score_map(learner, fork.base))
    after = _side(tip, frame, tip_keys, _score_map(learner, fork.tip))
    _store(model, frame, _blend(own, before, after, count), keys, columns)
    if events >= model.events - base.events:
        model.progress["mean_weight"] = tip.progress["mean_weight"]
        if isinstance(learner, LinearRegressor):
            learner.interval.tracked[:] = fork.tip.interval.tracked
            model.typical_error[:] = tip.typical_error  # type: ignore[attr-defined]
    model.progress["events"] += events


def _store(model: SgdModel, frame: _Frame, blend: _Side, keys: U64, columns: I64) -> None:
    encoder, count = model.encoder, len(frame.scales)
    [target], [own_target] = frame.target_scale, model.target_scale
    if target["inverse_scale"]:
        # This is for the categories that the tip lacks; the rest is written over.
        model.linear.table.weights[:] *= ratio(target["inverse_scale"], own_target["inverse_scale"])
    rows, _ = encoder.categories.claim(keys)
    model.reserve(count, 0)
    slots = np.concatenate([np.arange(FIRST_NUMBER + count), NONE - rows])
    table = model.linear.table
    table.weights[slots], table.energies[slots] = blend.weights, blend.energies
    if len(table.pending):
        table.pending[slots] = 0
    encoder.category_columns[rows] = columns
    encoder.category_counts[rows] = blend.sightings[FIRST_NUMBER + count :]
    encoder.scales[:count], model.target_scale = frame.scales, frame.target_scale
