"""River's objects as plain data, for files that leave the service and come back from a client.

A pickle can name any function to call. This form can name only the classes that River's offered
estimators are made of, and gives them only data and each other.
"""

import copyreg
import pkgutil
import re
from types import FunctionType
from typing import Any

import msgspec
import numpy as np

from rillet.errors import Damaged

_RIVER_MODULES = re.compile(
    r"river\.(anomaly\.hst|cluster\.dbstream|drift\.adwin|forest\.adaptive_random_forest"
    r"|linear_model\.lin_reg|metrics\.(accuracy|confusion|mse)|naive_bayes\.gaussian"
    r"|optim\.(initializers|losses|schedulers|sgd)|proba\.gaussian|stats\.(mean|var)"
    r"|tree\.(_numeric_adapter|hoeffding_tree_(classifier|regressor)|padded|(nodes|splitter)\.\w+)"
    r"|_river_rust\.(drift|stats|tree|vectordict)):\w+"
)
_OTHER_NAMES = {
    *("builtins:float", "builtins:int", "builtins:set", "functools:partial", "random:Random"),
    *("collections:Counter", "collections:defaultdict"),
    "river.anomaly.hst:_default_limits",
    "river.naive_bayes.gaussian:GaussianNB._make_gaussian",
}
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_NEW = vars(copyreg)["__newobj__"]


def _name(thing: Any) -> str:
    return f"{thing.__module__}:{thing.__qualname__}"


def _named(name: str) -> Any:
    if name in _OTHER_NAMES:
        return pkgutil.resolve_name(name)
    found = pkgutil.resolve_name(name) if _RIVER_MODULES.fullmatch(name) else None
    # A module's names include all that it has imported.
    if not isinstance(found, type) or _name(found) != name:
        raise Damaged(f"{name!r:.80} is no part of a River model")
    return found


def encode(model: object) -> bytes:
    places: dict[int, int] = {}
    alive: list[object] = []

    def node(thing: Any) -> Any:
        kind = type(thing)
        if kind in _PLAIN or isinstance(thing, np.generic):
            return thing if kind in _PLAIN else thing.item()
        if kind is tuple:
            return ["tuple", *map(node, thing)]
        if id(thing) in places:
            return ["same", places[id(thing)]]
        places[id(thing)] = len(alive)
        alive.append(thing)
        if kind is list:
            return ["list", *map(node, thing)]
        if kind is dict:
            return ["dict", *(node(part) for pair in thing.items() for part in pair)]
        if isinstance(thing, type | FunctionType):
            _named(_name(thing))
            return ["name", _name(thing)]
        reduced: Any = thing.__reduce_ex__(2)
        make, arguments, state, _, pairs = reduced + (None,) * (5 - len(reduced))
        call = ("new", *arguments) if make is _NEW else ("call", make, *arguments)
        return ["object", *map(node, (call, state, dict(pairs or ())))]

    return msgspec.msgpack.encode(node(model))


def _instance(how: str, kind: Any, *arguments: Any) -> Any:
    if not isinstance(kind, type):
        raise TypeError("only a class makes an object")
    return _NEW(kind, *arguments) if how == "new" else kind(*arguments)


def _fill(made: Any, state: Any, pairs: dict[Any, Any]) -> None:
    if isinstance(state, dict) and any(name.startswith("__") for name in state):
        raise TypeError("Python's own attributes cannot be set")
    if state is not None and hasattr(made, "__setstate__"):
        made.__setstate__(state)
    elif state is not None:
        # A class with slots gives a pair.
        for attributes in state if isinstance(state, tuple) else (state,):
            for name, value in (attributes or {}).items():
                if name.startswith("__"):
                    raise TypeError("Python's own attributes cannot be set")
                setattr(made, name, value)
    for key, value in pairs.items():
        made[key] = value


def decode(data: bytes) -> object:
    things: list[Any] = []

    def thing(node: Any) -> Any:
        if type(node) in _PLAIN:
            return node
        tag, *parts = node
        if tag in ("tuple", "same"):
            return tuple(map(thing, parts)) if tag == "tuple" else things[parts[0]]
        place = len(things)
        things.append({"list": [], "dict": {}, "name": None, "object": None}[tag])
        if tag == "list":
            things[place].extend(map(thing, parts))
        elif tag == "dict":
            members = map(thing, parts)
            things[place].update(zip(members, members, strict=True))
        elif tag == "name":
            things[place] = _named(*parts)
        else:
            call, state, pairs = parts
            things[place] = _instance(*thing(call))
            _fill(things[place], thing(state), thing(pairs))
        return things[place]

    try:
        return thing(msgspec.msgpack.decode(data))
    except (Damaged, MemoryError):
        raise
    except BaseException as error:  # A panic in River's Rust code is no Exception.
        raise Damaged(f"the River model cannot be read ({type(error).__name__})") from None
