"""Decisions that wait for their rewards, and the answers with which a retry is served."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from rillet.engine.expiring import Expiring
from rillet.engine.model import Model
from rillet.engine.variant import Variant
from rillet.events.batch import Batch
from rillet.events.texts import Texts, starts_of
from rillet.kernels import F64, I64, U64
from rillet.kinds.bandit.estimates import Comparisons
from rillet.kinds.supervised.waiting import ROWS_PER_ENTRY, Waiting, waiting_spec
from rillet.learners.bandit.auto import LARGEST_REWARD, Bandit, action_ids, action_keys
from rillet.learners.bandit.policy import Estimates, draw, first_chances
from rillet.learners.bandit.spec import ACTION
from rillet.learners.base import Json, Learner, Outputs
from rillet.learners.common.blobs import Blobs
from rillet.learners.common.ids import NONE
from rillet.state.arrays import grown
from rillet.state.stateful import PART, Count, Stored, require

LEAST_ANSWERS = 100_000
_EXPECTED, _ACTION, _WEIGHT, _LINEUP, _POLICIES = range(5)
"""The columns kept of a choice. Each policy has two, and only a first choice has weights."""
_MIXED_FROM_ROWS, _SCALING_DRAWS = 32, 64
_ODD = np.uint64(0x9E3779B97F4A7C15)
_encode_lines = msgspec.json.Encoder().encode_lines


class Offers(NamedTuple):
    """Decision i has the id `keys[i]`, and takes `counts[i]` of the rows from `starts[i]` on."""

    keys: U64
    counts: I64
    starts: I64
    rows: Batch


def _bandit(variant: Variant) -> Bandit:
    assert isinstance(variant.learner, Bandit)
    return variant.learner


def _later_keys(decisions: U64, actions: U64) -> U64:
    """A decision's first choice is remembered under its id, and the others under these."""
    return decisions + actions * _ODD


class Decisions(Waiting):
    stored = Stored(
        {"{made,answers,comparisons}": PART, "first_actions": "*", "{draws,lineup}": Count}
    )

    def __init__(self) -> None:
        super().__init__()
        self.made, self.answers = Expiring(LEAST_ANSWERS), Blobs()
        self.first_actions = np.zeros(0, np.uint64)
        self.comparisons = Comparisons()
        self.draws = 0
        self.lineup = 0
        """Changes with the challengers, whose columns in earlier choices then mean nothing."""

    def loaded(self) -> None:
        super().loaded()
        kept = min(len(self.first_actions), len(self.answers.lengths))
        is_wide = not self.ids.table.size or self.served.answers.shape[1] >= _POLICIES + 2
        require(kept >= self.made.table.used and is_wide, "decisions")

    @property
    def is_new(self) -> bool:
        """Whether decisions still teach the numbers' scales, and so must come one at a time."""
        return self.draws < _SCALING_DRAWS

    def default(self, model: Model) -> Any:
        return _bandit(model.live).spec.default_reward

    def hand_over(self, model: Model, learner: Learner[Any]) -> None:
        names = [name for name, other in model.challengers.items() if other.learner is not learner]
        self._follow([name for name in self.comparisons.names if name in names])

    def _follow(self, names: list[str]) -> None:
        if names != self.comparisons.names:
            self.comparisons.follow(names)
            self.lineup += 1

    def decide(self, model: Model, offers: Offers) -> None:
        """None of them may have been made before."""
        keys, counts, starts, rows = offers
        rows, floor = model.windows.read(rows, model.clock), _bandit(model.live).floor
        for variant in model.variants() if self.is_new else ():
            sample = variant.selection.of(rows.take(starts[:-1] + self.draws % np.diff(starts)))
            _bandit(variant).observe(variant.estimator.fields.meet(sample), rows.size)
        outputs, actions, ids = model.live.predict(rows), action_keys(rows), action_ids(rows)
        estimates, values = Estimates.of(outputs), outputs["value"]
        chances = first_chances(estimates, starts, floor)
        first_draw = (model.spec.seed << 32) + self.draws
        chosen, given = draw(estimates, starts, counts, floor, chances, first_draw % 2**64)
        self.draws += len(chosen)
        ends = starts_of(counts)
        firsts, sizes = ends[:-1], np.diff(starts)

        self._follow([*model.challengers])
        kept = np.zeros((len(chosen), _POLICIES + 2 * (1 + len(model.challengers))))
        kept[:, _EXPECTED], kept[:, _ACTION], kept[:, _LINEUP] = (
            values[chosen],
            actions[chosen],
            self.lineup,
        )
        kept[firsts, _WEIGHT] = 1 / given[firsts]
        policies = [np.repeat(1 / sizes, sizes)] + [
            first_chances(Estimates.of(other.predict(rows)), starts, _bandit(other).floor)
            for other in model.challengers.values()
        ]
        for policy, others in enumerate(policies):
            compared = self.comparisons.compare(
                policy, starts, values, chances, others, chosen[firsts]
            )
            kept[firsts, _POLICIES + 2 * policy : _POLICIES + 2 * policy + 2] = compared
        self.comparisons.offer(actions, ids, values, chances, chosen)

        if model.windows.all:
            model.windows.count(offers.rows.take(chosen), model.clock)
        own_keys = _later_keys(np.repeat(keys, counts), actions[chosen])
        own_keys[firsts] = keys
        self.remember(model, own_keys, self.ids.unseen(own_keys), rows.take(chosen), kept)
        choices = [
            *zip(ids.take(chosen).strings(), given.tolist(), values[chosen].tolist(), strict=True)
        ]
        flags = np.logical_and.reduceat(self.find(own_keys) != NONE, firsts).tolist()
        spans = zip(flags, ends.tolist(), ends[1:].tolist(), strict=False)
        lines = _encode_lines([(flag, choices[start:stop]) for flag, start, stop in spans])
        self._record(
            model, keys, actions[chosen[firsts]], Texts.of(lines.decode().split("\n")[:-1])
        )

    def _record(self, model: Model, keys: U64, first_actions: U64, answers: Texts) -> None:
        if (limit := max(waiting_spec(model).max_pending, LEAST_ANSWERS)) != self.made.table.limit:
            self.answers.erase(self.made.table.set_limit(limit))
        rows = self.made.add(keys, model.clock)
        self.first_actions = grown(self.first_actions, self.made.table.capacity)
        self.first_actions[rows] = first_actions
        self.answers.put(rows, answers)

    def answered(self, keys: U64) -> list[str]:
        """For each decision, whether it was remembered and its choices, as JSON; or else null."""
        rows = self.made.table.find(keys)
        known = iter(self.answers.get(rows[rows != NONE]).strings())
        return ["null" if row == NONE else next(known) for row in rows.tolist()]

    def keys_of(self, rewards: Batch) -> U64:
        """Of the choices that these rewards are for."""
        keys, named = rewards.ids["event_id"].hashes(), action_ids(rewards)
        if not len(named.data):
            return keys
        actions, rows = action_keys(rewards), self.made.table.find(keys)
        is_later = named.present() & (rows != NONE)
        is_later[is_later] = self.first_actions[rows[is_later]] != actions[is_later]
        return np.where(is_later, _later_keys(keys, actions), keys)

    def labelled(self, model: Model, rows: I64) -> None:
        """Rewards are learned at once. A long run of them is mixed with its defaults."""
        if self.default(model) is not None:
            if len(rows) >= _MIXED_FROM_ROWS and (due := self._due_defaults(model)).any():
                rows = self.shuffled(np.concatenate([rows, np.flatnonzero(due)]))
            self.teach(model, rows)
        super().labelled(model, rows)

    def _batch(self, model: Model, rows: I64) -> Batch:
        batch = super()._batch(model, rows)
        batch.amounts[ACTION] = self.served.answers[rows, _ACTION]
        return batch

    def _usual_departure(self, model: Model) -> float:
        """Rewards are scored before their defaults, so the scores would give too high a rate."""
        return 0.0

    def _add_rewards(self, kept: F64, rewards: F64, signs: F64) -> F64:
        """Returns what they add to the scorer's `EARNINGS`."""
        rewards = np.clip(rewards, -LARGEST_REWARD, LARGEST_REWARD)
        errors, weights = rewards - kept[:, _EXPECTED], kept[:, _WEIGHT].copy()
        self.comparisons.reward(kept[:, _ACTION].astype(np.uint64), weights, errors, rewards, signs)
        policies = min(1 + len(self.comparisons.names), (kept.shape[1] - _POLICIES) // 2)
        for policy in range(policies):
            own = signs * (kept[:, _LINEUP] == self.lineup) if policy else signs
            self.comparisons.settle(policy, kept[:, _POLICIES + 2 * policy + 1], errors, own)
        at_random, firsts = (
            kept[:, _POLICIES] + kept[:, _POLICIES + 1] * errors,
            signs * (weights > 0),
        )
        return np.array([signs * rewards, signs, firsts * at_random, firsts]).T

    def teach(self, model: Model, rows: I64, served: Outputs | None = None) -> None:
        """Scores at once too, since sums can take back a default that proves false."""
        kept, events, default = (
            self.served.answers[rows],
            self.events[rows],
            self.default(model) or 0,
        )
        rewards = np.where(events["is_labelled"], events["target"], default)
        earnings = self._add_rewards(kept, rewards, np.ones(len(rows)))
        if np.count_nonzero(events["is_defaulted"]):
            defaults = np.full(len(rows), float(default))
            earnings += self._add_rewards(kept, defaults, -1.0 * events["is_defaulted"])
        super().teach(model, rows, {"value": kept[:, _EXPECTED], "earnings": earnings})

    def score(self, model: Model, rows: I64) -> None:
        """They were scored when they were learned."""

    def learned(self, model: Model, batch: Batch, outputs: Outputs) -> None:
        if not batch.late:
            rewards = np.clip(batch.amounts["target"], -LARGEST_REWARD, LARGEST_REWARD)
            self.comparisons.log(
                action_keys(batch), action_ids(batch), rewards, batch.amounts["probability"]
            )

    def _kept_s(self, model: Model) -> float:
        return max(waiting_spec(model).label_wait_s, model.key_ttl_s)

    def due(self, model: Model) -> float | None:
        made = self.made.earliest()
        return min(
            filter(None, (super().due(model), made and made + self._kept_s(model))), default=None
        )

    def expire(self, model: Model) -> None:
        super().expire(model)
        rows = self.made.older_than(model.clock - self._kept_s(model), ROWS_PER_ENTRY)
        self.made.table.release(rows)
        self.answers.erase(rows)

    def warm(self, model: Model, batch: Batch) -> None:
        keys, counts = np.array([2**40], np.uint64), np.array([batch.size])
        self.decide(model, Offers(keys, counts, starts_of(counts), batch))
        self.join(model, keys, batch.slice(0, 1))
        super().warm(model, batch)

    def report(self, model: Model) -> Json:
        scorer = model.live.scorecard.scorer
        earned = scorer.describe(model.live.learner, scorer.tally.overall())[0]["mean_reward"]
        return {"mean_reward": earned} | self.comparisons.report([*model.challengers])
