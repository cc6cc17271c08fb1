"""The bandit's model of rewards. Each of its rows is a context with one action."""

import math

import numpy as np

from rillet.errors import Invalid
from rillet.events.batch import Batch
from rillet.events.texts import Texts
from rillet.kernels import F64, U64
from rillet.learners.bandit import features, rewards
from rillet.learners.bandit.features import OWN_SIZE, SHARED_SIZE, Known, Work, observe_rows
from rillet.learners.bandit.policy import Floor
from rillet.learners.bandit.rewards import Rewards
from rillet.learners.bandit.spec import ACTION, BanditSpec
from rillet.learners.base import Cost, Extent, Json, Learner, Outputs
from rillet.learners.common.ids import NONE, IdTable
from rillet.learners.common.samples import table_events
from rillet.learners.supervised.base import NO_TARGETS
from rillet.learners.supervised.change import CHANGE, CHANGE_FIELDS
from rillet.learners.supervised.encoding import Encoder, Examples, longest_row
from rillet.learners.supervised.forgetting import Forgets, Value
from rillet.learners.supervised.ridge import projections
from rillet.learners.supervised.sgd import PROGRESS
from rillet.state.arrays import grown
from rillet.state.records import uniform_record
from rillet.state.stateful import FIXED, PART, Records, Stored, require, within

MAX_OWN_BLOCKS = 256
"""The actions rewarded most lately have one. The others keep their terms."""
LARGEST_REWARD = 1e100
_KEPT_ENTRIES, _KEPT_AFTER_CHANGE = 64, 0.7


def action_ids(batch: Batch) -> Texts:
    """An action is its id, or an object that holds one."""
    bare, nested = batch.ids["action"], batch.ids["action.id"]
    if not (len(bare.data) and len(nested.data)):
        return nested if len(nested.data) else bare
    rows = np.arange(batch.size)
    return Texts.concat([bare, nested]).take(np.where(bare.present(), rows, rows + batch.size))


def action_keys(batch: Batch) -> U64:
    """Short enough to be kept as floats, which is how a remembered event brings its own."""
    kept = batch.amounts.get(ACTION)
    return action_ids(batch).hashes() >> np.uint64(11) if kept is None else kept.astype(np.uint64)


class Bandit(Learner[BanditSpec], Forgets):
    kind = "bandit"
    algorithm = "auto"
    spec_type = BanditSpec

    stored = Stored(
        {
            "{encoder,owners}": PART,
            "entries": Records("entries", "place seen_at"),
            "terms": Records("= entries", "weight lost"),
            "own_{weights,lost}": "blocks",
            "{shared_weights,shared_lost,places}": FIXED,
            "status": Records("", rewards.STATUS_FIELDS),
            "progress": Records("", "events mean_weight"),
            "change": Records("", CHANGE_FIELDS),
        }
    )

    def __init__(self, spec: BanditSpec) -> None:
        super().__init__(spec)
        self.encoder, self.owners = Encoder(spec.max_categories), IdTable(MAX_OWN_BLOCKS)
        self.entries, self.terms = np.zeros(0, features.ENTRY), np.zeros((2, 0), features.TERM)
        self.places = np.zeros(2, np.int64)
        self.own_weights = np.zeros((0, OWN_SIZE))
        self.own_lost = np.zeros((0, OWN_SIZE, OWN_SIZE), np.float32)
        self.shared_weights = np.zeros(SHARED_SIZE)
        self.shared_lost = np.zeros((SHARED_SIZE, SHARED_SIZE), np.float32)
        self.status = np.zeros(1, uniform_record(np.float64, rewards.STATUS_FIELDS))
        self.progress, self.change = np.zeros(1, PROGRESS), np.zeros(1, CHANGE)
        self._work, self._estimates = Work.room_for(_KEPT_ENTRIES), np.zeros((2, 3))
        self._sides = np.zeros((2, 0), np.bool_)

    def loaded(self) -> None:
        is_sized = len(self.entries) >= self.encoder.categories.capacity
        require(is_sized and len(self.own_weights) >= self.owners.capacity, "tables of weights")
        own, shared = self.places.tolist()
        is_counted = 0 <= own < features.OWN_PLACES and 0 <= shared <= features.SHARED_PLACES
        require(is_counted and within(self.entries["place"], -shared, own + 1), "terms")

    @property
    def floor(self) -> Floor:
        return Floor.after(self.progress["events"].item(), self.spec.min_probability)

    @classmethod
    def sample_events(cls, count: int, seed: int) -> list[Json]:
        events, random = table_events(count, seed), np.random.default_rng(seed)
        for event, price in zip(events, random.integers(3, size=count).tolist(), strict=True):
            event["action"] = {"id": "abc"[price], "price": price}
            event["reward"] = price * (event["width"] > 2 * price)
        return events

    def admit(self, batch: Batch) -> None:
        if ACTION in batch.amounts:
            return
        for row in np.flatnonzero(~action_ids(batch).present())[:1].tolist():
            raise Invalid("the required field 'action' is missing", row=row + 1, field=ACTION)
        chances = batch.amounts["probability"]
        for row in np.flatnonzero((chances == 0) | (chances > 1))[:1].tolist():
            detail = f"'probability' must be over 0 and at most 1; received {chances[row]:g}"
            raise Invalid(detail, row=row + 1, field="probability")

    def cost(self, extent: Extent) -> Cost:
        crosses = extent.rows * features.terms_needed(extent.values // max(extent.rows, 1))
        return Cost(4e-5 * extent.rows + 1e-7 * crosses)

    def learn(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._run(batch, np.clip(batch.amounts["target"], -LARGEST_REWARD, LARGEST_REWARD))

    def predict(self, batch: Batch, detail: bool = False) -> Outputs:
        return self._run(batch, NO_TARGETS)

    def observe(self, batch: Batch, offered: int) -> None:
        """Gives numbers a scale before any reward has come, so that exploring can go by them."""
        self._reserve(len(batch.fields), 0, 0)
        self.encoder.scale_waves(batch.fields)
        self.status["offered"] = max(self.status["offered"].item(), offered)
        observe_rows(self.encoder.scales, batch.numbers)

    def _reserve(self, columns: int, new_entries: int, new_blocks: int) -> None:
        self.encoder.reserve(max(columns, 1), new_entries)
        self.owners.reserve(new_blocks)
        self.entries = grown(self.entries, self.encoder.categories.capacity)
        self.terms = grown(self.terms, 2, len(self.entries))
        self.own_weights = grown(self.own_weights, self.owners.capacity)
        self.own_lost = grown(self.own_lost, self.owners.capacity)

    def _doubt(self) -> None:
        """After a change, moves weights and variances part of the way back to their priors."""
        bias = self.encoder.categories.find(np.array([features.BIAS_KEY]))
        saved = self.terms[:, bias]
        own, shared = (self.own_weights, self.own_lost), (self.shared_weights, self.shared_lost)
        for array in self.terms["weight"], self.terms["lost"], *own, *shared:
            array *= _KEPT_AFTER_CHANGE
        self.terms[:, bias], self.status["changed"] = saved, 0

    def _gather(self) -> Rewards:
        pool = projections(self.spec.seed, self.status["usual_inputs"].item() or 1, features.UNITS)
        tables = self.entries, self.terms, self.places, pool
        return Rewards(
            Known(self.encoder.scales, self.encoder.vocabulary(), *tables),
            self.owners.index,
            self.own_weights,
            self.own_lost,
            self.shared_weights,
            self.shared_lost,
            self.status,
            self.progress,
            self.change,
        )

    def _make_way(self, batch: Batch, row: int, is_new_action: bool) -> None:
        """For the row at which the kernel stopped."""
        numbers, tokens = (
            int(t.starts[row + 1] - t.starts[row]) for t in (batch.numbers, batch.tokens)
        )
        if self.status["changed"]:
            self._doubt()
        if not self.status["usual_inputs"]:
            # Rounded, so that models share their pools.
            self.status["usual_inputs"] = round(2 ** (round(2 * math.log2(max(numbers, 2))) / 2))
        self._reserve(len(batch.fields), features.terms_needed(numbers + tokens), is_new_action)

    def _run(self, batch: Batch, targets: F64) -> Outputs:
        weights = batch.weights() if len(targets) and "weight" in batch.amounts else NO_TARGETS
        lookups = self.encoder.look_up(batch.tokens)
        rows = Examples(batch.numbers, batch.tokens, lookups, targets, weights, batch.late)
        if self._sides.shape[1] < len(batch.fields):
            of_action = np.array([name.startswith(f"{ACTION}.") for name in batch.fields])
            self._sides = np.stack([~of_action, of_action])
        entries = longest_row(batch.numbers.starts, batch.tokens.starts)
        work = self._work if entries <= _KEPT_ENTRIES else Work.room_for(entries)
        if len(targets):
            if len(batch.fields) > len(self.encoder.scales):
                self._reserve(len(batch.fields), 0, 0)
            self.encoder.scale_waves(batch.fields)
        keys, answers, row = action_keys(batch), np.empty((batch.size, len(rewards.ANSWERS))), 0
        while True:
            state = self._gather()
            row = rewards.run(state, rows, keys, self._sides, row, work, self._estimates, answers)
            if row == batch.size:
                return dict(zip(rewards.ANSWERS, np.ascontiguousarray(answers.T), strict=True))
            self._make_way(batch, row, self.owners.find(keys[row : row + 1]).item() == NONE)

    def render(self, outputs: Outputs, fields: list[str]) -> list[Json]:
        return [{"expected_reward": value} for value in outputs["value"].tolist()]

    def summary(self, fields: list[str]) -> Json:
        return {}

    def forget(self, value: Value, column: int, words_column: int | None) -> None:
        rows = self.encoder.forget(value, column, words_column)
        places = self.entries["place"][rows].astype(int)
        self.own_weights[:, places[places > 0]] = self.shared_weights[-1 - places[places < 0]] = 0
        self.entries[rows] = self.terms[:, rows] = 0
