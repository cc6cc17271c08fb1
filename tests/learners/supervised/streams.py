"""Generated streams, and measures of the answers to them."""

import numpy as np

from tests.support import batch_of


def events_of(numbers, targets, **others):
    columns = {f"x{at}": column for at, column in enumerate(numbers.T)} | others | {"y": targets}
    values = (np.asarray(column).tolist() for column in columns.values())
    return [dict(zip(columns, row, strict=True)) for row in zip(*values, strict=True)]


def outputs_of(model, events, late=False):
    batch = batch_of(events, model.spec.event_schema("learn"))
    batch.late = late
    return model.learn(batch)


def mistakes(model, events):
    outputs = outputs_of(model, events)
    return outputs["label"] != outputs["truth"]


def errors(model, events, late=False):
    return np.abs(outputs_of(model, events, late)["value"] - [event["y"] for event in events])


def values(answers):
    return np.array([answer["value"] for answer in answers])
