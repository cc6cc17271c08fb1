"""Finds the words in UTF-8 text."""

import functools
import unicodedata

import numpy as np

from rillet.kernels import U8, kernel

_GAP, _LETTER, _WHOLE_WORD = range(3)
ASCII_SIZE = 0x80
_TABLE_SIZE = 0x20000
"""Nearly all characters past this one are ideographs."""
_IDEOGRAPHS = slice(0x3400, 0xA000)
_VARIATION_SELECTORS = slice(0xFE00, 0xFE10)
_SYMBOLS = ("Sc", "So")
_TWO_BYTES, _THREE_BYTES, _FOUR_BYTES = 0xC0, 0xE0, 0xF0


@functools.cache
def character_classes(ascii_only: bool) -> U8:
    """By code point. An ideograph, an emoji or a currency sign is a word by itself."""
    size = ASCII_SIZE if ascii_only else _TABLE_SIZE
    categories = map(unicodedata.category, map(chr, range(size)))
    classes = np.array(
        [_LETTER if c[0] in "LMN" else _WHOLE_WORD if c in _SYMBOLS else _GAP for c in categories],
        np.uint8,
    )
    classes[_IDEOGRAPHS] = _WHOLE_WORD
    classes[_VARIATION_SELECTORS] = _GAP
    return classes


@kernel
def next_word(data: U8, at: int, stop: int, classes: U8) -> tuple[int, int]:
    """The span of the first word from `at` on, which is empty if there is none."""
    first = at
    while at < stop:
        point, end = int(np.int64(data[np.uint64(at)])), at + 1
        if point >= _TWO_BYTES:
            trailing = 1 + (point >= _THREE_BYTES) + (point >= _FOUR_BYTES)
            point &= 0x3F >> trailing
            for _ in range(trailing):
                point = (point << 6) | (data[end] & 0x3F)
                end += 1
        kind = classes[np.uint64(point)] if point < len(classes) else _WHOLE_WORD
        if kind != _LETTER:
            if at > first:
                break
            if kind == _WHOLE_WORD:
                return first, end
            first = end
        at = end
    return first, at
