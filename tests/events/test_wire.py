from dataclasses import astuple

import numpy as np
import pytest

from rillet.engine.entry import Entry, Part, decode_entry, encode_entry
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
    np.testing.assert_equal(astuple(part.batch), astuple(batch))
    assert part.keys == [2**64 - 1]
