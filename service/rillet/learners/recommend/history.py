"""Each user's items, newest first, with one entry for each item, and the user's visits.

Entries hold an item's hash rather than its row, so they outlive its eviction.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import I32, as_int, inner_kernel, kernel
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.event_types import TYPE_BITS
from rillet.state.records import RecordArray, record

MAX_HISTORY = 10_000
MAX_LENGTH = 12_600
"""Version 1 let a history grow past the cap for a while, and could hold an item twice."""
BLOCK = 4
"""Entries in one link of a user's chain."""
NO_BLOCK = 0
"""Never handed out, so it stays zero."""
STRENGTH_UNIT = 0.01
VISIT_GAP_S = 1800
VISIT_GAP_EVENTS = 1000
"""Where events have no times, a visit ends after so many of other users'."""
LATE_S = 86_400
"""A time so far from the stream's belongs to a backfill, or is wrong."""
INTERVAL_UNIT_S = VISIT_GAP_S
INTERVAL_MEMORY = 4
MAX_U8, MAX_U16, MAX_U32 = (2**bits - 1 for bits in (8, 16, 32))

ENTRY = np.dtype(
    [
        ("item", "<u8"),
        ("time", "<u4"),
        ("strength", "<u2"),
        ("types", "<u2"),
        ("interval", "<u2"),
        ("visits", "u1"),
        ("withdrawn", "?"),
    ]
)
"""`time`, `visits` and the mean `interval` between them follow the weightiest of its `types`, so
that looking at milk does not count as buying it. It is packed, since it is most of a large model.
"""
CHAIN = record(
    active_at="<i8",
    block="<i4",
    time="<u4",
    absence="<u4",
    length="<u2",
    visit_length="<u2",
    visits="<u2",
    timed="?",
)
"""`active_at`, `time` and `timed` are of the user's last event. The latest visit came after an
`absence` of so many events, and made the first `visit_length` entries.
"""
STOCK = record(issued="<i8", free="<i8", events="<i8", compared_from="<i8")
"""How many blocks were ever handed out, the first of those given back, the events in all
histories, and their count when the model last got a challenger or another live version.
"""
EVENT = record(
    item="<u8",
    time="<i8",
    strength="<f8",
    type_weight="<f8",
    types="<u2",
    timed="?",
    rated="?",
    withdraws="?",
    gain="<f8",
    renewed="<f8",
    age_s="<i8",
    visits="<i8",
)
"""What `note` takes, and from `gain` on what it finds: the strength that the event adds, the
strength that it repeats after `age_s`, and which visit to the item it is, if a further one.
"""
CONTINUES, STARTS, PRECEDES = range(3)


class Histories(NamedTuple):
    chains: RecordArray
    blocks: RecordArray
    links: I32
    stock: RecordArray
    types: RecordArray


@inner_kernel(inline="llvm")
def relation_to_visit(
    histories: Histories, user: int, time: int, timed: bool, stream_time: int
) -> int:
    """Whether something at that time CONTINUES the latest visit, STARTS one or PRECEDES it."""
    if user == NONE or not histories.chains[user].length:
        return STARTS
    chain = histories.chains[user]
    gap = time - as_int(chain.time)
    if timed and gap < -VISIT_GAP_S:
        return STARTS if chain.time > stream_time + LATE_S else PRECEDES
    is_away = histories.stock[0].events - chain.active_at > VISIT_GAP_EVENTS
    return STARTS if gap > VISIT_GAP_S or (is_away and not (timed and chain.timed)) else CONTINUES


@kernel
def read(histories: Histories, user: int, entries: RecordArray) -> int:
    """Fills as much of `entries` as the user has, newest first."""
    chain = histories.chains[user]
    count = min(as_int(chain.length), len(entries))
    block, slot = chain.block, (as_int(chain.length) - 1) % BLOCK
    for at in range(count):
        entries[at] = histories.blocks[block, slot]
        slot -= 1
        if slot < 0:
            block, slot = histories.links[block], BLOCK - 1
    return int(count)


@inner_kernel(inline="llvm")
def locate(histories: Histories, user: int, item: np.uint64) -> int:
    """The position of the item's entry, or NONE."""
    chain = histories.chains[user]
    block, slot = chain.block, (as_int(chain.length) - 1) % BLOCK
    for at in range(as_int(chain.length)):
        if histories.blocks[block, slot].item == item:
            return at
        slot -= 1
        if slot < 0:
            block, slot = histories.links[block], BLOCK - 1
    return NONE


@inner_kernel
def _overwrite(histories: Histories, user: int, entries: RecordArray) -> None:
    chain = histories.chains[user]
    block, slot = chain.block, (as_int(chain.length) - 1) % BLOCK
    for at in range(len(entries)):
        histories.blocks[block, slot] = entries[at]
        slot -= 1
        if slot < 0:
            block, slot = histories.links[block], BLOCK - 1


@inner_kernel
def _lengthen(histories: Histories, user: int) -> None:
    chain, stock = histories.chains[user], histories.stock[0]
    if chain.length % BLOCK == 0:
        block = stock.free
        if block == NO_BLOCK:
            stock.issued += 1
            block = stock.issued
        else:
            stock.free = histories.links[block]
        histories.links[block], chain.block = chain.block, block
    chain.length += 1


@kernel
def erase(histories: Histories, user: int) -> None:
    chain, stock = histories.chains[user], histories.stock[0]
    while chain.block != NO_BLOCK:
        block = chain.block
        for slot in range(BLOCK):
            histories.blocks[block, slot] = histories.blocks[NO_BLOCK, slot]
        chain.block = histories.links[block]
        histories.links[block], stock.free = stock.free, block
    chain.active_at = chain.time = chain.absence = chain.length = 0
    chain.visit_length = chain.visits = 0
    chain.timed = False


@kernel
def prepend(histories: Histories, user: int, entries: RecordArray) -> None:
    for _ in range(len(entries)):
        _lengthen(histories, user)
    _overwrite(histories, user, entries)


@inner_kernel
def _note_visit(chain: RecordArray, events: int, event: RecordArray, relation: int) -> None:
    if relation == STARTS:
        chain.absence = min(events - chain.active_at, MAX_U32) if chain.length else 0
        chain.visits, chain.visit_length = min(chain.visits + 1, MAX_U16), 0
        chain.time = event.time
    if relation != PRECEDES:
        chain.time, chain.timed = max(chain.time, event.time), event.timed
    chain.active_at = events


@inner_kernel
def _count_visit(entry: RecordArray, event: RecordArray) -> None:
    event.visits = as_int(entry.visits) + 1
    entry.visits = min(event.visits, MAX_U8)
    if event.age_s > VISIT_GAP_S:
        gaps = min(event.visits - 1, INTERVAL_MEMORY) if entry.interval else 1
        mean = entry.interval + (event.age_s / INTERVAL_UNIT_S - entry.interval) / gaps
        entry.interval = min(round(mean), MAX_U16)


@inner_kernel
def _update(entry: RecordArray, event: RecordArray, types: RecordArray, in_visit: bool) -> None:
    held, held_weight = as_int(entry.strength), 0.0
    for bit in range(TYPE_BITS if entry.types else 0):
        if entry.types >> bit & 1:
            held_weight = max(held_weight, types.weights[bit])
    if event.time >= entry.time or not event.timed:
        if event.rated or event.withdraws:
            entry.withdrawn = not event.strength
        elif event.type_weight > 1:
            # Coming across an item again does not take a dislike back, as choosing it does.
            entry.withdrawn = False
    given = 0 if entry.withdrawn else round(event.strength / STRENGTH_UNIT)
    entry.strength = 0 if entry.withdrawn else max(held, given)
    event.gain, event.renewed = max(given - held, 0) * STRENGTH_UNIT, 0.0
    event.age_s, event.visits = event.time - as_int(entry.time), 0
    is_later_visit = abs(event.age_s) > VISIT_GAP_S or not (event.timed or in_visit)
    if event.type_weight > held_weight or not entry.visits:
        entry.visits, entry.interval, event.visits = 1, 0, 0 if entry.types else 1
    elif given and event.type_weight == held_weight and is_later_visit:
        event.renewed = min(given, held) * STRENGTH_UNIT
        _count_visit(entry, event)
    if event.type_weight >= held_weight or event.withdraws:
        entry.time = max(entry.time, event.time)
    entry.types |= event.types


@inner_kernel
def note(
    histories: Histories,
    user: int,
    event: RecordArray,
    relation: int,
    hole: int,
    entries: RecordArray,
) -> int:
    """Puts the event in the history by its time, in place of its item's entry at `hole`.

    Returns its position. `entries` is scratch space.
    """
    chain, types, is_new = histories.chains[user], histories.types[0], hole == NONE
    front = histories.blocks[chain.block, (as_int(chain.length) - 1) % BLOCK]
    is_newest = not event.timed or event.time >= max(chain.time, front.time)
    _note_visit(chain, histories.stock[0].events, event, relation)
    in_visit, is_full = 0 <= hole < chain.visit_length, is_new and chain.length >= MAX_HISTORY
    needed = hole + 1 if not is_new else 0 if is_newest and not is_full else len(entries)
    count = read(histories, user, entries[:needed])
    if is_full:
        # What is not seen goes first, so that views do not bring bought items back.
        hole = count - 1
        while hole > count // 2 and entries[hole].types & types.seen:
            hole -= 1
        hole = hole if hole > count // 2 else count - 1
    elif is_new:
        _lengthen(histories, user)
        hole = count
    entry = entries[len(entries) - 1]
    entries[len(entries) - 1] = histories.blocks[NO_BLOCK, 0] if is_new else entries[hole]
    entry.item = event.item
    _update(entry, event, types, in_visit)
    position = 0
    while (
        not is_newest and position < hole and entries[position].time > max(event.time, entry.time)
    ):
        position += 1
    if is_new and not is_full:
        hole = position
    for at in range(hole, position, -1):
        entries[at] = entries[at - 1]
    entries[position] = entry
    _overwrite(histories, user, entries[: hole + 1])
    if relation != PRECEDES and not in_visit:
        chain.visit_length = min(chain.visit_length + 1, chain.length)
    return position
