import gzip
import io
import json
import subprocess
import sys
from datetime import datetime

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from rillet.errors import Invalid, Malformed, RilletError
from rillet.events import files
from rillet.events.body import Body, ReadOptions
from rillet.events.decode import decode
from rillet.events.files import read_file
from rillet.events.formats import CSV, TSV
from rillet.events.schema import Schema
from tests.events.reading import LABELLED, LIMITS, as_json, as_text, read, refusal, tokens

EVENTS = [
    {"event_id": "007", "day": "2024-01-31 22:30", "price": 1234.5, "city": "Tromsø", "y": 1},
    {"event_id": "8", "day": "2024-02-01 00:05", "price": -0.25, "city": "Rome, IT", "y": 0},
    {"event_id": "9", "day": "2024-03-02 12:00", "price": 3, "city": None, "y": 1},
]
HEADER = "event_id,day,price,city,y\n"
CLEAN = (
    f"{HEADER}007,2024-01-31 22:30,1234.5,Tromsø,1\n"
    '8,2024-02-01 00:05,-0.25,"Rome, IT",0\n9,2024-03-02 12:00,3,,1\n'
)


def respelled(*spellings, text=CLEAN):
    for old, new in zip(spellings[::2], spellings[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    return text


def dated(*days):
    return respelled(*(t for e, day in zip(EVENTS, days, strict=True) for t in (e["day"], day)))


SEMICOLONS = respelled(",", ";", '"Rome; IT"', "Rome, IT")
VARIANTS = {
    "clean": CLEAN,
    "crlf": respelled("\n", "\r\n"),
    "cr": respelled("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "semicolons": SEMICOLONS,
    "sep line": "sep=;\n" + SEMICOLONS,
    "spaces": respelled(",", ", ", ",  IT", ", IT"),
    "title": "Sales; all of them\n\n" + CLEAN,
    "padded title": "Sales,,,,\n,,,,\nWho,,What,,\n" + CLEAN,
    "empty rows": respelled("\n8", "\n\n  \n,,,,\n8") + ",,,,\n\n",
    "trailing delimiter": respelled("\n", ",\n"),
    "index column": respelled(
        "event_id", ",event_id", "007", "0,007", "\n8", "\n1,8", "\n9", "\n2,9"
    ),
    "letter case": CLEAN.upper(),
    "decimal comma": respelled("1234.5", "1234,5", "0.25", "0,25", text=SEMICOLONS),
    "thousands points": respelled("1234.5", "1.234,5", "0.25", "0,25", text=SEMICOLONS),
    "thousands spaces": respelled("1234.5", "1\u00a0234,5", "0.25", "0,25", text=SEMICOLONS),
    "thousands commas": respelled("1234.5", '"1,234.5"'),
    "accounting": respelled("-0.25", "(0.25)"),
    "minus sign": respelled("-0.25", "\u22120.25"),
    "day first": dated("31/01/2024 22:30", "01/02/2024 00:05", "02/03/2024 12:00"),
    "month first": dated("1/31/24 10:30 PM", "2/1/24 12:05 AM", "3/2/24 12:00 PM"),
    "dotted": dated("31.01.2024 22:30", "1.2.2024 0:05", "02.03.2024 12:00"),
    "month names": dated("31 Jan 2024 22:30", '"February 1, 2024 00:05"', "2024/03/02 12:00"),
}


def chunks_of(path, rows_per_chunk=10_000, **options):
    return read_file(path, ReadOptions(**options), LABELLED, rows_per_chunk)


def read_path(path, **options):
    chunks = chunks_of(path, 2, **options)
    return [row for chunk in chunks for row in read(Body(chunk.data, chunk.content_type), LABELLED)]


def saved(folder, data, name="events.csv"):
    (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return folder / name


@pytest.fixture
def expected():
    return read(as_json(EVENTS), LABELLED)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 256)


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_read_as_the_clean_file(name, expected, tmp_path):
    assert read(as_text(VARIANTS[name]), LABELLED) == expected
    assert read_path(saved(tmp_path, VARIANTS[name])) == expected


def test_charsets(expected):
    data = CLEAN.encode("cp1252")
    assert read(as_text(data, f"{CSV}; charset=Windows-1252"), LABELLED) == expected
    assert "charset" in refusal(Malformed, as_text(data)).detail
    assert "charset" in refusal(Malformed, as_text(CLEAN.encode("utf-16-le"))).detail
    assert "zlib" in refusal(Malformed, as_text(CLEAN, f"{CSV}; charset=zlib")).detail


@pytest.mark.parametrize(
    ("text", "value", "option", "meant"),
    [
        ("a\n2/2/2024\n01/02/2024", "01/02/2024", {"date_format": "%d/%m/%Y"}, "2024-02-01"),
        ("a\n13/1/2024\n1/13/2024", "1/13/2024", None, None),
        ('a,b\n7,1\n"1,234",1', "1,234", {"decimal": "."}, 1234),
        ("a;b\n7;1\n1.234;1", "1.234", {"decimal": ","}, 1234),
        ("a;b\n7;1\n1,234;1", "1,234", {"decimal": ","}, 1.234),
        ("a;b\n1,5;1\n1.5;1", "1.5", {"decimal": ","}, 1.5),
    ],
)
def test_doubt_is_refused_with_the_row_the_value_and_the_fix(text, value, option, meant):
    error = refusal(Invalid, as_text(text))
    assert error.field == "a" and value in error.detail and "row 2" in error.detail
    assert next(iter(option or ["date_format"])) in error.detail
    if option:
        assert read(as_json({"a": meant}))[0].items() <= read(as_text(text, **option))[1].items()
    assert read(as_text(text), Schema(declared=(("a", "category"),)))[1]["a"] == tokens(value)
    assert len(read(as_text(text), Schema(ignore=frozenset("a")))) == 2


def test_a_stated_date_format_may_be_any_pattern():
    rows = read(as_text("a,b\n20240131,5", date_format="%Y%m%d"))
    assert rows == read(as_json({"a": "2024-01-31", "b": 5}))


def test_an_unclear_delimiter_must_be_stated():
    assert "delimiter" in refusal(Invalid, as_text("a,b;c\n1,2;3")).detail
    assert read(as_text("a,b;c\n1;3", delimiter=";")) == [{"a,b": 1, "c": 3}]
    assert read(as_text("a,b\n1", TSV)) == [{"a,b": 1}]


@pytest.mark.parametrize("value", ["1.2.10", "192.168.100.200", "45-67-89", "1,2,3"])
def test_codes_are_not_taken_for_dates_or_numbers(value):
    assert read(as_text(f'a,b\n"{value}",0.5')) == read(as_json({"a": value, "b": 0.5}))


@pytest.mark.parametrize(
    ("text", "row", "cause"),
    [
        ("a,b\nkg,m\n1,2\n3,4", 1, "units"),
        ("a,b\nx,1\ny,2\nTotal,3", 3, "totals"),
        ("a,b\n1.5 kg,1\n2 kg,1\n3 kg,1", 1, "remove the 'kg'"),
        ("5.1,3.5,x\n4.9,3.0,y", None, "must name the fields"),
        ("Sales,,\nid,2023,2024\n1,2,3", None, "column 2 has values but no name"),
        ("a,b\n1,2,3\n4,5,6", 1, "3 values"),
        ("a\n1,5\n2,5", 1, "2 values"),
        ('a,b\n1,x\n2,"y\n3,z\n', 2, "never closed"),
    ],
)
def test_what_would_be_misread_is_refused(text, row, cause):
    error = refusal(RilletError, as_text(text))
    assert error.row == row and cause in error.detail


def write_sheet(path):
    book = openpyxl.Workbook()
    book.active.append(["A cover sheet"])
    book.active = book.create_sheet()
    for row in [], ["Sales"], [], list(EVENTS[0]):
        book.active.append(row)
    for event in EVENTS:
        book.active.append(list((event | {"day": datetime.fromisoformat(event["day"])}).values()))
        book.active.append([])
    book.save(path)


def write_stream(path):
    table = pa.Table.from_pylist(EVENTS)
    with pa.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


WRITERS = {
    "json": lambda path: path.write_text(json.dumps(EVENTS, indent=2)),
    "lines": lambda path: path.write_text("\n\n".join(map(json.dumps, EVENTS))),
    "parquet": lambda path: pa.parquet.write_table(pa.Table.from_pylist(EVENTS), path),
    "feather": lambda path: pa.feather.write_feather(pa.Table.from_pylist(EVENTS), path),
    "stream": write_stream,
    "xlsx": write_sheet,
    "csv": lambda path: path.write_bytes(CLEAN.encode()),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats_are_known_by_their_contents(name, expected, tmp_path, monkeypatch):
    path = tmp_path / "events"
    WRITERS[name](path)
    assert read_path(path) == expected
    assert list(chunks_of(path))[-1].progress == pytest.approx(1, abs=0.02)
    packed = gzip.compress(path.read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(packed))))
    assert read_path("-") == expected
    with pytest.raises(Malformed):
        read_path(saved(tmp_path, packed[: len(packed) // 2]))


def test_the_whole_file_settles_the_dialect(small_blocks, tmp_path):
    text = "day;y\n" + "01/02/2024;1\n" * 100
    with pytest.raises(Invalid):
        next(chunks_of(saved(tmp_path, text)))
    rows = read_path(saved(tmp_path, text + "01/13/2024;1"))
    assert rows[:1] == read(as_json({"day": "2024-01-02", "y": 1}), LABELLED)


def test_blocks_end_between_rows(small_blocks, tmp_path):
    text = "note,y\r\n" + "".join(f'"a\n""{n}"",\nb",1\r\n{n}" disk,0\r\n' for n in range(60))
    assert read_path(saved(tmp_path, text)) == read(as_text(text), LABELLED)


def test_chunks_repeat(small_blocks, tmp_path):
    path = saved(tmp_path, "a,y\n" + "".join(f"{n}.5,1\n" for n in range(200)))
    chunks = list(chunks_of(path, 25))
    assert sum(chunk.rows for chunk in chunks) == 200 and max(c.rows for c in chunks) == 25
    assert list(chunks_of(path, 25)) == chunks


def test_rows_are_counted_over_the_file(small_blocks, tmp_path):
    path = saved(tmp_path, "a,y\n" + "1,1\n\n" * 150 + "ragged\n1,\n1,1\n")
    with pytest.raises(Invalid) as caught:
        list(chunks_of(path))
    assert caught.value.row == 151
    skipped, options = [], ReadOptions(skip_errors=True)
    for chunk in chunks_of(path, skip_errors=True):
        _, [reading] = decode([Body(chunk.data, chunk.content_type, options)], LABELLED, LIMITS)
        skipped += [chunk.first_row + error.row for error in reading.skipped]
    assert skipped == [151, 152]


def test_reading_files_loads_no_numba():
    code = "import sys, rillet.events.files; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
