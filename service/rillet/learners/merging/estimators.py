"""Which models merge, and the merging of whole ones."""

import copy
import pkgutil

from rillet.learners.estimator import Estimator
from rillet.learners.merging.fork import Fork, Unmergeable
from rillet.learners.registry import learner_type
from rillet.learners.spec import Spec


def check_mergeable(spec: Spec) -> None:
    learner = learner_type(spec.kind, spec.algorithm)
    if not learner.merge:
        raise Unmergeable(f"the {spec.kind} algorithm {spec.algorithm} has no merge")
    if spec.timed_windows():
        raise Unmergeable("with windows the order of events matters")
    for key in learner.ordered_keys:
        if getattr(spec, key):
            raise Unmergeable(f"with {key} the order of events matters")


def branch(base: Estimator) -> Estimator:
    """A copy that can learn, and then be merged."""
    tip = copy.deepcopy(base)
    tip.learner.start_branch()
    return tip


def merged(model: Estimator, base: Estimator, tip: Estimator) -> Estimator:
    """A copy of the model that also has what `tip` learned after it branched from `base`."""
    check_mergeable(model.spec)
    operating = set(model.spec.operating)
    fixed, *others = (each.spec.model_dump(exclude=operating) for each in (model, base, tip))
    if others != [fixed, fixed]:
        raise Unmergeable("the model's spec is not the one that the events were learned with")
    model = copy.deepcopy(model)
    columns = model.fields.merge(base.fields, tip.fields)
    fork = Fork(base.learner, tip.learner, columns, model.fields.names)
    pkgutil.resolve_name(model.learner.merge)(model.learner, fork)
    return model
