"""Runs kernels on generated events, which compiles them or loads them from the cache."""

import functools

import msgspec
import numpy as np

from rillet.engine import reports
from rillet.engine.model import Model
from rillet.engine.outcomes import Outcomes
from rillet.engine.variant import Variant
from rillet.events import decode
from rillet.events.body import Body
from rillet.events.decimals import narrowed
from rillet.events.nested import joined
from rillet.events.schema import Schema
from rillet.events.timestamps import spells_date
from rillet.learners.base import Json
from rillet.learners.registry import learner_type, parse_spec
from rillet.learners.spec import Spec, Window
from rillet.learners.windows import Windows
from rillet.limits import Limits
from rillet.metrics.comparison import Comparison


def _exercise(kind: str, algorithm: str, example: Json) -> None:
    learner = learner_type(kind, algorithm)
    spec = parse_spec({"kind": kind, "algorithm": algorithm, "dedupe_s": 1} | example)
    body = Body(msgspec.json.encode(learner.sample_events(learner.sample_rows, 0)))
    batch, _ = decode.decode([body], spec.event_schema("learn"), Limits())
    model = Model(Variant(spec))
    model.unseen(batch)
    model.learn(batch, render=True)
    model.live.learner.warm(model.live.estimator.fields.translate(batch))
    questions, _ = decode.decode([body], spec.event_schema("predict"), Limits())
    model.predict(questions.slice(0, 2), detail=True)
    model.side.warm(model, batch.slice(0, 2))
    reports.info(model)
    reports.summary(model)


@functools.cache
def _warm_shared() -> None:
    """The kernels that no kind of model has to itself."""
    decode.warm()
    narrowed(np.zeros(1))
    spells_date(0.0)
    Outcomes().record([0], [{"learned": 0}], 0)
    windows, window = Windows(), Window(by="key", seconds=1)  # type: ignore[call-arg]
    windows.keep([(window, False)])
    keyed, _ = decode.decode([Body(b"{}")], Schema(tuple(window.roles())), Limits())
    joined(windows.count(keyed, 0.0), *np.zeros((2, 1), np.int64))
    Comparison().update(np.zeros(1), np.zeros(1))


@functools.cache
def warm_learner(kind: str, algorithm: str) -> None:
    _warm_shared()
    learner = learner_type(kind, algorithm)
    # River is slow, and its estimators have no kernels of their own.
    for example in learner.examples[:1] if learner.is_pickled else learner.examples:
        _exercise(kind, algorithm, example)


def warm_spec(spec: Spec) -> None:
    """Done in a thread when a model is loaded, so that no request loads kernels on the loop."""
    for step in spec.chain():
        warm_learner(step.kind, step.algorithm)
