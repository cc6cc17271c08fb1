"""Makes River's objects, and saves them as the pickles that are their only stored form."""

import pickle
import pkgutil
from importlib.metadata import version
from typing import Any

import numpy as np

from rillet.errors import Damaged
from rillet.learners.river.params import RiverSpec
from rillet.learners.state import State, Stateful

_PICKLE_PROTOCOL = 5
_VERSION = version("river")


def build(spec: RiverSpec, **overrides: Any) -> Any:
    module, _, name = spec.estimator.partition(".")
    return pkgutil.resolve_name(f"river.{module}:{name}")(**spec.params | overrides)


class Held(Stateful):
    """One River estimator, or None before there is anything for it to learn."""

    def __init__(self) -> None:
        self.model: Any = None

    def state(self, prefix: str = "") -> State:
        pickled = bytearray(pickle.dumps(self.model, _PICKLE_PROTOCOL))
        return {
            f"{prefix}pickle": np.frombuffer(pickled, np.uint8),
            f"{prefix}river_version": _VERSION,
        }

    def load(self, state: State, prefix: str = "") -> None:
        saved_by = state.get(f"{prefix}river_version")
        if saved_by != _VERSION:
            raise Damaged(f"the model was saved by River {saved_by}, and this is River {_VERSION}")
        try:
            self.model = pickle.loads(state[f"{prefix}pickle"])
        except Exception as error:
            raise Damaged(f"River cannot open the stored model: {error!r}") from error
