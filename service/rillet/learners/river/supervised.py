"""River's trees, forests and naive Bayes as classifiers and regressors.

Hoeffding trees are from Domingos and Hulten (2000), and adaptive random forests from Gomes and
others (2017).
"""

from typing import Literal, TypeVar

import numpy as np

from rillet.events.batch import Batch
from rillet.kernels import F64, I64, as_int, kernel
from rillet.learners.base import Cost, Extent, Json, Learner, Outputs
from rillet.learners.common.running import SCALE, SCALE_FIELDS, observe, unit
from rillet.learners.common.vectors import MAX_VALUE, SETTLED_COUNT
from rillet.learners.river.inputs import MAX_DEVIATIONS, Example, scales_from_moments
from rillet.learners.river.params import RiverSpec
from rillet.learners.river.predictor import Predictor
from rillet.learners.supervised.base import Classifier, Regressor
from rillet.learners.supervised.spec import ClassifierSpec, RegressorSpec
from rillet.state.records import RecordArray
from rillet.state.stateful import PART, Records, State, Stored

INPUT_LIMIT = 6.0
"""In standard deviations. Also bounds the split points that a regression leaf keeps."""
_SMALL_TREE = {"grace_period": 20, "tau": 0.5}
_SMALL_FOREST = {"n_models": 2, "lambda_value": 2}

RiverSpecType = TypeVar("RiverSpecType", bound=RiverSpec)


class RiverClassifierSpec(RiverSpec, ClassifierSpec):
    estimator: Literal[
        "forest.ARFClassifier", "tree.HoeffdingTreeClassifier", "naive_bayes.GaussianNB"
    ] = "forest.ARFClassifier"


class RiverRegressorSpec(RiverSpec, RegressorSpec):
    estimator: Literal["forest.ARFRegressor", "tree.HoeffdingTreeRegressor"] = "forest.ARFRegressor"


class _RiverLearner(Learner[RiverSpecType]):
    algorithm = "river"
    is_pickled = True
    sample_rows = 60

    stored = Stored({"predictor": PART})

    def __init__(self, spec: RiverSpecType) -> None:
        super().__init__(spec)
        self.predictor = Predictor(spec, INPUT_LIMIT)

    def cost(self, extent: Extent) -> Cost:
        return self.predictor.inputs.cost(extent, self.spec.params.get("n_models", 1))

    def is_slow(self, rows: int) -> bool:
        return self.predictor.is_slow(rows)


class RiverClassifier(_RiverLearner[RiverClassifierSpec], Classifier[RiverClassifierSpec]):
    spec_type = RiverClassifierSpec
    examples = (
        {"estimator": "tree.HoeffdingTreeClassifier", "params": _SMALL_TREE},
        {"estimator": "forest.ARFClassifier", "params": _SMALL_FOREST},
        {"estimator": "naive_bayes.GaussianNB"},
    )

    def _run(self, batch: Batch, truth: I64 | None) -> Outputs:
        predictor, classes = self.predictor, len(self.classes)
        votes = np.zeros((batch.size, classes))
        examples = predictor.inputs.examples(batch, None if truth is None else batch.weights())
        for row, (asked, taught, repeats) in enumerate(examples):
            if (model := predictor.river.model) is not None:
                for label, vote in model.predict_proba_one(asked).items():
                    votes[row, label] = vote
            if truth is not None:
                for _ in range(repeats):
                    predictor.teach(taught, int(truth[row]), classes)
        # River may have no opinion, as when its forest has not yet been right once.
        votes[~(votes.sum(axis=1) > 0)] = 1
        return {"probabilities": votes / votes.sum(axis=1, keepdims=True)}

    def learn_classes(self, batch: Batch, truth: I64, detail: bool) -> Outputs:
        return self._run(batch, truth)

    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        return self._run(batch, None)

    def summary(self, fields: list[str]) -> Json:
        return super().summary(fields) | self.predictor.summary()


@kernel
def _winsorised(scale: RecordArray, target: float) -> float:
    """Observes the target, and returns it clipped so that one outlier cannot own a leaf."""
    own, reach = scale[0], MAX_DEVIATIONS * unit(scale, as_int(0))
    clipped = target
    if own.rows >= SETTLED_COUNT and reach:
        clipped = min(max(target, own.center - reach), own.center + reach)
    observe(scale, as_int(0), target)
    return clipped


def _use_running_scale(state: State) -> State:
    kept = {key: value for key, value in state.items() if key != "target_moments"}
    return kept | {"target_scale": scales_from_moments(state["target_moments"][None])}


class RiverRegressor(_RiverLearner[RiverRegressorSpec], Regressor[RiverRegressorSpec]):
    spec_type = RiverRegressorSpec
    examples = (
        {"estimator": "tree.HoeffdingTreeRegressor", "params": _SMALL_TREE},
        {"estimator": "forest.ARFRegressor", "params": _SMALL_FOREST},
    )

    stored = Stored(
        {"target_scale": Records("=", SCALE_FIELDS), "target_range": list[float]},
        name="river_regressor",
        upgrades=[_use_running_scale],
    )

    def __init__(self, spec: RiverRegressorSpec) -> None:
        super().__init__(spec)
        self.target_scale = np.zeros(1, SCALE)
        self.target_range: list[float] = []

    def _teach(self, example: Example, target: float) -> None:
        target = _winsorised(self.target_scale, min(max(target, -MAX_VALUE), MAX_VALUE))
        seen = [*self.target_range, target]
        self.target_range = [min(seen), max(seen)]
        for _ in range(example.repeats):
            self.predictor.teach(example.taught, target)

    def _run(self, batch: Batch, targets: F64 | None) -> Outputs:
        values = np.zeros(batch.size)
        examples = self.predictor.inputs.examples(
            batch, None if targets is None else batch.weights()
        )
        for row, example in enumerate(examples):
            if (model := self.predictor.river.model) is not None:
                # The linear models in the leaves can diverge.
                low, high = self.target_range
                value = model.predict_one(example.asked)
                values[row] = max(low - (high - low), min(high + (high - low), value))
            if targets is not None and example.repeats:
                self._teach(example, float(targets[row]))
        return {"value": values}

    def learn_values(self, batch: Batch, targets: F64, detail: bool) -> Outputs:
        return self._run(batch, targets)

    def estimate(self, batch: Batch, detail: bool) -> Outputs:
        return self._run(batch, None)

    def summary(self, fields: list[str]) -> Json:
        return super().summary(fields) | self.predictor.summary()
