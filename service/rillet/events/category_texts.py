"""Carries the text of each row's categories beside their hashes, for a model that names them."""

import numpy as np

from rillet.events.cells import NO_TEXT, Cells
from rillet.events.features import without_zero_fraction
from rillet.events.plan import AS_CATEGORY, AS_MEMBER, BY_VALUE
from rillet.events.texts import Texts
from rillet.events.values import BLANK, NUMBER, OTHER, Values
from rillet.kernels import U8, kernel

CATEGORY_TEXTS = "category_texts"
"""Its key among a batch's ids, which go wherever their rows do."""
MAX_BYTES = 64
_END = 0xFF
"""UTF-8 never holds this byte."""


@kernel
def _join(cells: Cells, modes: U8, values: Values, joined: Texts) -> None:
    """Only measures the rows, if there is no room for their data."""
    at = 0
    for row in range(len(joined.starts) - 1):
        for cell in range(cells.starts[row], cells.starts[row + 1]):
            text, mode = cells.texts[cell], modes[cells.columns[cell]]
            if text == NO_TEXT or values.kinds[text] == BLANK:
                continue
            kind, first, last = values.kinds[text], values.firsts[text], values.lasts[text]
            if mode == AS_CATEGORY and kind == NUMBER:
                last = without_zero_fraction(values.normal, first, last)
            is_category = mode in (AS_CATEGORY, AS_MEMBER) or (mode == BY_VALUE and kind == OTHER)
            if is_category and last - first <= MAX_BYTES:
                if len(joined.data):
                    for byte in range(last - first):
                        joined.data[at + byte] = values.normal[first + byte]
                    joined.data[at + last - first] = _END
                at += last - first + 1
        joined.starts[row + 1] = at


def read_category_texts(cells: Cells, modes: U8, values: Values, rows: int) -> Texts:
    joined = Texts.missing(rows)
    _join(cells, modes, values, joined)
    if size := joined.starts.item(-1):
        joined = Texts(joined.starts, np.empty(size, np.uint8))
        _join(cells, modes, values, joined)
    return joined


def categories_of(joined: Texts, row: int) -> list[str]:
    data = joined.slice(row, row + 1).data.tobytes()
    return [text.decode() for text in data.split(bytes([_END]))[:-1]]
