"""A large JSON body is parsed in slices, which must read as the whole would."""

import json

import pytest

from rillet.errors import Malformed, TooLarge
from rillet.events import decode, documents, json_slices
from rillet.limits import Limits
from tests.events.reading import as_json, as_lines, as_text, read, refusal

EVENTS = [
    {"a": row, "note": '},{"a": 1},{' * (row % 3), "parts": [{"b": 1}, {"b": row}][: row % 4]}
    | ({"rare": 1} if row % 50 == 0 else {})
    for row in range(300)
]


@pytest.fixture
def sliced(monkeypatch):
    def start(slice_bytes=100):
        monkeypatch.setattr(documents, "_LARGE_BODY_BYTES", 0)
        for module in decode, json_slices:
            monkeypatch.setattr(module, "SLICE_BYTES", slice_bytes)

    return start


@pytest.mark.parametrize("slice_bytes", [1, 37, 1000])
def test_cuts_fall_only_between_events(sliced, slice_bytes):
    whole, nested = read(as_json(EVENTS)), read(as_json({"list": EVENTS[:9]}))
    sliced(slice_bytes)
    assert read(as_json(EVENTS)) == read(as_lines(EVENTS)) == whole
    assert read(as_text(json.dumps(EVENTS, indent=1), "")) == whole
    assert read(as_json({"list": EVENTS[:9]})) == nested


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:-1],
        lambda text: text + text,
        lambda text: text[:-1] + " " * 200 + ",]",
        lambda text: text.replace(', {"a": 150', "," + " " * 200 + ',{"a": 150'),
        lambda text: text[1:-1],
        lambda text: text.replace('"a": 150', '"a" 150'),
        lambda text: text.replace(', {"a": 150', '],[{"a": 150'),
    ],
)
def test_a_flaw_in_any_slice_refuses_the_body(sliced, spoil):
    sliced()
    refusal(Malformed, as_text(spoil(json.dumps(EVENTS)), ""))


def test_the_limit_on_rows_covers_all_slices(sliced):
    sliced()
    refusal(TooLarge, as_json(EVENTS), limits=Limits(max_rows=len(EVENTS) - 1))
