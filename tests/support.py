"""What tests share: learners driven through the real decoder, generated events and waiting."""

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


def ok(reply, status=200):
    """The JSON of an HTTP reply that must have succeeded."""
    assert reply.status_code == status, reply.text
    return reply.json() if reply.content else None


def clicks(count, seed=0, flipped=False):
    """Events whose label depends on a number and on a category."""
    random = np.random.default_rng(seed)
    events = []
    for price, page in zip(
        random.normal(50, 10, count), random.integers(3, size=count), strict=True
    ):
        clicked = bool(price + 8 * page + random.normal(0, 3) < 58) != flipped
        events.append({"price": round(float(price), 2), "page": "abc"[page], "y": clicked})
    return events
