from datetime import datetime, timedelta

import numpy as np
import pytest
from river.drift import ADWIN

from rillet.events.batch import Batch, Sparse
from rillet.events.schema import Schema
from rillet.learners.fields import Columns
from rillet.metrics.field_drift import FieldDrift
from rillet.metrics.loss_drift import LossDrift
from tests.metrics.streams import Scored, two_classes
from tests.support import batch_of

seeds = pytest.mark.parametrize("seed", range(3))


def rises(losses, ceiling=None):
    return list(LossDrift(ceiling).rises(losses))


def numbers(matrix):
    names = [f"x{column}" for column in range(matrix.shape[1])]
    size, width = matrix.shape
    columns = np.tile(np.arange(width, dtype=np.int32), size)
    numbers = Sparse(np.arange(size + 1) * width, columns, matrix.ravel())
    return Batch(size, names, numbers, Sparse.empty(size, np.uint64))


def drifts_in(batch):
    zeros = np.zeros(batch.size)
    batch.amounts["target"] = zeros
    return Scored("regressor").update(batch, value=zeros, low=zeros, high=zeros)["drifts"]


@seeds
@pytest.mark.parametrize(("before", "after"), [(0.1, 0.9), (0.2, 0.4), (0.01, 0.1)])
def test_a_rise_is_found_about_when_river_finds_it(before, after, seed):
    errors = np.random.default_rng(seed).random(6000) < np.repeat([before, after], [4000, 2000])
    reference = ADWIN(delta=1e-5)
    for row, error in enumerate(errors.tolist()):
        reference.update(error)
        if reference.drift_detected:
            assert rises(errors.astype(float), 1.0)[0] == pytest.approx(row, abs=64)
            return
    pytest.fail("River found nothing")


@seeds
@pytest.mark.parametrize("flip", [300, 5000, 200_000])
def test_flipped_labels_are_one_drift(flip, seed):
    chances, truths = two_classes(flip + 3000, seed=seed)
    truths[flip:] ^= 1
    [drift] = Scored("classifier").classify(chances, truths)["drifts"]
    assert flip < drift.pop("events") < flip + 200
    assert drift == {"time": "2023-11-14T22:13:20+00:00", "kind": "loss", "field": None}


@seeds
@pytest.mark.parametrize("unit", [1e-100, 1, 1e200])
def test_errors_that_double_are_found_in_any_unit_after_any_start(unit, seed):
    errors = np.abs(np.random.default_rng(seed).normal(size=8000)) * unit
    errors[:200] *= np.geomspace(1e6, 1, 200)
    errors[5000:] *= 2
    assert 5000 < rises(errors)[0] < 5500


def test_steady_or_falling_losses_raise_no_alarm():
    random, count = np.random.default_rng(0), 1_000_000
    assert Scored("classifier").classify(*two_classes(count))["drifts"] == []
    assert Scored("classifier").classify(*two_classes(count, -6, 1))["drifts"] == []
    noise = np.abs(random.normal(size=count))
    for losses in (
        noise,
        np.abs(random.standard_cauchy(count)),
        noise * (random.random(count) < 0.02),
        noise * (1 + 100 / np.sqrt(np.arange(1, count + 1))),
        noise * np.repeat(random.lognormal(0, 0.5, count // 10), 10),
        np.r_[1e-9, noise],
        np.zeros(count),
    ):
        assert rises(losses) == []


def test_steady_fields_raise_no_alarm():
    random, drift, count = np.random.default_rng(0), FieldDrift(), 100_000
    for start in range(0, 10 * count, count):
        rows = np.arange(start, start + count)
        columns = [
            *random.normal(size=(4, count)),
            random.standard_cauchy(count),
            random.poisson(2, count),
            random.random(count) < 0.01,
            np.ones(count),
            rows % 4,
            np.sin(rows / 24 * 2 * np.pi),
        ]
        assert list(drift.shifts(numbers(np.stack(columns, axis=1)), start)) == []


@seeds
def test_shifted_numbers_are_named_once(seed):
    matrix = np.random.default_rng(seed).normal(size=(12_000, 5))
    matrix[:, 3] = 0
    matrix[4000:] = matrix[4000:] * [1, 1, 5, 1, 1] + [0, 1.5, 0, -1, 0]
    found = drifts_in(numbers(matrix))
    assert sorted(drift["field"] for drift in found) == ["x1", "x2", "x3"]
    assert all(4000 < drift["events"] < 5300 for drift in found)


def test_a_field_that_goes_missing_is_named():
    random = np.random.default_rng(0)
    events = [
        {"a": 1, "b": "x" if row < 3000 else None, "c": 1 if random.random() < 0.5 else None}
        | ({"late": 1} if row > 1100 else {})
        for row in range(6000)
    ]
    [drift] = drifts_in(Columns().learn(batch_of(events, Schema())))
    assert drift["field"] == "b"
    assert 3000 < drift["events"] < 4000


def test_shifts_in_a_long_stream_are_found_however_it_is_cut():
    matrix = np.random.default_rng(0).normal(size=(70_000, 2))
    matrix[60_000:, 1] += 2
    batch, cut = numbers(matrix), FieldDrift()
    [(row, field)] = FieldDrift().shifts(batch, 0)
    assert field == "x1"
    assert 60_000 < row < 64_000
    assert [
        start + found
        for start in range(0, batch.size, 777)
        for found, _ in cut.shifts(batch.slice(start, start + 777), start)
    ] == [row]


def test_a_wandering_field_does_not_flood_the_list():
    walk = np.random.default_rng(0).normal(size=(300_000, 1)).cumsum(axis=0)
    assert len(drifts_in(numbers(walk))) <= 10


def test_categories_text_and_vectors_shift_but_the_calendar_does_not():
    random = np.random.default_rng(0)
    events = [
        {
            "at": (datetime(2024, 1, 1) + timedelta(minutes=row)).isoformat(),
            "city": ("oslo", "lima", "pune", "kobe")[random.integers(2) + 2 * (row >= 2000)],
            "shop": f"s{random.integers(50)}",
            "note": "all is well" if row < 2000 else "running very late",
            "place": random.normal(3 * (row >= 2000), size=3).tolist(),
        }
        for row in range(3500)
    ]
    found = drifts_in(Columns().learn(batch_of(events, Schema())))
    assert sorted(drift["field"] for drift in found) == ["city", "note", "place"]


def test_what_a_window_computes_is_not_watched():
    rising = numbers(np.random.default_rng(0).normal(np.repeat([[0, 0], [5, 5]], 4000, axis=0)))
    rising.fields[0] = "SINCE_LAST(card)"
    assert {field for _, field in FieldDrift().shifts(rising, 0)} == {"x1"}
