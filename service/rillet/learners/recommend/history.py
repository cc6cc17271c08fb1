"""Each user's items, newest first: a short history, and behind it the rest of the seen set.

Entries hold an item's hash rather than its row, so they outlive its eviction.
"""

from typing import NamedTuple

from rillet.kernels import I32, as_int, inner_kernel, kernel
from rillet.learners.recommend.scratch import Marks, clear, place
from rillet.state.records import RecordArray, record

HISTORY = 24
MAX_SEEN = 10_000
BLOCK = 4
"""Entries in one link of a user's chain: a cache line."""
NO_BLOCK = 0
"""Never handed out, so it stays zero."""
STRENGTH_UNIT = 0.01
SESSION_GAP_S = 1800

ENTRY = record(item="<u8", time="<u4", strength="<u2", seen="?", disliked="?")
EVENT = record(item="<u8", time="<i8", strength="<f8", timed="?", rated="?", seen="?")
"""What `note` takes."""
CHAIN = record(active_at="<i8", block="<i4", length="<u2", tidy_length="<u2")
"""`active_at` is the model's count of events at the user's last one."""
STOCK = record(issued="<i8", free="<i8")
"""How many blocks were ever handed out, and the first of those given back."""

TIDY_GROWTH = 1.25
"""Repeats are weeded out each time a chain has grown by this factor."""
MAX_LENGTH = int((MAX_SEEN + HISTORY) * TIDY_GROWTH) + HISTORY + 1


class Histories(NamedTuple):
    chains: RecordArray
    blocks: RecordArray
    links: I32
    stock: RecordArray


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


@inner_kernel
def erase(histories: Histories, user: int) -> None:
    chain, stock = histories.chains[user], histories.stock[0]
    while chain.block != NO_BLOCK:
        block = chain.block
        for slot in range(BLOCK):
            histories.blocks[block, slot] = histories.blocks[NO_BLOCK, slot]
        chain.block = histories.links[block]
        histories.links[block], stock.free = stock.free, block
    chain.length = chain.tidy_length = 0


@kernel
def rewrite(histories: Histories, user: int, entries: RecordArray, marks: Marks) -> None:
    """Makes `entries` the user's, less the repeats and what is neither history nor seen."""
    clear(marks, len(entries))
    kept = seen = 0
    for at in range(len(entries)):
        entry = entries[at]
        spot = place(marks, entry.item)
        if marks.keys[spot]:
            first = entries[marks.values[spot]]
            seen += entry.seen and not first.seen
            first.seen |= entry.seen
        elif kept < HISTORY or (entry.seen and seen < MAX_SEEN):
            marks.keys[spot], marks.values[spot] = entry.item, kept
            seen += entry.seen
            entries[kept] = entry
            kept += 1
    erase(histories, user)
    for _ in range(kept):
        _lengthen(histories, user)
    _overwrite(histories, user, entries[:kept])
    histories.chains[user].tidy_length = kept


@inner_kernel
def note(
    histories: Histories, user: int, event: RecordArray, entries: RecordArray, marks: Marks
) -> tuple[int, int, float]:
    """Puts the event in the user's history by its time, in place of an earlier one of its item.

    Leaves the history in `entries`. Returns its length, the event's position, and the strength
    that the event adds to what the history already held.
    """
    count = read(histories, user, entries[:HISTORY])
    hole = 0
    while hole < count and entries[hole].item != event.item:
        hole += 1
    time, seen, disliked = event.time, event.seen, event.rated and not event.strength
    if count and not event.timed:
        time = max(time, entries[0].time)
    held = as_int(0)
    if hole == count:
        _lengthen(histories, user)
        count += 1
    else:
        earlier = entries[hole]
        # Only a later rating takes back a dislike.
        if not event.rated or time < earlier.time:
            disliked = earlier.disliked
        held = as_int(earlier.strength)
        time, seen = max(time, earlier.time), seen or earlier.seen
    strength = 0 if disliked else max(held, round(event.strength / STRENGTH_UNIT))
    position = hole
    while position and entries[position - 1].time <= time:
        entries[position] = entries[position - 1]
        position -= 1
    entry = entries[position]
    entry.item, entry.time, entry.strength = event.item, time, strength
    entry.seen, entry.disliked = seen, disliked
    _overwrite(histories, user, entries[: hole + 1])
    chain = histories.chains[user]
    if chain.length > chain.tidy_length * TIDY_GROWTH + HISTORY:
        whole = entries[count:]
        rewrite(histories, user, whole[: read(histories, user, whole)], marks)
    return count, position, float(max(strength - held, 0) * STRENGTH_UNIT)
