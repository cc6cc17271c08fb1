import math
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rillet.errors import Invalid
from rillet.events.schema import Role, Schema, normal_text
from tests.events.reading import (
    LABELLED,
    as_json,
    as_text,
    in_order,
    read,
    read_one,
    refusal,
    tokens,
)

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)
TIMED = Schema((Role("time", ("t",), "time"),))


def declaring(kind):
    return Schema(declared=(("a", kind),))


@pytest.mark.parametrize(
    ("value", "number"),
    [(2, 2), (" 2.5 ", 2.5), ("-1E3", -1000), (".5", 0.5), ("+7.", 7), (True, 1), ("FALSE", 0)]
    + [(number, float(number)) for number in (2**63, -(2**63), 10**30, -33, -200, -70_000)],
)
def test_numbers(value, number):
    assert read_one({"a": value}) == {"a": number}


@pytest.mark.parametrize("value", [None, "", "  ", "NaN", "na", "N/A", math.nan, [], {}])
def test_missing_values(value):
    assert read_one({"a": value}) == {}


@pytest.mark.parametrize("text", ["1e", "e5", "-", ".", "0x10", "none", "1e+", "--1"])
def test_near_numbers_are_categories(text):
    assert read_one({"a": text})["a"] == tokens(text)


@pytest.mark.parametrize("value", ["1e999", '"1e999"', "-Infinity", '"inf"', "9" * 5000])
def test_an_infinite_number_is_refused_by_name(value):
    error = refusal(Invalid, as_text(f'[{{"a": 1}}, {{"B": {value}}}]', ""))
    assert (error.row, error.field) == (2, "b") and "finite" in error.detail


def test_negative_zero_is_zero():
    row = read_one({"a": -0.0, "b": "-0"})
    assert [math.copysign(1, value) for value in row.values()] == [1, 1]


@seeded
@given(st.from_regex(r"[-+]?[0-9]{1,25}(\.[0-9]{0,25})?(e-?[0-9]{1,2})?", fullmatch=True))
def test_text_reads_as_python_reads_it(text):
    assert read_one({"a": text}) == {"a": float(text)}


@seeded
@given(st.text(min_size=1))
def test_a_category_is_its_normal_text(text):
    expected = {"a": tokens(normal_text(f"x{text}"))}
    assert read_one({"a": f"x{text}"}, declaring("category")) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Free entry, FREE!", ["free", "entry", "free"]),
        ("Größe—ÜBER café", ["größe", "über", "café"]),
        ("cafe\u0301 £5", ["café", "£", "5"]),
        ("नमस्ते दुनिया", ["नमस्ते", "दुनिया"]),
        ("東京 a\0b", ["東", "京", "a", "b"]),
    ],
)
def test_words(text, words):
    assert read_one({"a": text}) == {"a": tokens(normal_text(text)), "a:WORDS": in_order(*words)}


def test_one_word_counts_as_a_word_only_in_declared_text():
    assert read_one({"a": " Oslo! "}) == {"a": tokens("oslo!")}
    assert read_one({"a": "Oslo!"}, declaring("text"))["a:WORDS"] == tokens("oslo")


def test_a_date_time_uses_the_local_time_as_written():
    row = read_one({"t": "2024-01-03T06:00:00+09:00"})
    assert (row["t:HOUR"], row["t:WEEKDAY"]) == (tokens("6"), tokens("2"))
    assert row["t:DAY_SIN"] == pytest.approx(1)
    assert row["t:WEEK_COS"] == pytest.approx(math.cos(math.tau * 2.25 / 7))
    assert row["t:YEAR_SIN"] == pytest.approx(math.sin(math.tau * 2.25 / 365), abs=0.02)
    assert row == read_one({"t": "2024-01-03 06:00"})


@pytest.mark.parametrize("text", ["2023-02-29", "2024-01-01T25:00", "2024-01-01T10:00+1"])
def test_an_impossible_date_is_a_category(text):
    assert "t:HOUR" not in read_one({"t": text})


@seeded
@given(st.datetimes(), st.integers(-14 * 60, 14 * 60))
def test_a_time_role_reads_iso_text(moment, offset_minutes):
    moment = moment.replace(tzinfo=timezone(timedelta(minutes=offset_minutes)))
    seconds = read_one({"t": moment.isoformat()}, TIMED)["@time"]
    assert seconds == pytest.approx(moment.timestamp(), abs=1e-4, rel=0)


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_unix_times_go_by_magnitude(scale):
    assert read_one({"t": 1_700_000_000 * scale}, TIMED) == {"@time": 1_700_000_000}
    iso = datetime.fromtimestamp(1_700_000_000, UTC).isoformat()
    assert read_one({"a": 1_700_000_000 * scale}, declaring("time")) == read_one({"a": iso})


def test_nesting():
    event = {"A": {" b": 1, "v": [1, None, True]}, "tags": ["Red", "big box", "red", "7"]}
    expected = {"a.b": 1, "a.v[0]": 1, "a.v[2]": 1, "tags": tokens("red", "big box", "7")}
    assert read_one(event) == expected


def test_ignore_covers_what_is_nested_but_unread_does_not():
    event = {"a": {"b": 1e999}, "v": [1], "ab": 1, "y": 2, "y.last": 3}
    schema = Schema(ignore=frozenset({"a", "v"}), unread=frozenset({"y"}))
    assert read_one(event, schema) == {"ab": 1, "y.last": 3}


@pytest.mark.parametrize("event", [{"a": 1, "A ": 2}, {"a": {"b": 1}, "a.b": 2}, {"y": 1, "Y": 1}])
def test_colliding_keys_are_refused(event):
    assert "twice" in refusal(Invalid, as_json({"y": 1} | event), LABELLED).detail


def test_declared_categories():
    values = [1234, "1234", 1234.0, "1234.0", [1234], "007", "NA", 1.5, True]
    rows = read(as_json([{"a": value} for value in values]), declaring("category"))
    assert rows == [{"a": tokens(t)} for t in ["1234"] * 5 + ["007", "na", "1.5", "true"]]


def test_declared_sets():
    values = ["Sci Fi| 2 |", ["sci fi", 2], [], "", None]
    rows = read(as_json([{"a": value} for value in values]), declaring("set"))
    assert rows == [{"a": tokens("sci fi", "2")}] * 2 + [{"a:EMPTY": 1}, {}, {}]


@pytest.mark.parametrize(
    ("kind", "value"),
    [("number", "abc"), ("number", ["a"]), ("time", "soon"), ("time", 1e30), ("category", 1e999)],
)
def test_a_value_must_fit_its_declared_type(kind, value):
    assert refusal(Invalid, as_json({"a": value}), declaring(kind)).field == "a"


def test_non_negative():
    schema = Schema(non_negative=True)
    assert set(read_one({"t": "2024-01-01"}, schema)) == {"t:HOUR", "t:WEEKDAY"}
    assert "negative" in refusal(Invalid, as_json({"a": -1}), schema).detail


def test_ids_are_exact_text():
    given_ids = [42, "42", 42.0, "007", 2**63, 2**70, -5, 1.5, "a/b", "Юлия", "NA", True]
    rows = read(as_json([{"event_id": each, "y": 0} for each in given_ids]), LABELLED)
    expected = ["42"] * 3 + [
        "007",
        str(2**63),
        str(2**70),
        "-5",
        "1.5",
        "a/b",
        "Юлия",
        "NA",
        "true",
    ]
    assert [row["@event_id"] for row in rows] == expected


def test_joined_ids_stay_distinct():
    schema = Schema((Role("key", ("a", "b"), "id"),))
    pairs = [("x|y", "z"), ("x", "y|z"), ("x\\", "y"), ("x", None), (None, "x"), (None, None)]
    rows = read(as_json([{"a": a, "b": b} for a, b in pairs]), schema)
    assert [row.get("@key") for row in rows] == [r"x\|y|z", r"x|y\|z", r"x\\|y", "x|", "|x", None]
    required = Schema((Role("key", ("a", "b"), "id", required=True),))
    assert refusal(Invalid, as_json({"a": 1}), required).field == "b"


def test_labels():
    labels = [1, "1", 1.0, "TRUE", False, " Spam ", 0.5, "0.50", 2**62 + 1, "-0"]
    rows = read(as_json([{"y": label} for label in labels]), LABELLED)
    expected = ["1", "1", "1", "true", "false", '"Spam"', '"0.5"', '"0.5"', str(2**62 + 1), "0"]
    assert [row["@label"] for row in rows] == expected


def test_a_missing_target_lists_the_fields_that_are_there():
    error = refusal(Invalid, as_json([{"y": 1}, {"Label": 1, "age": 3, "y": "NA"}]), LABELLED)
    assert (error.row, error.field) == (2, "y") and "'age', 'label'" in error.detail


@pytest.mark.parametrize("value", [-1, "heavy", [1], 1e999, "2024-01-01"])
def test_bad_amounts(value):
    schema = Schema((Role("weight", ("w",), "number", minimum=0),))
    assert refusal(Invalid, as_json({"w": value}), schema).field == "w"
