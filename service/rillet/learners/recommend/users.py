"""Describing and forgetting a user, making one user of two, and passing users on."""

from copy import deepcopy
from datetime import UTC, datetime

import numpy as np

from rillet.kernels import Array
from rillet.learners.base import Json
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.event_types import names_in
from rillet.learners.recommend.history import (
    ENTRY,
    INTERVAL_UNIT_S,
    MAX_HISTORY,
    MAX_LENGTH,
    MAX_U8,
    MAX_U16,
    STRENGTH_UNIT,
    VISIT_GAP_S,
    erase,
    prepend,
    read,
)
from rillet.learners.recommend.memory import Memory
from rillet.learners.recommend.ratings import MEAN
from rillet.learners.recommend.rows import reset_users
from rillet.state.records import RecordArray, Table


def _row(memory: Memory, user_hash: int) -> int:
    return int(memory.user_ids.find(np.array([user_hash], np.uint64))[0])


def _entries(memory: Memory, user: int) -> RecordArray:
    entries = np.zeros(MAX_LENGTH, ENTRY)
    return entries[: 0 if user == NONE else read(memory.model().histories, user, entries)]


def _distinct(entries: RecordArray) -> RecordArray:
    """The first entry of each item, with what its later ones add."""
    _, firsts, groups = np.unique(entries["item"], return_index=True, return_inverse=True)
    joined = entries[firsts]
    np.bitwise_or.at(joined["types"], groups, entries["types"])
    for field in "strength", "interval":
        np.maximum.at(joined[field], groups, entries[field])
    joined["strength"][joined["withdrawn"]] = 0
    joined["visits"] = np.minimum(np.bincount(groups, entries["visits"]), MAX_U8)
    return joined[np.argsort(firsts)]


def _iso(seconds: int) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat() if seconds else None


def describe(memory: Memory, user_hash: int) -> Json | None:
    """An item that the model no longer holds has no name."""
    user = _row(memory, user_hash)
    if user == NONE:
        return None
    model, entries = memory.model(), _distinct(_entries(memory, user))
    rows = memory.item_ids.find(np.ascontiguousarray(entries["item"]))
    names = iter(memory.item_names.get(rows[rows != NONE]).strings())
    seen, chain = int(model.histories.types["seen"][0]), model.histories.chains[user]
    history = [
        {
            "item": None if row == NONE else next(names),
            "time": _iso(time),
            "types": names_in(types, memory.type_names),
            "interest": round(strength * STRENGTH_UNIT, 2),
            "seen": bool(types & seen),
            "withdrawn": withdrawn,
            "visits": visits,
            "interval_s": interval * INTERVAL_UNIT_S or None,
        }
        for row, (_, time, strength, types, interval, visits, withdrawn) in zip(
            rows.tolist(), entries.tolist(), strict=True
        )
    ]
    rater = model.ratings.users[user]
    terms = {name: rater[name][MEAN].item() for name in ("bias", "short_bias", "slope", "affinity")}
    return {
        "last_event": _iso(int(chain["time"])),
        "visits": int(chain["visits"]),
        "history": history,
        "terms": terms,
        "factors": model.ratings.user_factors[user, MEAN].tolist(),
    }


def forget(memory: Memory, user_hash: int) -> None:
    user = _row(memory, user_hash)
    if user != NONE:
        rows: Array = np.array([user], np.int64)
        reset_users(memory.model(), rows)
        memory.user_ids.release(rows)


def merge(memory: Memory, into_hash: int, from_hash: int) -> None:
    """Histories interleave by time. Of the two sets of factors, the better informed stays."""
    visitor = _row(memory, from_hash)
    if visitor == NONE or into_hash == from_hash:
        return
    users = [user for user in (visitor, _row(memory, into_hash)) if user != NONE]
    entries = np.concatenate([_entries(memory, user) for user in users], dtype=ENTRY)
    entries = _distinct(entries[np.argsort(-entries["time"].astype(np.int64), kind="stable")])
    chains = np.sort(memory.chains.rows()[users], order=["time", "active_at"])
    rater, factors = (
        memory.raters.rows()[visitor].copy(),
        memory.user_factors.rows()[visitor].copy(),
    )
    # First, so that a new account takes the visitor's row rather than evicting someone.
    forget(memory, from_hash)
    (user,), _ = memory.user_ids.claim(np.array([into_hash], np.uint64))
    memory.make_room(users=0, items=0, entries=len(entries))
    model = memory.model()
    erase(model.histories, user)
    prepend(model.histories, user, entries[:MAX_HISTORY])
    chain, latest = model.histories.chains[user], chains[-1]
    for field in "active_at", "time", "absence", "timed":
        chain[field] = latest[field]
    in_visit = chains[latest["time"] - chains["time"] <= VISIT_GAP_S]
    chain["visit_length"] = min(in_visit["visit_length"].sum(), chain["length"])
    chain["visits"] = min(chains["visits"].sum() - len(in_visit) + 1, MAX_U16)
    if rater["count"] > model.ratings.users[user]["count"]:
        model.ratings.users[user], model.ratings.user_factors[user] = rater, factors


def _moved(table: Table, rows: Array, length: int) -> Array:
    """Its data, with `rows[i]` in row i."""
    moved = np.zeros((length, table.data.shape[1]), np.uint8)
    (known,) = np.nonzero(rows != NONE)
    moved[known] = table.data[rows[known]]
    return moved


def copy_users(source: Memory, into: Memory) -> None:
    """Who the users are, what they had, and the stream's time. Factors stay each memory's own."""
    rows = into.user_ids.find(source.user_ids.index.hashes[: source.user_ids.used])
    for table in into.raters, into.user_factors:
        table.data = _moved(table, rows, len(source.chains))
    for name in "user_ids", "chains", "blocks", "links", "stock", "type_names":
        setattr(into, name, deepcopy(getattr(source, name)))
    clock, given = into.clock.rows(), source.clock.rows()
    clock["elapsed_s"] += np.maximum(given["time"] - clock["time"], 0) * (clock["time"] > 0)
    for field in "time", "last_time", "late_run", "support", "weekly_events":
        clock[field] = given[field]
