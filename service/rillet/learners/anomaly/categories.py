"""Scores an event's categories: each alone, and the first few in pairs with other fields."""

import math
from typing import NamedTuple

import numpy as np

from rillet.events.schema import derived_field, source_field
from rillet.events.texts import mix
from rillet.kernels import F64, I32, U64, Bools, inner_kernel
from rillet.learners.anomaly.rarity import CHANGES, Tallies, surprise, tally

PAIRED = 4
"""So many category fields are paired with each other, and with as many numeric fields."""
PAIRS = np.array([(one, other) for one in range(PAIRED) for other in range(one + 1, 2 * PAIRED)])
PAIR_TABLES = len(PAIRS)
PAIR_DISCOUNT = 1.0
"""Some pair is bound to be a little unusual."""
MAX_BAND = 3
MIN_HOUR_CHANGES = 0.2
"""The hour counts only where it often differs between events. Elsewhere it is just the clock."""
ABSENT = np.uint64(0)


class Categories(NamedTuple):
    tallies: Tallies
    """The tables of pairs, if any, come before those of single fields."""
    pair_tables: int
    is_hour: Bools
    symbols: U64
    """Of the event at hand: its paired categories, then the bands of its paired numbers."""
    parts: F64
    """Of the event at hand, by entry: its squared surprise."""


def is_hour(name: str) -> bool:
    return name == derived_field(source_field(name), "hour")


def is_category(name: str) -> bool:
    source = source_field(name)
    return name in (source, derived_field(source, "words")) or is_hour(name)


@inner_kernel
def note_bands(categories: Categories, slots: I32, deviations: F64) -> None:
    """Starts an event: each paired number is known by its whole count of sigmas."""
    for at in range(len(categories.symbols)):
        categories.symbols[at] = ABSENT
    for at in range(len(slots)):
        if slots[at] < PAIRED and abs(deviations[at]) < MAX_BAND:
            band = math.floor(deviations[at]) + MAX_BAND
            categories.symbols[PAIRED + slots[at]] = band + 1


@inner_kernel
def _pair_token(categories: Categories, table: int) -> np.uint64:
    symbols, first, second = categories.symbols, PAIRS[table, 0], PAIRS[table, 1]
    if symbols[first] == ABSENT or symbols[second] == ABSENT:
        return ABSENT
    return mix(symbols[first]) ^ np.uint64(symbols[second])


@inner_kernel
def score_categories(categories: Categories, key: int, slots: I32, tokens: U64) -> float:
    """The sum of `categories.parts`. Of a field's several tokens the strangest counts."""
    tallies, parts = categories.tallies, categories.parts
    lead = 0
    for at in range(len(slots)):
        slot, table = slots[at], categories.pair_tables + slots[at]
        if slot != slots[lead]:
            lead = at
        parts[at] = 0.0
        if categories.is_hour[slot] and tallies.statistics[key, table, CHANGES] < MIN_HOUR_CHANGES:
            continue
        parts[lead] = max(parts[lead], surprise(tallies, key, table, tokens[at]) ** 2)
        if slot < PAIRED:
            # The largest hash stands for a text, in whatever order its words come.
            categories.symbols[slot] = max(categories.symbols[slot], tokens[at])
    strangest, culprit = 0.0, 0
    for table in range(categories.pair_tables):
        token = _pair_token(categories, table)
        if token != ABSENT:
            excess = surprise(tallies, key, table, token) - PAIR_DISCOUNT
            if excess > strangest:
                strangest, culprit = excess, PAIRS[table, 0]
    total = 0.0
    for at in range(len(slots)):
        total += parts[at]
    for at in range(len(slots)):
        if slots[at] == culprit and strangest**2 > total:
            parts[at] += strangest**2 - total
            total = strangest**2
    return total


@inner_kernel
def learn_categories(
    categories: Categories, key: int, slots: I32, tokens: U64, weight: float, decay: float
) -> None:
    for at in range(len(slots)):
        tally(
            categories.tallies, key, categories.pair_tables + slots[at], tokens[at], weight, decay
        )
    for table in range(categories.pair_tables):
        token = _pair_token(categories, table)
        if token != ABSENT:
            tally(categories.tallies, key, table, token, weight, decay)
