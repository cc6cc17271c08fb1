"""What other policies would have earned, by doubly robust estimates (Dudik and others, 2011).

Each decision adds the reward that the model expected of the policy, and the model's error on
the action taken, over that action's chance. A large weight is seldom drawn, so the variance seen
so far can be far too small. It is averaged with the variance that the known chances imply.
"""

import math

import numpy as np

from rillet.events.texts import Texts
from rillet.kernels import F64, I64, U64, inner_kernel, kernel
from rillet.learners.base import Json
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE, IdTable, Index, claim, find
from rillet.state.arrays import grown
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import PART, Records, Stateful, Stored, require

MAX_ACTIONS, LISTED_ACTIONS, MAX_POLICIES = 10_000, 1000, 9
_NORMAL_REACH, _LEAST_CHOSEN = 1.645, 10
_FIELDS = (
    "decisions expected expected_squares inverse_chances"
    " scored corrections correction_squares weights error_squares"
    " chosen rewarded rewards logged_weights logged_rewards"
)
_SUMS = uniform_record(np.float64, _FIELDS)
"""Of a policy or, with the last five, of an action."""


@inner_kernel(inline="llvm")
def _expect(sums: RecordArray, expected: float, inverse_chance: float) -> None:
    sums.decisions += 1
    sums.expected += expected
    sums.expected_squares += expected * expected
    sums.inverse_chances += inverse_chance


@inner_kernel(inline="llvm")
def _correct(sums: RecordArray, weight: float, error: float, sign: float) -> None:
    sums.scored += sign
    sums.corrections += sign * weight * error
    sums.correction_squares += sign * (weight * error) ** 2
    sums.weights += sign * math.sqrt(weight)
    sums.error_squares += sign * math.sqrt(weight) * error * error


@kernel(holds_gil=True)
def _offer(
    index: Index, actions: RecordArray, keys: U64, values: F64, chances: F64, new: I64
) -> int:
    """Lists in `new` the places and rows of actions that were not known, and returns how many."""
    count = 0
    for at in range(len(keys)):
        row, is_new = claim(index, keys[at])
        if is_new:
            actions[row], new[0, count], new[1, count] = actions[len(actions) - 1], at, row
            count += 1
        _expect(actions[row], values[at], 1 / chances[at])
    return count


@kernel(holds_gil=True)
def _compare(
    sums: RecordArray, starts: I64, values: F64, chances: F64, others: F64, firsts: I64, out: F64
) -> None:
    for decision in range(len(firsts)):
        expected = inverse_chance = 0.0
        for at in range(starts[decision], starts[decision + 1]):
            expected += others[at] * values[at]
            inverse_chance += others[at] ** 2 / chances[at]
        _expect(sums[0], expected, inverse_chance)
        out[decision, 0] = expected
        out[decision, 1] = others[firsts[decision]] / chances[firsts[decision]]


@kernel(holds_gil=True)
def _settle(sums: RecordArray, weights: F64, errors: F64, signs: F64) -> None:
    for at in range(len(weights)):
        if signs[at] and weights[at]:
            _correct(sums[0], weights[at], errors[at], signs[at])


@kernel(holds_gil=True)
def _reward(
    index: Index,
    actions: RecordArray,
    keys: U64,
    weights: F64,
    errors: F64,
    rewards: F64,
    signs: F64,
) -> None:
    for at in range(len(keys)):
        row = find(index, keys[at])
        if row != NONE:
            actions[row].rewarded += signs[at]
            actions[row].rewards += signs[at] * rewards[at]
            if weights[at]:
                _correct(actions[row], weights[at], errors[at], signs[at])


def _interval(sums: RecordArray, scored: float) -> Json | None:
    """`scored` is how many of its decisions have had their reward."""
    if scored < 1 or not sums["weights"] > 0:
        return None
    decisions, expected = sums["decisions"], sums["expected"] / sums["decisions"]
    spread = max(sums["expected_squares"] / decisions - expected**2, 0)
    implied = sums["inverse_chances"] / decisions * sums["error_squares"] / sums["weights"]
    noise = max(sums["correction_squares"] / scored + implied, 0) / 2
    value = float(expected + sums["corrections"] / scored)
    reach = _NORMAL_REACH * math.sqrt(spread / decisions + noise / scored)
    return {
        "value": value,
        "low": value - reach,
        "high": value + reach,
        "decisions": int(decisions),
    }


class Comparisons(Stateful):
    """Policy 0 chooses at random. The others are challengers', in the order of `names`."""

    stored = Stored(
        {
            "{ids,texts}": PART,
            "actions": Records("*", _FIELDS),
            "policies": Records("=", _FIELDS),
            "names": list[str],
        }
    )

    def __init__(self) -> None:
        self.ids, self.texts = IdTable(MAX_ACTIONS), Blobs()
        self.actions = np.zeros(1, _SUMS)
        """By row of `ids`, and then one that stays zero."""
        self.policies, self.names = np.zeros(MAX_POLICIES, _SUMS), list[str]()

    def loaded(self) -> None:
        is_sized = (
            len(self.actions) > self.ids.capacity and len(self.texts.lengths) >= self.ids.used
        )
        require(is_sized and len(self.names) < MAX_POLICIES, "actions")

    def follow(self, names: list[str]) -> None:
        """Keeps the sums of the challengers that remain."""
        held = dict(zip(self.names, self.policies[1:].copy(), strict=False))
        self.policies[1:], self.names = 0, names
        for at, name in enumerate(names, 1):
            self.policies[at] = held.get(name, 0)

    def _reserve(self, keys: U64) -> None:
        if self.ids.size + len(keys) > self.ids.capacity:
            self.ids.reserve(self.ids.count_unknown(keys))
            self.actions = grown(self.actions, self.ids.capacity + 1)

    def offer(self, keys: U64, ids: Texts, values: F64, chances: F64, chosen: I64) -> None:
        self._reserve(keys)
        new = np.empty((2, len(keys)), np.int64)
        if count := _offer(self.ids.index, self.actions, keys, values, chances, new):
            self.texts.put(new[1, :count], ids.take(new[0, :count]))
        rows = self.ids.find(keys[chosen])
        np.add.at(self.actions["chosen"], rows[rows != NONE], 1)

    def compare(
        self, policy: int, starts: I64, values: F64, chances: F64, others: F64, firsts: I64
    ) -> F64:
        """Returns, for each decision, the policy's expected reward and the weight of the error."""
        out = np.empty((len(firsts), 2))
        _compare(self.policies[policy:], starts, values, chances, others, firsts, out)
        return out

    def settle(self, policy: int, weights: F64, errors: F64, signs: F64) -> None:
        _settle(self.policies[policy:], np.ascontiguousarray(weights), errors, signs)

    def reward(self, keys: U64, weights: F64, errors: F64, rewards: F64, signs: F64) -> None:
        _reward(self.ids.index, self.actions, keys, weights, errors, rewards, signs)

    def log(self, keys: U64, ids: Texts, rewards: F64, chances: F64) -> None:
        """History, in which the other actions on offer are not known."""
        self._reserve(keys)
        rows, is_new = self.ids.claim(keys)
        self.actions[rows[is_new]] = 0
        self.texts.put(rows[is_new], ids.take(np.flatnonzero(is_new)))
        weights = 1 / np.maximum(np.nan_to_num(chances, nan=1), 1e-12)
        np.add.at(self.actions["logged_weights"], rows, weights)
        np.add.at(self.actions["logged_rewards"], rows, weights * rewards)

    def _best_fixed(self, rows: I64) -> Json | None:
        """Picked by the model's expectations, since the highest estimate would be a lucky one."""
        rows, overall = rows[self.actions["scored"][rows] >= _LEAST_CHOSEN], self.policies[0]
        if not len(rows) or not overall["decisions"]:
            return None
        best = rows[[np.argmax(self.actions["expected"][rows] / self.actions["decisions"][rows])]]
        [sums], share = self.actions[best], overall["scored"] / overall["decisions"]
        interval = _interval(sums, share * sums["decisions"])
        return interval and {"action": self.texts.get(best).strings()[0]} | interval

    def report(self, challengers: list[str]) -> Json:
        rows = self.ids.oldest(self.ids.size)
        at_random, *others = (_interval(sums, sums["scored"]) for sums in self.policies)
        by_name = dict(zip(self.names, others, strict=False))
        listed = rows[np.argsort(-self.actions["chosen"][rows], kind="stable")[:LISTED_ACTIONS]]
        total = max(self.actions["chosen"].sum(), 1)
        return {
            "decisions": int(self.policies[0]["decisions"]),
            "estimates": {
                "random": at_random,
                "best_fixed": self._best_fixed(rows),
                "challengers": {name: by_name.get(name) for name in challengers},
            },
            "actions": [
                {
                    "id": text,
                    "share": float(sums["chosen"] / total),
                    "offered": int(sums["decisions"]),
                    "chosen": int(sums["chosen"]),
                    "mean_reward": _mean(sums["rewards"], sums["rewarded"]),
                    "logged_reward": _mean(sums["logged_rewards"], sums["logged_weights"]),
                }
                for text, sums in zip(
                    self.texts.get(listed).strings(), self.actions[listed], strict=True
                )
            ],
        }


def _mean(total: float, count: float) -> float | None:
    return float(total / count) if count > 0 else None
