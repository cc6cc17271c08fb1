"""The River estimators on offer, and the bounds of their parameters."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from rillet.learners.spec import Spec

GracePeriod = Annotated[int, Field(ge=10, le=1_000_000)]
Chance = Annotated[float, Field(ge=1e-12, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class Params(BaseModel):
    """Strict, so that River never gets a value of a type that it does not expect."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


class _Tree(Params):
    grace_period: GracePeriod = 200
    max_depth: int = Field(30, ge=1, le=60)
    delta: Chance = 1e-7
    tau: Share = 0.05


class _Forest(_Tree):
    grace_period: GracePeriod = 50
    delta: Chance = 0.01
    n_models: int = Field(10, ge=1, le=100)
    max_features: Annotated[int, Field(ge=1, le=1024)] | Literal["sqrt", "log2"] | None = "sqrt"
    lambda_value: int = Field(6, ge=1, le=20)


class _ClassLeaves(Params):
    split_criterion: Literal["info_gain", "gini"] = "info_gain"
    leaf_prediction: Literal["nba", "nb", "mc"] = "nba"
    nb_threshold: int = Field(0, ge=0, le=1_000_000)
    min_branch_fraction: float = Field(0.01, ge=0, le=0.49)
    max_share_to_split: Share = 0.99


class _ValueLeaves(Params):
    leaf_prediction: Literal["adaptive", "model", "mean"] = "adaptive"
    model_selector_decay: Share = 0.95
    min_samples_split: int = Field(5, ge=1, le=1_000_000)


class _TreeClassifier(_Tree, _ClassLeaves):
    pass


class _TreeRegressor(_Tree, _ValueLeaves):
    pass


class _ForestClassifier(_Forest, _ClassLeaves):
    disable_weighted_vote: bool = False


class _ForestRegressor(_Forest, _ValueLeaves):
    aggregation_method: Literal["median", "mean"] = "median"


class _HalfSpaceTrees(Params):
    n_trees: int = Field(10, ge=1, le=50)
    height: int = Field(8, ge=1, le=10)
    window_size: int = Field(250, ge=10, le=1_000_000)


class _Dbstream(Params):
    clustering_threshold: float = Field(1.0, ge=1e-12, le=1e12)
    # These two bound how long a micro-cluster lives, and so how many there can be.
    fading_factor: float = Field(0.01, ge=0.001, le=1)
    cleanup_interval: int = Field(2, ge=1, le=500)
    intersection_factor: Share = 0.3
    minimum_weight: float = Field(1.0, ge=0, le=1e6)


PARAMS: dict[str, type[Params]] = {
    "tree.HoeffdingTreeClassifier": _TreeClassifier,
    "tree.HoeffdingTreeRegressor": _TreeRegressor,
    "forest.ARFClassifier": _ForestClassifier,
    "forest.ARFRegressor": _ForestRegressor,
    "naive_bayes.GaussianNB": Params,
    "anomaly.HalfSpaceTrees": _HalfSpaceTrees,
    "cluster.DBSTREAM": _Dbstream,
}


class RiverSpec(Spec):
    """Each kind narrows `estimator` to its own."""

    estimator: str
    params: dict[str, Any] = Field(
        {}, validate_default=True, description="Parameters of the estimator, by River's names."
    )

    @field_validator("params")
    @classmethod
    def _check_params(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if (estimator := info.data.get("estimator")) is None:
            return given
        allowed = PARAMS[estimator].model_fields
        for key in given:
            if key not in allowed:
                takes = ", ".join(allowed) or "none"
                raise ValueError(f"unknown parameter {key!r:.80}; {estimator} takes {takes}")
        return PARAMS[estimator].model_validate(given).model_dump()
