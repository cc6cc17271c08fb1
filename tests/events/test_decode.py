import json
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rillet.errors import Invalid, Malformed, RilletError, TooLarge, UnsupportedFormat
from rillet.events.body import Body, Reading, ReadOptions
from rillet.events.decode import decode, warm
from rillet.events.formats import ARROW, CSV, JSON, JSON_LINES, TSV
from rillet.events.schema import Role, Schema
from rillet.limits import MIB, Limits
from tests.events.reading import (
    LABELLED,
    LIMITS,
    PLAIN,
    as_arrow,
    as_csv,
    as_json,
    as_lines,
    as_text,
    read,
    refusal,
    rows_of,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=30)
EVERY_ROLE = Schema(
    (
        Role("key", ("a", "b"), "id"),
        Role("target", ("y",), "label"),
        Role("weight", ("w",), "number", minimum=0),
        Role("time", ("t",), "time"),
    ),
    declared=(("c", "category"), ("d", "time"), ("e", "text"), ("s", "set")),
)

floats = st.floats(allow_nan=False, allow_infinity=False)
words = st.text("abÉß東 ,;\"'\n", max_size=8)
flat_events = st.lists(
    st.fixed_dictionaries(
        {
            "y": st.integers(0, 2),
            "event_id": st.integers(0, 2**63 - 1),
            "x": st.none() | floats,
            "n": st.none() | st.integers(-(2**63), 2**63 - 1),
            "flag": st.none() | st.booleans(),
            "t": st.none() | st.datetimes().map(datetime.isoformat),
            "t2": st.none() | words | st.sampled_from(["1.5", "NA", "True"]),
        }
    ),
    min_size=1,
    max_size=6,
)
keys = st.sampled_from([*"abcdestwyAY", "a.b", ""]) | st.text(max_size=3)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)
anything = st.recursive(
    scalars | st.sampled_from(["2024-01-01 10:00", "a|b", "\ud800", 10**30]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)
wild_events = st.lists(st.dictionaries(keys, anything, max_size=4) | anything, max_size=4)


@seeded
@given(flat_events)
def test_formats_key_order_and_case_agree(events):
    expected = read(as_json(events), LABELLED)
    turned = [{key.upper(): event[key] for key in reversed(event)} for event in events]
    for body in (
        as_json(turned),
        as_lines(events),
        as_csv(turned),
        as_arrow(pa.Table.from_pylist(events)),
    ):
        assert read(body, LABELLED) == expected


@seeded
@given(st.lists(st.tuples(wild_events, st.booleans()), max_size=4))
def test_a_body_reads_the_same_alone_as_in_a_group(requests):
    bodies = [as_json(events, skip_errors=skip) for events, skip in requests]
    batch, outcomes = decode(bodies, EVERY_ROLE, LIMITS)
    alone = [decode([body], EVERY_ROLE, LIMITS) for body in bodies]
    assert rows_of(batch) == [row for part, _ in alone for row in rows_of(part)]
    assert repr(outcomes) == repr([outcome for _, [outcome] in alone])


@seeded
@given(flat_events, st.data())
def test_cuts_and_mixed_formats_agree(events, data):
    writers = [data.draw(st.sampled_from([as_json, as_lines, as_csv])) for _ in events]
    batch, _ = decode([w([e]) for w, e in zip(writers, events, strict=True)], LABELLED, LIMITS)
    whole, _ = decode([as_json(events)], LABELLED, LIMITS)
    assert rows_of(batch) == rows_of(whole) and batch.fields == whole.fields


@settings(seeded, max_examples=300)
@given(
    st.sampled_from([JSON, JSON_LINES, CSV, TSV, ARROW, f"{CSV}; charset=utf-16"]),
    st.binary(max_size=40) | st.text('ay1.,;"\n\r\t/ {}[]:-é', max_size=40).map(str.encode),
    st.builds(ReadOptions, st.booleans(), *[st.none() | st.sampled_from([",", "x%", "%d%m"])] * 3),
)
def test_arbitrary_bytes_never_raise(content_type, data, options):
    batch, [outcome] = decode([Body(data, content_type, options)], EVERY_ROLE, LIMITS)
    assert outcome.status < 500 if isinstance(outcome, RilletError) else outcome.size == batch.size
    rows_of(batch)


def test_corrupt_arrow_never_raises():
    table = {"a": ["é", None], "v": [[1.5], []], "c": pa.array(["x", "y"]).dictionary_encode()}
    data, random = as_arrow(table).data, np.random.default_rng(0)
    refused = 0
    for at in range(len(data)):
        damaged = data[:at] + random.bytes(1) + data[at + 1 :]
        batch, [outcome] = decode([Body(damaged, ARROW)], EVERY_ROLE, LIMITS)
        rows_of(batch)
        refused += isinstance(outcome, RilletError)
    assert refused > len(data) // 4


@pytest.mark.parametrize(
    ("array", "spelled"),
    [
        (pa.array([datetime(2024, 3, 1, 10, 30), None]), ["2024-03-01T10:30:00", None]),
        (
            pa.array([datetime(2024, 7, 1, tzinfo=UTC)], pa.timestamp("ns", "Europe/Oslo")),
            ["2024-07-01T02:00:00+02:00"],
        ),
        (pa.array([date(2024, 3, 1)]), ["2024-03-01"]),
        (pa.array([time(10, 30)]), ["10:30:00"]),
        (pa.array([timedelta(seconds=1.5), None]), [1.5, None]),
        (pa.array([Decimal("42.00"), Decimal("0.10"), Decimal(100)]), [42, 0.1, 100]),
        (pa.array([2**64 - 1, None], pa.uint64()), [2**64 - 1, None]),
        (pa.array([0.5, np.nan], pa.float32()), [0.5, None]),
        (pa.array(["a b", None, "2"]).dictionary_encode(), ["a b", None, "2"]),
        (pa.array(["a long text in a view", None], pa.string_view()), None),
        (pa.array([uuid.UUID(int=7).bytes], pa.uuid()), [str(uuid.UUID(int=7))]),
        (pa.array([None, None]), None),
        (pa.array([[1, 2], None, [], [None, 3, 4]]), None),
        (pa.array([[1.0, 2.0], None], pa.list_(pa.float64(), 2)), None),
        (pa.array([["x", "Y", "x"], [], None]), None),
        (pa.array([{"b": 1, "C": {"d": "x"}}, None]), None),
        (pa.array([[{"b": [1, 2]}, {"b": [3]}], [{"b": None}]]), None),
        (pa.array([{"k": 1}, {"J": 2}], pa.map_(pa.string(), pa.int8())), [{"k": 1}, {"j": 2}]),
    ],
    ids=lambda each: str(each.type) if isinstance(each, pa.Array) else "",
)
@pytest.mark.parametrize("schema", [PLAIN, Schema(declared=(("a", "set"),))], ids=["plain", "set"])
def test_arrow_values_equal_their_json_spelling(array, spelled, schema):
    if schema is not PLAIN and pa.types.is_timestamp(array.type):
        schema = Schema((Role("time", ("a",), "time"),))
    events = [{"a": value} for value in spelled or array.to_pylist()]
    assert read(as_arrow({"a": array}, compression="zstd"), schema) == read(as_json(events), schema)


def test_large_json_reads_as_small_json_does():
    events = [{"y": row % 2, 'a"b': row / 7, "s": f"w{row}"} for row in range(2_000)]
    for changed in {}, {"new": [1]}, {"s": None}, {"s": 10**30}:
        events[-1] |= changed
        expected = [
            row for at in range(0, 2_000, 100) for row in read(as_json(events[at : at + 100]))
        ]
        assert read(as_json(events)) == read(as_lines(events)) == expected


def test_threads_do_not_disturb_each_other():
    bodies = [as_json([{f"k{n}": row, "s": f"a {n}"} for row in range(500)]) for n in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, bodies)) == list(map(read, bodies))


def test_a_bad_body_leaves_no_trace():
    events = {"a": 1, "y": 1}, {"secret": 1}, [], [{"b": 2, "y": "x"}]
    bodies = [*map(as_json, events), Body(b"{"), Body(b"", "image/png"), as_text("c,y\n3,1")]
    batch, outcomes = decode(bodies, LABELLED, LIMITS)
    kinds = [type(each) if isinstance(each, RilletError) else each for each in outcomes]
    assert kinds == [
        Reading(1, True),
        Invalid,
        Reading(0),
        Reading(1),
        Malformed,
        UnsupportedFormat,
        Reading(1),
    ]
    assert batch.fields == ["a", "b", "c"]


@pytest.mark.parametrize(
    "content_type", ["", "application/x-www-form-urlencoded", "Application/JSON; charset=utf-8"]
)
def test_json_content_types(content_type):
    assert read(Body(b'\xef\xbb\xbf{"a": 1}', content_type)) == [{"a": 1}]


@pytest.mark.parametrize(
    ("text", "content_type"),
    [
        ('[{"y": 1}, 7, {"a": 1}, {"y": 2}, {"y": [1]}]', JSON),
        ('{"y": 1}\n{"y":\n\n{"a": 1}\r\n{"y": 2}\n{"y": "\\ud800"}', JSON_LINES),
        ("a,y\n,1\n1,2,3\n,\n  \n1,\n,2\n4", CSV),
    ],
)
def test_skipping_drops_only_the_bad_rows(text, content_type):
    batch, [reading] = decode([as_text(text, content_type, skip_errors=True)], LABELLED, LIMITS)
    assert rows_of(batch) == [{"@label": "1"}, {"@label": "2"}]
    assert [error.row for error in reading.skipped] == [2, 3, 5]
    assert refusal(RilletError, as_text(text, content_type), LABELLED).row == 2


@pytest.mark.parametrize("data", [b"", b"7", b'{"a": "\\ud800"}', b'{"a": "\xff"}', b"[" * 100_000])
def test_malformed_json(data):
    assert refusal(Malformed, Body(data)).detail


@pytest.mark.parametrize(
    ("limit", "kind", "within", "past"),
    [
        ({"max_rows": 2}, TooLarge, [{"a": 1}] * 2, [{"a": 1}] * 3),
        ({"max_fields": 2}, TooLarge, [{"v": [1, 2]}], [{"v": [1, 2, 3]}]),
        ({"max_fields": 2}, TooLarge, [{"v": [1, 2]}], [{"v": [1] * 30}]),
        ({"max_values": 4}, TooLarge, [{"a": "x y z"}], [{"a": "w x y z"}]),
        ({"max_depth": 1}, Invalid, [{"a": {"b": 1}}], [{"a": {"b": [1]}}]),
        ({"max_id_bytes": 3}, Invalid, [{"abc": 1}], [{"abé": 1}]),
        ({"max_id_bytes": 3}, Invalid, [{"a": "x"}], [{"a": "xyz"}]),
        ({"max_id_bytes": 3}, Invalid, [{"y": "abc"}], [{"y": "abcd"}]),
    ],
)
@pytest.mark.parametrize("write", [as_json, as_lines, lambda e: as_arrow(pa.Table.from_pylist(e))])
def test_limits_hold_for_each_body(limit, kind, within, past, write):
    schema = PLAIN if "max_id_bytes" not in limit else EVERY_ROLE
    bodies = [write(within), write(past), write(within)]
    batch, outcomes = decode(bodies, schema, Limits(**limit))
    assert list(map(type, outcomes)) == [Reading, kind, Reading]
    assert batch.size == 2 * len(within)


def test_small_arrow_bodies_cannot_unpack_into_huge_ones():
    limits, size = Limits(max_body_bytes=MIB), 500_000
    long = pa.array(["x" * 100_000], pa.string_view())
    repeats = pa.array(np.zeros(1_000, np.int8))
    huge = pa.Array.from_buffers(pa.null(), 2**40, [None])
    for body in (
        as_arrow({"a": np.zeros(size)}, compression="zstd"),
        as_arrow({"a": pa.DictionaryArray.from_arrays(repeats, long.cast(pa.string()))}),
        as_arrow(
            {
                "a": pa.Array.from_buffers(
                    long.type,
                    1_000,
                    [
                        None,
                        pa.py_buffer(long.buffers()[1].to_pybytes()[:16] * 1_000),
                        long.buffers()[2],
                    ],
                )
            }
        ),
        as_arrow({"a": huge}, allow_64bit=True),
        as_arrow({"a": pa.LargeListArray.from_arrays([0, len(huge)], huge)}, allow_64bit=True),
    ):
        assert len(body.data) < MIB
        refusal(TooLarge, body, limits=limits)


def test_tiny_json_containers_count_against_the_limit_on_values():
    body = Body(json.dumps({"a": [[]] * 20_000}).encode())
    refusal(TooLarge, body, limits=Limits(max_values=100_000))


def test_warm_leaves_nothing_to_compile():
    modules = [module for name, module in sys.modules.items() if name.startswith("rillet.events.")]
    kernels = [k for module in modules for k in vars(module).values() if hasattr(k, "signatures")]
    warm()
    before = [len(kernel.signatures) for kernel in kernels]
    event = {"a": 1, "y": "x", "t": 5, "d": 5, "c": 1.5, "s": "a|b", "v": [1], "e": "é ü"}
    bodies = [as_json(event), as_json({}), as_csv([event]), as_arrow(pa.Table.from_pylist([event]))]
    decode([*bodies, as_text("a,A\n1,2"), as_text("a")], EVERY_ROLE, LIMITS)
    assert [len(kernel.signatures) for kernel in kernels] == before
