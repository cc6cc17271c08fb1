"""Feeds arrays to models as events with the fields x0, x1 and so on."""

import numpy as np

from tests.support import estimator, learn, predict


def events_of(table):
    return [{f"x{column}": value for column, value in enumerate(row)} for row in table.tolist()]


def table_of(keyed):
    return np.array([[row[f"x{column}"] for column in range(len(row))] for row in keyed])


def fitted(kind, table, **keys):
    model = estimator(kind, **keys)
    learn(model, events_of(table))
    return model


def answers(model, table, key):
    return np.array([answer[key] for answer in predict(model, events_of(table))])


def reconstructions(model, table):
    return table_of(answer["reconstruction"] for answer in predict(model, events_of(table), True))
