"""Makes River's objects, and saves them as the pickles that are their form in Redis."""

import pickle
import pkgutil
from importlib.metadata import version
from typing import Any

import numpy as np

from rillet.errors import Damaged, Incompatible
from rillet.kernels import U8
from rillet.learners.river.params import RiverSpec
from rillet.state.stateful import At, Stateful, Stored

PICKLE = "pickle"
_PICKLE_PROTOCOL = 5
_VERSION = version("river")


def build(spec: RiverSpec, **overrides: Any) -> Any:
    module, _, name = spec.estimator.partition(".")
    return pkgutil.resolve_name(f"river.{module}:{name}")(**spec.params | overrides)


def as_pickle(model: object) -> U8:
    return np.frombuffer(bytearray(pickle.dumps(model, _PICKLE_PROTOCOL)), np.uint8)


def from_pickle(data: U8) -> object:
    """Only for what a worker has itself stored in Redis."""
    try:
        return pickle.loads(data.data)
    except MemoryError:
        raise
    except Exception as error:
        raise Damaged(f"River cannot open the stored model: {error!r}") from error


class RiverModel(Stateful):
    """One River estimator, or None before there is anything for it to learn."""

    stored = Stored({"river_version": At("saved_by", str), PICKLE: At("pickled", "*")})

    def __init__(self) -> None:
        self.model: Any = None
        self.saved_by = _VERSION

    @property
    def pickled(self) -> U8:
        return as_pickle(self.model)

    @pickled.setter
    def pickled(self, data: U8) -> None:
        if self.saved_by != _VERSION:
            raise Incompatible(
                f"the model was saved by River {self.saved_by}, and this is River {_VERSION}"
            )
        self.model = from_pickle(data)

    def array_bytes(self) -> int:
        """Its owner estimates them, since measuring would take as long as saving."""
        return 0
