"""Files read in pieces give the rows that they give when read from the start."""

import gzip
import json
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet
import pytest

from rillet.backfill.pieces import Source, split
from rillet.backfill.workers import Workers
from rillet.client.files import rows_of
from rillet.errors import Invalid
from rillet.events.body import ReadOptions
from rillet.events.files import Chunk
from rillet.events.formats import ARROW
from rillet.events.schema import Schema

PIECE_BYTES = 2000


@pytest.fixture(scope="module")
def workers(cluster):
    with closing(Workers(cluster.scheduler_address, None)) as workers:
        yield workers


def source_of(tmp_path, content):
    path = tmp_path / "events"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Source(path, path.stat().st_size, ReadOptions(), Schema())


def events_of(chunks):
    parts = map(rows_of, chunks)
    return [e for p in parts for e in (map(json.loads, p) if type(p) is list else p.to_pylist())]


def in_pieces(workers, source):
    pieces = [*split(source, next(source.chunks()), PIECE_BYTES)]
    assert len(pieces) > 3
    return events_of(c for done in workers.in_order(pieces, lambda: list) for c in done.result)


def parquet():
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table({"x": range(3000)}), sink, row_group_size=100)
    return sink.getvalue().to_pybytes()


EARLY_DATES = "".join(f"0{row % 9 + 1}/02/2020,{row}\n" for row in range(600))
FILES = {
    "quoted newlines": "\ufeffx,note\r\n" + '1.5,"a\n2,""b""\n3,c"\r\n2.5,5" nail\r\n' * 400,
    "dates settled at the end": f"day,x\n{EARLY_DATES}25/02/2020,1\n",
    "dates settled at the start": f"day,x\n02/25/2020,1\n{EARLY_DATES}",
    "thousands after a decimal comma": "x;y\n1,5;a\n" + "1.234;b\n" * 1500,
    "json lines": "".join(f'{{"x": {row}}}\r\n\n' for row in range(900)) + '{"x": "last"}',
    "parquet": parquet(),
}


@pytest.mark.parametrize("name", FILES)
def test_pieces_hold_the_rows_of_the_file(workers, tmp_path, name):
    source = source_of(tmp_path, FILES[name])
    assert in_pieces(workers, source) == events_of(source.chunks())


@pytest.mark.parametrize(
    ("last", "cause"), [("1,2,3", "has 3 values"), ("25/02/2020,1", "'02/25/2020' in row 1 has")]
)
def test_an_error_names_its_row_in_the_file(workers, tmp_path, last, cause):
    source = source_of(tmp_path, f"day,x\n02/25/2020,1\n{EARLY_DATES}{last}\n")
    pieces = split(source, Chunk(b"", ARROW, {}, 0, 0, None), PIECE_BYTES)
    with pytest.raises(Invalid, match=cause) as refusal:
        list(workers.in_order(pieces, lambda: list))
    assert refusal.value.row == 602


@pytest.mark.parametrize(
    "content",
    [gzip.compress(b"x\n1\n", mtime=0), "x,y\n1,2\n".encode("utf-16"), '[\n{"x": 1},\n{"x": 2}]'],
)
def test_other_files_stay_whole(tmp_path, content):
    source = source_of(tmp_path, content)
    assert split(source, next(source.chunks()), PIECE_BYTES) is None
