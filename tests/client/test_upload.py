import json
from itertools import chain, repeat

import pyarrow as pa
import pytest

from rillet import Client
from rillet.client import files
from rillet.client.files import File
from rillet.client.fingerprint import Fingerprint
from rillet.client.session import Unconfirmed
from rillet.client.upload import FileChanged, Tally, send_file
from rillet.errors import Conflict, Invalid
from rillet.events.body import ReadOptions
from rillet.events.schema import Schema
from tests.client.helpers import Flaky, events, outcome


@pytest.fixture(params=["csv", "jsonl"])
def write(request, tmp_path):
    def write(rows, options=ReadOptions()):  # noqa: B008
        lines = map(json.dumps, rows)
        if request.param == "csv":
            lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
        path = tmp_path / f"events.{request.param}"
        path.write_text("\n".join(lines))
        return File(path, options, rows_per_request=30)

    return write


def counts(tally):
    return tally.earlier, tally.learned


def test_a_file_is_learned_once_unless_asked_again(client, new, write):
    name, file = new(), write(events(100))
    assert counts(send_file(client, name, file)) == (0, 100)
    assert counts(send_file(client, name, file)) == (100, 0)
    assert counts(send_file(client, name, file, again=True)) == (0, 100)
    assert counts(send_file(client, name, file)) == (100, 0)
    assert client.model(name)["events"] == 200


def test_only_appended_rows_are_sent(client, new, write):
    name, reference = new(), new()
    for before, size in (0, 1), (1, 47), (47, 100):
        assert counts(send_file(client, name, write(events(size)))) == (before, size - before)
    client.learn(reference, events(100))
    assert outcome(client, name) == outcome(client, reference)


def test_a_file_fixed_at_its_bad_row_goes_on(client, new, write):
    name, reference, tally = new("regressor", target="x"), new("regressor", target="x"), Tally()
    rows = events(100)
    rows[70]["x"] = "oops"
    with pytest.raises(Invalid) as raised:
        send_file(client, name, write(rows), tally)
    assert (raised.value.row, tally.learned, client.model(name)["events"]) == (71, 60, 60)
    assert counts(send_file(client, name, write(events(100)))) == (60, 40)
    client.learn(reference, events(100))
    assert outcome(client, name) == outcome(client, reference)


def test_skipped_rows_count_as_sent(client, new, write):
    name, rows = new(), events(100)
    for row in rows[30:65]:
        row["y"] = ""
    file = write(rows, ReadOptions(skip_errors=True))
    tally = send_file(client, name, file)
    assert (tally.learned, [each["row"] for each in tally.skipped]) == (65, [*range(31, 66)])
    assert counts(send_file(client, name, file)) == (100, 0)


@pytest.mark.parametrize("change", [{"x": 0.3}, {"city": "other"}, {"city": ""}])
def test_a_file_that_differs_in_rows_already_sent_is_refused(client, new, write, change):
    name, rows = new(), events(120)
    send_file(client, name, write(rows[:100]))
    rows[50] |= change
    with pytest.raises(FileChanged, match="100 rows"):
        send_file(client, name, write(rows))
    assert counts(send_file(client, name, write(rows), skip_rows=100)) == (100, 20)
    assert counts(send_file(client, name, write(rows), skip_rows=100)) == (120, 0)
    assert counts(send_file(client, name, write(events(100)))) == (100, 0)


def test_requests_grow_while_the_model_keeps_up(client, new, write, monkeypatch):
    monkeypatch.setattr(files, "ROWS_PER_REQUEST", 3)
    monkeypatch.setattr(files, "_REQUEST_S", 1e6)
    name, reference, chunks = new(), new(), []
    file = write(events(100))
    assert send_file(client, name, File(file.path), on_chunk=chunks.append).learned == 100
    assert len(chunks) <= 3
    assert counts(send_file(client, name, file)) == (100, 0)
    client.learn(reference, events(100))
    assert outcome(client, name) == outcome(client, reference)


def test_another_file_is_learned(client, new, write):
    name = new()
    send_file(client, name, write(events(50)))
    assert counts(send_file(client, name, write(events(50, start=1)))) == (0, 50)


def test_sending_resumes_after_an_unconfirmed_request(service, client, new, write):
    name, file = new(), write(events(100))
    transport = Flaky(chain([None] * 3, repeat(Flaky.LOSE)))
    with Client(service.url, transport=transport, retry_s=0) as flaky, pytest.raises(Unconfirmed):
        send_file(flaky, name, file)
    transport = Flaky([None] * 3 + [Flaky.LOSE])
    with Client(service.url, transport=transport) as flaky:
        assert counts(send_file(flaky, name, file)) == (60, 40)
    assert client.model(name)["events"] == 100


def test_two_senders_of_one_file_learn_it_once(client, new, write):
    name, file = new(), write(events(100))
    with pytest.raises(Conflict, match="another process"):
        send_file(client, name, file, on_chunk=lambda chunk: send_file(client, name, file))
    assert client.model(name)["events"] == 100


def test_a_fingerprint_follows_the_values_and_not_the_cuts():
    rows = [
        {"n": i, "s": [None, "a", "1.5"][i % 3], "v": [1.0] * (i % 3), "o": {"b": i % 2 == 0}}
        for i in range(9)
    ]

    def mark(rows, step):
        table, fingerprint = pa.Table.from_pylist(rows), Fingerprint(Schema())
        for start in range(0, len(table), step):
            fingerprint.add(table[start : start + step])
        return fingerprint.mark()

    assert mark(rows, 1) == mark(rows, 4) == mark(rows, 9)
    changes = {}, {"n": 0}, {"s": "1.6"}, {"s": "b"}, {"v": [1.0, 2.0]}, {"o": {"b": False}}
    assert len({mark([*rows[:8], rows[8] | change], 4) for change in changes}) == len(changes)
