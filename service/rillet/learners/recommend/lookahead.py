"""Fetches what the coming events will read, so that a large model does not wait for memory.

Each address is known only once an earlier load has arrived, so an event passes through stages,
one for each event that is learned meanwhile. What goes stale on the way costs only time.
"""

from typing import NamedTuple

import numpy as np

from rillet.kernels import I64, U64, inner_kernel
from rillet.learners.common.ids import NONE, fetch_bucket, fetch_hash, fetch_links, find
from rillet.learners.common.prefetch import prefetch
from rillet.learners.recommend.history import BLOCK, NO_BLOCK, read
from rillet.learners.recommend.memory import ModelArrays
from rillet.learners.recommend.neighbours import REACH, WINDOW, fetch_pairs
from rillet.learners.recommend.ratings import fetch_rated
from rillet.state.records import RecordArray

# How many events ahead each stage works.
PAIRS, PARTNER_HASHES, PARTNER_BUCKETS, LAST_BLOCK = range(1, 5)
FIRST_BLOCK = LAST_BLOCK + REACH // BLOCK
ROWS, HASHES, BUCKETS = range(FIRST_BLOCK + 1, FIRST_BLOCK + 4)


class Ahead(NamedTuple):
    """What the stages have found out about each event. Starts as NONE."""

    users: I64
    blocks: I64
    """How far the user's history has been followed."""

    @staticmethod
    def room_for(events: int) -> "Ahead":
        return Ahead(*np.full((2, events), NONE))


@inner_kernel(inline="llvm")
def fetch_rows(model: ModelArrays, users: U64, items: U64, at: int, ahead: Ahead) -> None:
    """The rows of coming users and items, and the users' histories."""
    if at + BUCKETS >= len(users):
        return
    user_ids, item_ids, histories = model.user_ids, model.item_ids, model.histories
    for ids, keys in (user_ids, users), (item_ids, items):
        fetch_bucket(ids, keys[at + BUCKETS])
        fetch_hash(ids, keys[at + HASHES])

    user = ahead.users[at + ROWS] = find(user_ids, users[at + ROWS])
    prefetch(histories.chains, user)
    prefetch(model.ratings.users, user)
    prefetch(model.ratings.user_factors, user)
    fetch_links(user_ids, user)
    row = find(item_ids, items[at + ROWS])
    prefetch(model.popularity.items, row)
    fetch_rated(model.ratings, row)
    fetch_links(item_ids, row)

    for event in range(at + LAST_BLOCK, at + FIRST_BLOCK + 1):
        user, block = ahead.users[event], ahead.blocks[event]
        if user != NONE and block != NO_BLOCK:
            block = histories.chains[user].block if block == NONE else histories.links[block]
            ahead.blocks[event] = block
            prefetch(histories.blocks, block)
            prefetch(histories.links, block)


@inner_kernel(inline="llvm")
def fetch_partners(
    model: ModelArrays, items: U64, at: int, ahead: Ahead, entries: RecordArray
) -> None:
    """The items that coming events will be paired with. `entries` is scratch space."""
    if at + PARTNER_BUCKETS >= len(items):
        return
    item_ids, partners = model.item_ids, entries[:WINDOW]
    for place in range(_read_partners(model, ahead.users[at + PARTNER_BUCKETS], partners)):
        fetch_bucket(item_ids, partners[place].item)
    for place in range(_read_partners(model, ahead.users[at + PARTNER_HASHES], partners)):
        fetch_hash(item_ids, partners[place].item)
    count = _read_partners(model, ahead.users[at + PAIRS], partners)
    fetch_pairs(
        model.neighbours, model.popularity.items, item_ids, items[at + PAIRS], partners[:count]
    )


@inner_kernel(inline="llvm")
def _read_partners(model: ModelArrays, user: int, partners: RecordArray) -> int:
    return 0 if user == NONE else read(model.histories, user, partners)
