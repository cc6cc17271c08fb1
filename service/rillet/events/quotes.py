"""Finds a stray quote, which would make many rows of a CSV text into one value."""

import re
from collections.abc import Iterator

from rillet.events.bounds import shown

_FIGURE = re.compile(rb'[ "]*[-+]?\d[\d.,:/ -]*"?')
_LINE_START = re.compile(rb"[\r\n]")
_ESCAPED_QUOTE = re.compile(rb'""\w')
"""Only a program that quotes its values on purpose writes this."""
_ROWS_BEYOND_CHANCE = 10
"""So many lines of prose do not each hold just as many commas as a row does."""


def _are_rows(lines: list[bytes], separator: bytes, width: int) -> bool:
    rows = [line.split(separator) for line in lines if line.strip()]
    if width == 1 or any(len(row) != width for row in rows):
        return False
    has_figures = any(all(map(_FIGURE.fullmatch, cells)) for cells in zip(*rows, strict=True))
    return has_figures or separator != b"," or len(rows) >= _ROWS_BEYOND_CHANCE


def stray_quotes(text: bytes, separator: bytes, width: int) -> Iterator[tuple[int, str]]:
    """Where the line of each starts, and what is wrong. Rows hold `width` values."""
    quoted = rb'(?<![^\r\n%b])"((?:[^"]++|"")*+)("?)' % re.escape(separator)
    for found in re.finditer(quoted, text):
        value, closed, stop = found[1], found[2], found.end()
        if not _LINE_START.search(value.strip()):
            continue
        start = text.rfind(b"\n", 0, found.start()) + 1
        start = max(start, text.rfind(b"\r", start, found.start()) + 1)
        ending = _LINE_START.search(text, stop)
        end = ending.start() if ending else len(text)
        lines = text[start:end].splitlines()
        before = shown(value[:1000].decode(errors="replace"))
        if not closed:
            yield start, f"the quote before {before} is never closed"
        elif text[stop:end].lstrip(b" ")[:1] not in (b"", separator) or (
            not _ESCAPED_QUOTE.search(value) and _are_rows(lines, separator, width)
        ):
            remedy = 'remove it, or put the value in quotes and write the quote as ""'
            yield start, f"the quote before {before} would join {len(lines)} rows; {remedy}"
