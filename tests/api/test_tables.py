"""Tables as other programs write them are read rightly, or refused with the cause."""

import openpyxl
import pandas as pd
import polars as pl
import pytest

from rillet import Client
from rillet.client.files import File
from rillet.client.upload import send_file
from rillet.events.body import ReadOptions
from tests.support import ok

TSV = "text/tab-separated-values"


def post(api, model, text, content_type="text/csv", route="events", **params):
    headers = {"Content-Type": content_type}
    return api.post(f"{model}/{route}", content=text, headers=headers, params=params)


def fields(api, model):
    return {field["name"]: field for field in ok(api.get(f"{model}/summary"))["fields"]}


@pytest.fixture
def send(service):
    def send(model, path, **options):
        with Client(service.url) as client:
            return send_file(client, model.rpartition("/")[2], File(path, ReadOptions(**options)))

    return send


def strategy(api, model, user):
    return ok(api.get(f"{model}/recommendations", params={"user": user}))["strategy"]


@pytest.mark.parametrize("as_file", [False, True])
def test_ids_from_a_pandas_column_with_gaps_are_whole(api, create, send, tmp_path, as_file):
    model = create("recommender")
    frame = pd.DataFrame({"user": [501, 502, None, 502], "item": [7, 7, 8, 9.0]})
    if as_file:
        frame.to_csv(tmp_path / "visits.csv", index=False)
        send(model, tmp_path / "visits.csv", skip_errors=True)
    else:
        ok(post(api, model, frame.to_csv(index=False), on_error="skip"))
    assert ok(api.get(f"{model}/recommendations?user=501"))["items"][0]["item"] == "9"
    ok(api.delete(f"{model}/users/501"), 204)
    assert ok(api.get(f"{model}/summary"))["users"] == 1


def test_ids_with_other_decimals_stay_as_they_are(api, create):
    model = create("recommender")
    ok(post(api, model, "user,item\n1.0,1.10\n2.0,1.1\n3.0,1.0\n"))
    items = ok(api.get(f"{model}/summary"))["top_items"]
    assert {item["item"] for item in items} == {"1.10", "1.1", "1.0"}
    late = "user,item\n" + "1.0,a\n" * 500_000 + "1.10,a\n"
    assert ok(post(api, model, late), 422)["row"] == 500_001


@pytest.mark.parametrize(("separator", "content_type"), [("\t", TSV), (",", "text/csv")])
@pytest.mark.parametrize("closing", ['a 5" nail', 'a nail of 5"', "none"])
@pytest.mark.parametrize("on_error", ["fail", "skip"])
def test_a_stray_quote_joins_no_rows(api, create, separator, content_type, closing, on_error):
    model, notes = create(), {11: '"quoted at first', 61: closing}
    rows = [[str(row), notes.get(row, "plain"), str(row % 2)] for row in range(1, 101)]
    text = "\n".join(map(separator.join, [["n", "note", "y"], *rows]))
    refusal = ok(post(api, model, text, content_type, on_error=on_error), 400)
    assert refusal["row"] == 11
    assert "quote" in refusal["detail"]


def test_a_value_of_several_lines_is_one_value(api, create):
    text = 'y,note\nyes,"Dear Ann,\nthanks, it came,\n""intact"""\nno,"one, two\nthree, four"\n'
    assert ok(post(api, create(), text))["learned"] == 2


HEADERLESS = {
    "spaced commas": "39, clerk, 7751\n50, manager, 8331\n38, clerk, 2156\n",
    "spaces": "  1.5   2.25 3\n  2.5\t3.5  1 \n 0.5   1.25 2\n",
    "colons": "1::Heat, The (1995)::4\n1::Up::5\n2::Big|Small::3\n",
    "counting": "1 2 3\n4 5 6\n7 8 9\n",
    "words": "red,small,round\nblue,small,round\nred,large,flat\n",
}


@pytest.mark.parametrize("text", HEADERLESS.values(), ids=HEADERLESS)
def test_a_table_with_no_header_needs_columns(api, create, send, tmp_path, text):
    model = create("clusterer")
    assert "columns" in ok(post(api, model, text), 422)["detail"]
    ok(post(api, model, text, columns="a,b"), 422)
    assert ok(post(api, model, text, columns="a,b,c"))["learned"] == 3
    (tmp_path / "table.dat").write_text(text)
    assert send(model, tmp_path / "table.dat", columns=("a", "b", "c")).learned == 3
    assert {name: field["missing"] for name, field in fields(api, model).items()} == dict.fromkeys(
        "abc", 0
    )


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("country,2019,2020\nno,1990,2100\nse,2050,1900\n", {"country", "2019", "2020"}),
        ("0,1,2\n0.5,1.5,2.5\n1,0,2\n", {"0", "1", "2"}),
        ("age,30\n41,28\n35,33\n", {"age", "30"}),
        ("host,200,404,500\na,17,0,1\nb,12,3,0\n", {"host", "200", "404", "500"}),
        ("a b\n1 2.5\n3 4\n", {"a", "b"}),
        ("a::b\n1::2\n", {"a", "b"}),
        ("the note\ncall me\nwrite back\n", {"the note"}),
    ],
)
def test_a_header_is_known_for_one(api, create, text, names):
    model = create("clusterer")
    ok(post(api, model, text))
    assert set(fields(api, model)) == names


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("% iris\n@RELATION iris\n@ATTRIBUTE a REAL\n@DATA\n1\n2\n", "ARFF"),
        ("+1 1:0.5 3:-1\n-1 2:0.25\n", "libsvm"),
        ('"a","b"\n"1",3,4\n"2",5,6\n', "row names"),
        ('"a" "b"\n"1" 3 4\n"2" 5 6\n', "row names"),
    ],
)
def test_other_formats_are_refused_by_name(api, create, text, name):
    reply = post(api, create("clusterer"), text, on_error="skip")
    assert reply.status_code in (415, 422)
    assert name in reply.json()["detail"]


@pytest.mark.parametrize("oddity", ["pending", "#NAME?"])
def test_a_workbook_is_read_as_it_is_shown(api, create, send, tmp_path, oddity):
    book = openpyxl.Workbook()
    for row in ["old", "older"], [1, 2], [3, 4]:
        book.active.append(row)
    book.active.sheet_state = "hidden"
    sheet, book.active = book.create_sheet(), 1
    for row in ["dose", "code"], [1.2e-10, "a"], [oddity, "b"], [3.2e-10, 7]:
        sheet.append(row)
    book.save(tmp_path / "doses.xlsx")
    model = create("anomaly", algorithm="gaussian")
    assert send(model, tmp_path / "doses.xlsx").learned == 3
    mean = ok(api.get(f"{model}/summary"))["normal"]["dose"]["mean"]
    assert mean == pytest.approx(2.2e-10, rel=1e-12, abs=0)


def test_a_month_is_a_time(api, create):
    model = create("anomaly", algorithm="series")
    ok(post(api, model, "timestamp,value\n2020-01,1\n2020-02,2\n"))
    assert ok(api.get(f"{model}/summary"))["interval_s"] == 31 * 86_400


@pytest.mark.parametrize("time", [45322, 45322.5, 20240131])
def test_a_date_in_digits_is_not_taken_for_1970(api, create, time):
    timed, declared = create("anomaly", algorithm="series"), create("pca", features={"on": "time"})
    for model, event in (timed, {"timestamp": time, "value": 1}), (declared, {"on": time}):
        assert "2024-01-31" in ok(api.post(f"{model}/events", json=event), 422)["detail"]
    # A clock that counts from 0 passes through the same numbers.
    for seconds in 0, time:
        ok(api.post(f"{timed}/events", json={"timestamp": seconds, "value": 1}))


def test_typesetting_makes_no_new_category(api, create):
    model = create()
    spellings = ["New York", "New\u00a0York", "\uff2e\uff45\uff57\u3000York", "New York\u200b"]
    ok(api.post(f"{model}/events", json=[{"city": city, "y": city} for city in spellings]))
    asked = [{"city": city} for city in spellings]
    first, *others = ok(api.post(f"{model}/predict", json=asked))["predictions"]
    assert others == [first] * 3
    assert list(first["probabilities"]) == ["New York"]
    assert fields(api, model)["city"]["distinct"] == 1


def test_a_file_of_string_views_is_sent_in_small_parts(create, service, tmp_path):
    texts = [f"a text that is too long to lie in its view, number {row}" for row in range(40_000)]
    frame = pl.DataFrame({"note": texts, "tags": [[text] for text in texts], "y": 1})
    frame.write_ipc(tmp_path / "notes.arrow")
    sizes = []
    with Client(service.url) as client:
        name = create(algorithm="linear").rpartition("/")[2]
        file = File(tmp_path / "notes.arrow", rows_per_request=4000)
        tally = send_file(client, name, file, on_chunk=lambda chunk: sizes.append(len(chunk.data)))
    assert tally.learned == 40_000
    assert sum(sizes) < 1.2 * file.path.stat().st_size
