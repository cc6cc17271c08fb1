from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rillet.engine.entry import Entry, Part, decode_entry, encode_entry
from rillet.events.batch import Batch, Sparse
from rillet.events.wire import COMPACTED_FROM_VALUES
from rillet.learners.registry import parse_spec
from tests.support import batch_of


@pytest.mark.parametrize(
    "events",
    [
        [],
        [{"a": 1, "b": 2, "y": True}, {"a": 3, "b": 4, "y": "spam"}],
        [{"a": 1, "y": 2**70}, {"b": 2, "y": -1}],
        [{"y": 1}, {"a": 1, "b": 2, "c": "two words", "event_id": "ø", "w": 3, "y": 0}],
    ],
)
def test_a_batch_comes_back_from_the_log_unchanged(events):
    spec = parse_spec({"kind": "classifier", "weight_field": "w"})
    batch = batch_of(events, spec.event_schema("learn"))
    payload = encode_entry(Entry([Part("learn", [2**64 - 1], [batch.size], batch)], 600))
    [part] = decode_entry(payload).parts
    np.testing.assert_equal(astuple(part.rows), astuple(batch))
    assert part.keys == [2**64 - 1]


def through_the_log(numbers):
    """The numbers as they come back, and the bytes that each took."""
    size = len(numbers)
    table = Sparse(np.arange(size + 1), np.zeros(size, np.int32), numbers)
    batch = Batch(size, ["a"], table, Sparse.empty(size, np.uint64))
    payload = encode_entry(Entry([Part("learn", [1], [size], batch)], 600))
    [part] = decode_entry(payload).parts
    np.testing.assert_array_equal(part.rows.numbers.columns, table.columns)
    assert part.rows.numbers.values.flags.writeable
    return part.rows.numbers.values, round(len(payload) / size)


NORMAL = np.random.default_rng(0).normal(size=COMPACTED_FROM_VALUES)
EIGHTH = np.arange(len(NORMAL)) % 8 == 0


@pytest.mark.parametrize(
    ("numbers", "bytes_each"),
    [
        (NORMAL.round(4), 4),
        ((NORMAL * 1e4).round(2), 4),
        ((NORMAL * 1e7).round(), 4),
        (NORMAL.astype(np.float32).astype(float), 4),
        (np.where(EIGHTH, NORMAL, NORMAL.round(3)), 5),
        (np.where(EIGHTH, 1.7e9 + 1, NORMAL.round(3)), 5),
        (NORMAL, 8),
    ],
)
def test_numbers_with_few_digits_take_less_room(numbers, bytes_each):
    back, taken = through_the_log(numbers + 0.0)
    assert back.tobytes() == (numbers + 0.0).tobytes() and taken == bytes_each


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=50))
@example([-0.0, 5e-324, 2.0**27, -(2.0**27), 2.0**27 - 1, 1 - 2.0**27, 1e-14, 1e-15, 1.7e308])
def test_every_bit_of_any_number_comes_back(unusual):
    for usual in NORMAL.round(2), NORMAL.round():
        numbers = np.concatenate([usual, unusual])
        assert through_the_log(numbers)[0].tobytes() == numbers.tobytes()
