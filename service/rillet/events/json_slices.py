"""Cuts a large JSON or JSON Lines body into small ones, between its events."""

import re
from collections.abc import Iterator

import numpy as np

from rillet.kernels import U8, kernel

SLICE_BYTES = 512 * 1024
"""Parsing keeps the GIL, and takes up to thirty times the text's size in memory."""
_ARRAY_START = re.compile(rb"(\xef\xbb\xbf)?\s*\[(?!\0)")
_ARRAY_END = re.compile(rb"\s*\]")
_QUOTE, _BACKSLASH, _COMMA = b'"\\,'
_DEPTH_CHANGES = np.zeros(256, np.int64)
_DEPTH_CHANGES[list(b"[{")], _DEPTH_CHANGES[list(b"]}")] = 1, -1


@kernel
def next_cut(data: U8, at: int, least: int) -> int:
    """The first comma from `least` on between members of the array that `at` is in, or -1."""
    depth = 0
    while at < len(data) and depth >= 0:
        byte = data[at]
        if byte == _QUOTE:
            at += 1
            while at < len(data) and data[at] != _QUOTE:
                at += 1 + (data[at] == _BACKSLASH)
        elif byte == _COMMA and depth == 0 and at >= least:
            return at
        depth += _DEPTH_CHANGES[byte]
        at += 1
    return -1


def array_slices(data: bytes) -> Iterator[bytes]:
    """Each is valid JSON if the body is. Anything but an array comes whole."""
    opening = _ARRAY_START.match(data)
    if not opening:
        yield data
        return
    start, view = opening.end(), np.frombuffer(data, np.uint8)
    while (cut := next_cut(view, start, start + SLICE_BYTES)) >= 0:
        # A comma with nothing on one side is a flaw, which cutting there would hide.
        if _ARRAY_END.match(data, cut + 1) or data[start:cut].isspace():
            break
        yield b"[%b]" % data[start:cut]
        start = cut + 1
    yield b"[" + data[start:]


def line_slices(data: bytes) -> Iterator[bytes]:
    start = 0
    while (cut := data.find(b"\n", start + SLICE_BYTES)) >= 0:
        yield data[start:cut]
        start = cut + 1
    yield data[start:]
