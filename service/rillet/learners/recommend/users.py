"""Forgetting a user, and making one user of two."""

import numpy as np

from rillet.kernels import Array
from rillet.learners.common.ids import NONE
from rillet.learners.recommend.history import ENTRY, MAX_LENGTH, read, rewrite
from rillet.learners.recommend.memory import Memory
from rillet.learners.recommend.rows import reset_users
from rillet.learners.recommend.workspace import scratch
from rillet.state.records import RecordArray


def _row(memory: Memory, user_hash: int) -> int:
    return int(memory.user_ids.find(np.array([user_hash], np.uint64))[0])


def _entries(memory: Memory, user: int) -> RecordArray:
    entries = np.zeros(MAX_LENGTH, ENTRY)
    return entries[: 0 if user == NONE else read(memory.model().histories, user, entries)]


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
    entries = np.concatenate([_entries(memory, visitor), _entries(memory, _row(memory, into_hash))])
    entries = entries[np.argsort(-entries["time"].astype(np.int64), kind="stable")]
    rater, factors = (
        memory.raters.rows()[visitor].copy(),
        memory.user_factors.rows()[visitor].copy(),
    )
    active_at = int(memory.chains.rows()[visitor]["active_at"])
    # First, so that a new account takes the visitor's row rather than evicting someone.
    forget(memory, from_hash)
    (user,), _ = memory.user_ids.claim(np.array([into_hash], np.uint64))
    memory.make_room(users=0, items=0, entries=len(entries))
    model = memory.model()
    rewrite(model.histories, user, entries.astype(ENTRY), scratch.workspace.search.marks)
    chain = model.histories.chains[user]
    chain["active_at"] = max(chain["active_at"], active_at)
    if rater["count"] > model.ratings.users[user]["count"]:
        model.ratings.users[user], model.ratings.user_factors[user] = rater, factors
