"""What each type of event means, and the bit by which histories remember it."""

from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from rillet.events.schema import normal_text
from rillet.events.texts import Texts
from rillet.kernels import F64, Array, Bools
from rillet.learners.recommend.spec import WITHDRAWALS, RecommenderSpec
from rillet.state.records import RecordArray, record

TYPE_BITS = 16
SEEN, UNSEEN = 1, 2
"""For a rating with no type, and any type that found no bit free: as it counted at the time."""
_FIRST_NAMED = 2
MAX_NAMED = TYPE_BITS - _FIRST_NAMED
Names = Annotated[list[str], msgspec.Meta(max_length=MAX_NAMED)]

CARTS = frozenset({"cart", "add_to_cart"})

TYPES = record(weights=("<f8", TYPE_BITS), seen="<u2", carts="<u2")
"""By bit."""


class Meanings(NamedTuple):
    """Of each event's type."""

    weights: F64
    bits: Array
    withdraws: Bools


def type_table(names: list[str], spec: RecommenderSpec) -> RecordArray:
    table = np.zeros(1, TYPES)
    table["weights"][0, : _FIRST_NAMED + len(names)] = 1, 1, *(spec.weight_of(n) for n in names)
    bits = {name: 1 << place for place, name in enumerate(names, _FIRST_NAMED)}
    seen = sum(bit for name, bit in bits.items() if spec.is_seen(name))
    table["seen"] = SEEN | seen | (UNSEEN if spec.seen_types is None else 0)
    table["carts"] = sum(bit for name, bit in bits.items() if name in CARTS)
    return table


def names_in(bits: int, names: list[str]) -> list[str]:
    return [name for place, name in enumerate(names, _FIRST_NAMED) if name and bits >> place & 1]


def read_types(types: Texts, ratings: F64, names: list[str], spec: RecommenderSpec) -> Meanings:
    """Adds new types to `names` while bits are free. An event with no type has the name ""."""
    is_typed, size = len(types.data) > 0, len(ratings)
    given = types.strings() if is_typed else [""]
    codes: dict[str, int] = {}
    meanings: list[tuple[float, int, bool, bool]] = []
    for text in dict.fromkeys(given):
        name = normal_text(text)
        if name not in names and len(names) < MAX_NAMED:
            names.append(name)
        unnamed = SEEN if spec.is_seen(name) else UNSEEN
        bit = 1 << _FIRST_NAMED + names.index(name) if name in names else unnamed
        weight = spec.weight_of(name)
        codes[text] = len(meanings)
        meanings.append((weight, bit, not weight and name in WITHDRAWALS, not name))
    rows = (
        np.fromiter(map(codes.get, given), np.intp, size) if is_typed else np.zeros(size, np.intp)
    )
    weights, bits, withdraws, untyped = np.array(meanings, np.float64).reshape(-1, 4).T[:, rows]
    bits[(untyped > 0) & (ratings == ratings)] = SEEN
    return Meanings(weights.copy(), bits.astype(np.uint16), withdraws > 0)
