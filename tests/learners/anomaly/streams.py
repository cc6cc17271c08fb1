"""Builds events from arrays, and reads answers back as arrays."""

import numpy as np

from tests.support import estimator

DETECTORS = ["auto", "gaussian", "multivariate", "series"]


def detector(algorithm="auto", **keys):
    return estimator("anomaly", algorithm=algorithm, **keys)


def values(numbers, **extra):
    return [{"value": number, **extra} for number in np.asarray(numbers, float).tolist()]


def rows(matrix):
    return [dict(zip("abcdefghij", row, strict=False)) for row in np.asarray(matrix).tolist()]


def flags(answers):
    return np.array([answer["is_anomaly"] for answer in answers])


def scores(answers):
    return np.array([answer["score"] for answer in answers])


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)
