import math
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from rillet import Client
from rillet.client import ROWS_PER_REQUEST, parts
from rillet.client.values import plain
from rillet.errors import Invalid, TooLarge
from rillet.events.formats import ARROW
from rillet.limits import Limits
from tests.client.helpers import Flaky, events, outcome

FORMS = {
    "generator": iter,
    "pandas": pd.DataFrame,
    "pandas, shuffled index": lambda rows: pd.DataFrame(rows, index=[str(row) for row in rows]),
    "pandas, named index": lambda rows: pd.DataFrame(rows).set_index("city"),
    "pandas, objects": lambda rows: pd.DataFrame(rows, dtype=object),
    "pandas, categories": lambda rows: pd.DataFrame(rows).astype({"city": "category"}),
    "pandas, in pieces": lambda rows: (pd.DataFrame(part) for part in (rows[:7], rows[7:])),
    "pandas rows": lambda rows: (row for _, row in pd.DataFrame(rows).iterrows()),
    "polars": pl.DataFrame,
    "arrow": pa.Table.from_pylist,
    "arrow batch": pa.RecordBatch.from_pylist,
    "arrow reader": lambda rows: pa.Table.from_pylist(rows).to_reader(30),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model(client, new, form):
    name, reference = new(), new()
    rows = events(100)
    assert client.learn(name, FORMS[form](rows)) == client.learn(reference, rows)
    assert outcome(client, name) == outcome(client, reference)
    assert client.predict(name, FORMS[form](rows)) == client.predict(reference, rows)


@pytest.mark.parametrize(
    "values",
    [
        [1, "two", 2.5, True, None, math.nan, pd.NA, np.int64(3), "007", Decimal("1.5")],
        [date(2024, 5, 1), datetime(2024, 5, 1, 17, 30), pd.NaT, pd.Timestamp("2024-06-02 01:00Z")],
        [[1, 2], "text", {"a": 1}, None],
        [np.array([1.0, 2.0]), np.array([3.0, 5.0]), None],
        [["a", "b"], [], None],
        [2**70, 1],
        [timedelta(days=2), pd.Timedelta(seconds=1.5), np.timedelta64(3, "ms")],
    ],
    ids=["scalars", "times", "nested", "vectors", "sets", "huge", "durations"],
)
def test_an_object_column_is_read_as_its_values_are(client, new, values):
    name, reference = new(), new()
    rows = [{"v": value, "y": at % 2} for at, value in enumerate(values * 3)]
    client.learn(name, pd.DataFrame(rows, dtype=object))
    client.learn(reference, rows)
    assert outcome(client, name) == outcome(client, reference)


def test_a_table_with_mixed_scalars_still_goes_as_arrow(service, new):
    transport = Flaky([])
    with Client(service.url, transport=transport) as client:
        client.learn(new(), pd.DataFrame({"v": [1, "a"], "y": [0, 1]}))
    assert transport.requests[0].headers["content-type"] == ARROW


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.float32(0.5), 0.5),
        (np.float64("nan"), None),
        (np.longdouble(2), 2),
        (np.bool_(True), True),
        (np.str_("a"), "a"),
        (np.arange(4).reshape(2, 2), [[0, 1], [2, 3]]),
        (np.datetime64("2024-05-01T12:00:00.000000001"), "2024-05-01T12:00:00"),
        (np.datetime64("NaT"), None),
        (pd.NaT, None),
        (pd.NA, None),
        (datetime(2024, 5, 1, tzinfo=UTC), "2024-05-01T00:00:00Z"),
        (timedelta(minutes=1), 60),
        ("P1D", "P1D"),
    ],
)
def test_values_as_json(value, expected):
    assert plain({"v": value}) == {"v": expected}


@pytest.mark.parametrize("infinity", [math.inf, -math.inf, np.float32("inf"), np.array([math.inf])])
@pytest.mark.parametrize(
    "form", [list, pd.DataFrame, lambda rows: pd.DataFrame(rows, dtype=object)]
)
def test_an_infinity_is_refused_with_its_place(client, new, infinity, form):
    name = new()
    with pytest.raises(Invalid, match="finite") as raised:
        client.learn(name, form([{"x": math.nan, "y": 0}, {"x": infinity, "y": 1}]))
    assert raised.value.row == 2
    assert raised.value.field.startswith("x")
    assert client.model(name)["events"] == 0


@pytest.mark.parametrize("given", ["events.csv", 3, {"x": object(), "y": 1}, np.ones((2, 2))])
def test_what_is_no_event_is_refused(client, new, given):
    with pytest.raises(Invalid):
        client.learn(new(), given)


def test_a_list_within_the_limits_is_learned_whole_or_not_at_all(client, new):
    name = new()
    with pytest.raises(Invalid) as raised:
        client.learn(name, [*events(ROWS_PER_REQUEST + 1), {"x": 1}])
    assert (raised.value.row, raised.value.learned) == (ROWS_PER_REQUEST + 2, 0)
    assert client.model(name)["events"] == 0


@pytest.mark.parametrize("form", [list, pa.Table.from_pylist])
@pytest.mark.parametrize("limit", [{}, {"max_body_bytes": 3000}, {"max_rows": 299}])
def test_only_what_passes_a_limit_goes_in_parts(service, client, new, monkeypatch, form, limit):
    name, reference, transport = new(), new(), Flaky([])
    client.learn(reference, events(300))
    monkeypatch.setattr(parts, "LIMITS", Limits(**limit))
    monkeypatch.setattr(parts, "_PART_BYTES", 1000)
    with Client(service.url, transport=transport) as watched:
        assert watched.learn(name, form(events(300)))["learned"] == 300
    assert (len(transport.requests) > 1) == bool(limit)
    assert outcome(client, name) == outcome(client, reference)


def test_a_body_of_several_writes_arrives_whole_on_a_retry(service, new):
    rows = [{"x": row, "note": "n" * 1000, "y": row % 2} for row in range(2500)]
    with Client(service.url, transport=Flaky([Flaky.LOSE])) as client:
        assert client.learn(new(), rows) == {"learned": 2500, "events": 2500, "duplicate": True}


def test_an_iterator_is_read_lazily(client, new):
    name = new()

    def source():
        yield from events(ROWS_PER_REQUEST + 1)
        raise OSError("the source broke")

    with pytest.raises(OSError, match=f"{ROWS_PER_REQUEST} learned"):
        client.learn(name, source())
    assert client.model(name)["events"] == ROWS_PER_REQUEST


@pytest.mark.parametrize("form", [list, pd.DataFrame, pl.DataFrame])
def test_inputs_past_the_limits_are_cut(small_service, new, form):
    name, reference = new(), new()
    rows = events(2000)
    rows[1900]["y"] = None
    with Client(small_service.url, "writer") as client:
        with pytest.raises(Invalid) as raised:
            client.learn(name, form(rows))
        assert (raised.value.row, raised.value.field) == (1901, "y")
        learned = raised.value.learned
        assert 0 < learned == client.model(name)["events"]

        reply = client.learn(reference, form(rows), on_error="skip", predict=True)
        assert (reply["learned"], reply["events"]) == (1999, 1999)
        assert [each["row"] for each in reply["skipped"]] == [1901]
        assert [at for at, each in enumerate(reply["predictions"]) if each is None] == [1900]

        client.learn(name, form(rows[learned:]), on_error="skip")
        assert outcome(client, name) == outcome(client, reference)
        with pytest.raises(TooLarge):
            client.learn(name, form([{"x": "a" * 30_000, "y": True}]))
