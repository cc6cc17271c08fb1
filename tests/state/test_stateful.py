import numpy as np
import pytest

from rillet.engine.commands import SavedVariant
from rillet.engine.export import from_file, to_file
from rillet.engine.model import Model
from rillet.engine.variant import Variant
from rillet.errors import Damaged, Incompatible
from rillet.learners import registry
from rillet.learners.supervised.linear import LinearRegressor
from rillet.state.records import uniform_record
from rillet.state.stateful import FIXED, FRESH, PART, At, Count, Records, Stateful, Stored
from tests.support import batch_of, copied_state

LEARNER = "live.estimator.learner."


class First(LinearRegressor):
    stored = Stored({"seen": Count})

    def __init__(self, spec):
        super().__init__(spec)
        self.seen = 0

    def learn(self, batch, detail=False):
        self.seen += batch.size
        return super().learn(batch, detail)


def _rename_and_add(state):
    kept = {key: value for key, value in state.items() if key != "seen"}
    return kept | {"rows": state["seen"], "largest": FRESH}


class Second(LinearRegressor):
    stored = Stored({"rows": Count, "largest": FIXED}, name="second", upgrades=[_rename_and_add])

    def __init__(self, spec):
        super().__init__(spec)
        self.rows, self.largest = 0, np.full(2, -1.0)


@pytest.fixture
def release(monkeypatch):
    def use(learner):
        monkeypatch.setattr(registry, "learner_type", lambda *_: learner)

    return use


def test_an_upgrade_adds_a_field_and_renames_another(release):
    release(First)
    spec = registry.parse_spec({"kind": "regressor", "algorithm": "linear"})
    batch = batch_of([{"a": n, "y": 2 * n} for n in range(50)], spec.event_schema("learn"))
    old = Model(Variant(spec))
    old.learn(batch)
    checkpoint, export = copied_state(old), to_file(old.live_state())

    release(Second)
    opened = Model.open(checkpoint)
    # Snapshots and exports are opened alike.
    for model in (
        opened,
        Model(SavedVariant.open(from_file(export)).live),
        Model.open(copied_state(opened)),
    ):
        assert (model.live.learner.rows, model.live.learner.largest.tolist()) == (50, [-1, -1])
        assert model.predict(batch) == old.predict(batch)
    assert opened.state()[f"{LEARNER}@second"] == 2
    assert f"{LEARNER}seen" not in opened.state()

    release(First)
    with pytest.raises(Damaged):
        Model.open(copied_state(opened))


class Inner(Stateful):
    stored = Stored({"count": Count})

    def __init__(self):
        self.count = 0


class Outer(Stateful):
    stored = Stored(
        {
            "inner": PART,
            "{means,weights}": "columns",
            "table": At("cells", Records("*", "low high")),
            "bins": FIXED,
        },
        name="outer",
        upgrades=[dict],
    )

    def __init__(self):
        self.inner, self.bins = Inner(), np.zeros(3, np.int32)
        self.means, self.weights = np.zeros((0, 2)), np.zeros(0)
        self.cells = np.zeros(1, uniform_record(np.float64, "high low"))


def test_records_are_stored_in_their_declared_order():
    outer = Outer()
    outer.load(Outer().state() | {"table": np.array([[1.0, 2.0], [3.0, 4.0]])})
    assert outer.cells["high"].tolist() == [2, 4]
    assert outer.state()["table"].tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("edit", "failure"),
    [
        ({"weights": np.zeros(4)}, Damaged),
        ({"means": np.zeros((0, 3))}, Damaged),
        ({"bins": np.zeros(4, np.int32)}, Damaged),
        ({"bins": np.zeros(3)}, Damaged),
        ({"bins": 3}, Damaged),
        ({"inner.count": -1}, Damaged),
        ({"inner.count": "many"}, Damaged),
        ({"inner.other": 1}, Damaged),
        ({"@outer": 3}, Incompatible),
        ({"inner.@inner": 2}, Incompatible),
    ],
    ids=str,
)
def test_a_state_that_does_not_fit_is_refused(edit, failure):
    with pytest.raises(Damaged) as raised:
        Outer().load(Outer().state() | edit)
    assert raised.type is failure


def test_a_missing_value_is_named():
    state = Outer().state()
    del state["bins"]
    with pytest.raises(Damaged, match="lacks bins"):
        Outer().load(state)
