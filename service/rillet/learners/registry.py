"""Every kind and its algorithms by name, and the reading of specs."""

import functools
import pkgutil
from collections.abc import Collection
from typing import Any

from pydantic import ValidationError

from rillet.errors import Invalid
from rillet.learners.base import Learner
from rillet.learners.spec import Spec

KINDS = {
    # Each is an `engine.kind.Kind`, and is imported when first used.
    "classifier": "rillet.kinds.supervised:CLASSIFIER",
    "regressor": "rillet.kinds.supervised:REGRESSOR",
    "clusterer": "rillet.kinds.clusterer:CLUSTERER",
    "anomaly": "rillet.kinds.anomaly:ANOMALY",
    "recommender": "rillet.kinds.recommender:RECOMMENDER",
    "bandit": "rillet.kinds.bandit:BANDIT",
    "pca": "rillet.kinds.decomposition:PCA",
    "nmf": "rillet.kinds.decomposition:NMF",
    "graph": "rillet.kinds.graph:GRAPH",
    "pipeline": "rillet.kinds.pipeline:PIPELINE",
}


@functools.cache
def kind_named(name: str) -> Any:
    return pkgutil.resolve_name(KINDS[name])


def algorithms_of(kind: str) -> list[str]:
    """The first is the default."""
    return list(kind_named(kind).algorithms)


def all_algorithms() -> list[tuple[str, str]]:
    return [(kind, algorithm) for kind in KINDS for algorithm in algorithms_of(kind)]


@functools.cache
def learner_type(kind: str, algorithm: str) -> type[Learner[Any]]:
    found: type[Learner[Any]] = pkgutil.resolve_name(kind_named(kind).algorithms[algorithm])
    return found


def new_learner(spec: Spec) -> Learner[Any]:
    return learner_type(spec.kind, spec.algorithm)(spec)


def _choice(key: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        received = "nothing" if value is None else f"{value!r:.80}"
        raise Invalid(f"{key} must be one of {', '.join(allowed)}; received {received}", field=key)
    return value


def learner_for(given: dict[str, Any]) -> type[Learner[Any]]:
    kind = _choice("kind", given.get("kind"), KINDS)
    algorithms = algorithms_of(kind)
    algorithm = _choice("algorithm", given.get("algorithm", algorithms[0]), algorithms)
    return learner_type(kind, algorithm)


def as_stored(given: object) -> object:
    return learner_for(given).spec_type.as_stored(given) if isinstance(given, dict) else given


def parse_spec(given: object) -> Spec:
    """Validates a user's spec and fills in its defaults."""
    if not isinstance(given, dict):
        raise Invalid('a spec must be a JSON object, such as {"kind": "classifier"}')
    spec_type = learner_for(given).spec_type
    try:
        spec = spec_type.model_validate({"algorithm": algorithms_of(given["kind"])[0]} | given)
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
    roles = spec.roles("learn")
    for role in roles:
        for name in () if role.is_shared else role.fields:
            if name in jobs:
                detail = f"field {name!r} cannot be both {jobs[name]} and the {role.name}"
                raise Invalid(detail, field=name)
            jobs[name] = f"the {role.name}"
    when_predicting = {name for r in spec.roles("predict") if not r.is_shared for name in r.fields}
    for name in (name for role in roles if role.is_shared for name in role.fields):
        if jobs.get(name, "ignored") != "ignored" and name not in when_predicting:
            detail = f"field {name!r} is {jobs[name]}, which a prediction lacks, so no window can"
            raise Invalid(f"{detail} use it", field=name)
