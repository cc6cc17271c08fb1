"""Drives learners in process, through the real decoder."""

import json
import time

import numpy as np

from rillet.errors import RilletError
from rillet.events.body import Body
from rillet.events.decode import decode
from rillet.learners.estimator import Estimator
from rillet.learners.registry import parse_spec
from rillet.limits import Limits


def estimator(kind, **keys):
    return Estimator(parse_spec({"kind": kind, **keys}))


def batch_of(events, schema):
    batch, [reading] = decode([Body(json.dumps(events).encode())], schema, Limits())
    if isinstance(reading, RilletError):
        raise reading
    return batch


def learn(model, events, detail=False):
    """Returns the prediction made before each event was learned."""
    batch = batch_of(events, model.spec.event_schema("learn"))
    model.learner.admit(batch)
    return model.render(model.learn(batch, detail))


def predict(model, events, detail=False):
    return model.render(model.predict(batch_of(events, model.spec.event_schema("predict")), detail))


def copied_state(stateful):
    """The state as it comes back from storage."""
    return {
        path: value.copy() if isinstance(value, np.ndarray) else json.loads(json.dumps(value))
        for path, value in stateful.state().items()
    }


def eventually(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result
