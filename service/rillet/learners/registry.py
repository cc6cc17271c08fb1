"""Every algorithm by kind and name, and the reading of specs."""

import functools
import pkgutil
from typing import Any

from pydantic import ValidationError

from rillet.errors import Invalid
from rillet.learners.base import Learner
from rillet.learners.spec import Spec

ALGORITHMS = {
    # The first of each kind is its default. Classes are imported when first used.
    "classifier": {
        "auto": "supervised.auto:AutoClassifier",
        "linear": "supervised.linear:LinearClassifier",
        "river": "river.supervised:RiverClassifier",
    },
    "regressor": {
        "auto": "supervised.auto:AutoRegressor",
        "linear": "supervised.linear:LinearRegressor",
        "river": "river.supervised:RiverRegressor",
    },
    "clusterer": {
        "kmeans": "cluster.kmeans:KMeans",
        "kernel": "cluster.kernel_kmeans:KernelKMeans",
        "spectral": "cluster.spectral:Spectral",
        "river": "river.cluster:RiverClusterer",
    },
    "anomaly": {
        "auto": "anomaly.auto:AutoDetector",
        "gaussian": "anomaly.gaussian:GaussianDetector",
        "multivariate": "anomaly.multivariate:MultivariateDetector",
        "series": "anomaly.series:SeriesDetector",
        "river": "river.anomaly:RiverDetector",
    },
    "recommender": {
        "auto": "recommend.auto:AutoRecommender",
        "factorization": "recommend.factorization:Factorization",
    },
    "pca": {"auto": "decompose.pca:Pca"},
    "nmf": {"auto": "decompose.nmf:Nmf"},
    "graph": {
        "ncut": "graph.cuts:NormalizedCut",
        "ratiocut": "graph.cuts:RatioCut",
        "symnmf": "graph.symnmf:SymmetricNmf",
    },
    "pipeline": {"auto": "pipeline:Pipeline"},
}


@functools.cache
def learner_type(kind: str, algorithm: str) -> type[Learner[Any]]:
    found: type[Learner[Any]] = pkgutil.resolve_name(
        f"rillet.learners.{ALGORITHMS[kind][algorithm]}"
    )
    return found


def new_learner(spec: Spec) -> Learner[Any]:
    return learner_type(spec.kind, spec.algorithm)(spec)


def _choice(key: str, value: object, allowed: dict[str, Any]) -> str:
    if not isinstance(value, str) or value not in allowed:
        received = "nothing" if value is None else f"{value!r:.80}"
        raise Invalid(f"{key} must be one of {', '.join(allowed)}; received {received}", field=key)
    return value


def learner_for(given: dict[str, Any]) -> type[Learner[Any]]:
    kind = _choice("kind", given.get("kind"), ALGORITHMS)
    algorithms = ALGORITHMS[kind]
    algorithm = _choice("algorithm", given.get("algorithm", next(iter(algorithms))), algorithms)
    return learner_type(kind, algorithm)


def parse_spec(given: object) -> Spec:
    """Validates a user's spec and fills in its defaults."""
    if not isinstance(given, dict):
        raise Invalid('a spec must be a JSON object, such as {"kind": "classifier"}')
    spec_type = learner_for(given).spec_type
    try:
        spec = spec_type.model_validate(
            {"algorithm": next(iter(ALGORITHMS[given["kind"]]))} | given
        )
    except ValidationError as failure:
        error = failure.errors()[0]
        key = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            known = ", ".join(spec_type.model_fields)
            raise Invalid(f"unknown key {key!r}; this model takes {known}", field=key) from None
        cause = error["msg"].removeprefix("Value error, ")
        if not key:
            raise Invalid(cause) from None
        cause = f"{key} {cause[6:]}" if cause.startswith("Input should") else f"{key}: {cause}"
        raise Invalid(f"{cause}; received {error['input']!r:.80}", field=key) from None
    _check_roles(spec)
    return spec


def _check_roles(spec: Spec) -> None:
    jobs = dict.fromkeys(spec.ignore, "ignored")
    for role in spec.roles("learn"):
        for name in role.fields:
            if name in jobs:
                detail = f"field {name!r} cannot be both {jobs[name]} and the {role.name}"
                raise Invalid(detail, field=name)
            jobs[name] = f"the {role.name}"
