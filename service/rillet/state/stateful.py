"""A component declares what it stores, apart from its Python names, and how that is upgraded.

>>> class Mean(Stateful):
...     stored = Stored(
...         {"total": At("sums", "columns"), "count": Count},
...         name="mean",
...         upgrades=[lambda state: state | {"count": 0}],
...     )
...
...     def __init__(self) -> None:
...         self.sums, self.count = np.zeros(0), 0
>>> mean = Mean()
>>> mean.load({"total": np.ones(2)})
>>> mean.state()
{'total': array([1., 1.]), 'count': 0, '@mean': 2}
"""

import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from rillet.errors import Damaged, Incompatible
from rillet.kernels import Array

State = dict[str, Any]
"""Stored keys to arrays or JSON values. A part's keys follow its own key and a dot."""
Upgrade = Callable[[State], State]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]

PART = object()
"""Declares another Stateful, or a tuple of them."""
FIXED = "fixed"
"""Declares an array whose whole shape follows from the spec."""
FRESH = object()
"""What an upgrade gives a new key, for it to keep the value of a component that is newly made."""
_VERSION = "@"
_MEMBERS = re.compile(r"(.*)\{(.*)\}")


class Records(NamedTuple):
    """An array of records, stored with its fields along one more axis, in this order.

    With no axes it holds one record.
    """

    axes: str
    fields: str


class At(NamedTuple):
    """The attribute that holds a key, where their names differ. `{}` stands for a member."""

    path: str
    declared: Any


class _Key(NamedTuple):
    name: str
    path: list[str]
    declared: Any


class Stored:
    """The keys that one class adds. `a.{b,c}` declares `a.b` and `a.c` alike.

    A key is declared as PART, FIXED, Records, the type of a JSON value, or an array's axes: `*`
    for any length, `=` for the length that the spec gives, and a name for one that others share.
    The version is one more than the number of `upgrades`, and is stored under `name`.
    """

    def __init__(
        self, keys: Mapping[str, Any], name: str = "", upgrades: Sequence[Upgrade] = ()
    ) -> None:
        assert name or not upgrades, "a version needs a name"
        self.keys = [key for pair in keys.items() for key in _expand(*pair)]
        self.version_key, self.upgrades = _VERSION + name, upgrades

    def upgraded(self, state: State) -> State:
        version, latest = state.pop(self.version_key, 1), len(self.upgrades) + 1
        if version not in range(1, latest + 1):
            raise Incompatible(
                f"the model's {self.version_key[1:]} is stored in version {version!r:.20};"
                f" this release reads 1 to {latest}"
            )
        for upgrade in self.upgrades[int(version) - 1 :]:
            state = upgrade(state)
        return state


def _expand(name: str, declared: Any) -> Iterator[_Key]:
    group = _MEMBERS.fullmatch(name)
    stem, members = (group[1], group[2].split(",")) if group else ("", [name])
    path, declared = declared if isinstance(declared, At) else (stem + "{}", declared)
    return (_Key(stem + member, path.format(member).split("."), declared) for member in members)


def take(state: State, prefix: str) -> State:
    """Removes the keys that start with `prefix`, and returns them without it."""
    keys = [key for key in state if key.startswith(prefix)]
    return {key.removeprefix(prefix): state.pop(key) for key in keys}


def require(condition: object, what: str) -> None:
    if not condition:
        raise Damaged(f"the stored model's {what} do not fit the rest of it")


def within(values: Array, lowest: int, stop: float) -> bool:
    return not values.size or bool(lowest <= values.min() and values.max() < stop)


class Stateful:
    """Loading fills an object that was newly made from its spec, which so sets every dtype."""

    stored: ClassVar[Stored]
    _declarations: ClassVar[list[Stored]] = []

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._declarations = [
            vars(base)["stored"] for base in cls.__mro__[::-1] if "stored" in vars(base)
        ]

    def declared(self) -> Iterator[tuple[_Key, Any]]:
        for stored in self._declarations:
            for key in stored.keys:
                yield key, functools.reduce(getattr, key.path, self)

    def state(self, prefix: str = "") -> State:
        """Shares its values with the object, so it holds until the next change."""
        state: State = {}
        for key, value in self.declared():
            if key.declared is PART:
                for part_prefix, part in _parts(key, value):
                    state |= part.state(prefix + part_prefix)
            else:
                is_records = isinstance(key.declared, Records)
                state[prefix + key.name] = _plain(value, key.declared) if is_records else value
        for stored in self._declarations:
            if stored.upgrades:
                state[prefix + stored.version_key] = len(stored.upgrades) + 1
        return state

    def load(self, state: State) -> None:
        """Takes ownership of the values. Every one is either used, or dropped by an upgrade."""
        state = dict(state)
        for stored in self._declarations:
            state = stored.upgraded(state)
        lengths: dict[str, int] = {}
        for key, fresh in self.declared():
            if state.get(key.name) is FRESH:
                del state[key.name]
            elif key.declared is PART:
                for part_prefix, part in _parts(key, fresh):
                    part.load(take(state, part_prefix))
            elif key.name in state:
                _assign(self, key.path, _checked(key, state.pop(key.name), fresh, lengths))
            else:
                raise Damaged(f"the stored model lacks {key.name} in its {type(self).__name__}")
        for name in state:
            failure = Incompatible if name.startswith(_VERSION) else Damaged
            raise failure(f"the stored model has {name!r:.80}, which this release does not know")
        self.loaded()

    def loaded(self) -> None:
        """Rebuilds what is not stored, and `require`s what kernels take for granted."""

    def array_bytes(self) -> int:
        size = 0
        for key, value in self.declared():
            if key.declared is PART:
                size += sum(part.array_bytes() for _, part in _parts(key, value))
            elif isinstance(value, np.ndarray):
                size += value.nbytes
        return size


def _parts(key: _Key, value: Any) -> list[tuple[str, Stateful]]:
    if isinstance(value, tuple):
        return [(f"{key.name}.{index}.", part) for index, part in enumerate(value)]
    return [(f"{key.name}.", value)]


def _assign(holder: Any, path: list[str], value: Any) -> Any:
    """Returns the holder, which is a new one if it is a tuple."""
    name, *rest = path
    if rest:
        value = _assign(getattr(holder, name), rest, value)
    if isinstance(holder, tuple):
        return holder._replace(**{name: value})  # type: ignore[attr-defined]
    setattr(holder, name, value)
    return holder


def _plain(records: Array, declared: Records) -> Array:
    plain = np.stack([records[field] for field in declared.fields.split()], axis=records.ndim)
    return plain if declared.axes else plain[0]


def _checked(key: _Key, value: Any, fresh: Any, lengths: dict[str, int]) -> Any:
    declared = key.declared
    if isinstance(declared, str):
        _check_array(key.name, value, fresh, declared, lengths)
        return value
    if isinstance(declared, Records):
        _check_array(key.name, value, _plain(fresh, declared), declared.axes, lengths)
        plain = value if declared.axes else value[None]
        records = np.zeros(plain.shape[: fresh.ndim], fresh.dtype)
        columns = np.moveaxis(plain, fresh.ndim, 0)
        for field, column in zip(declared.fields.split(), columns, strict=True):
            records[field] = column
        return records
    try:
        return msgspec.convert(value, declared)
    except msgspec.ValidationError as error:
        raise Damaged(f"the stored model's {key.name} is not valid: {error}") from None


def _check_array(name: str, value: Any, fresh: Array, axes: str, lengths: dict[str, int]) -> None:
    """Axes past those that are declared have the length that the spec gives."""
    fits = isinstance(value, np.ndarray) and (value.dtype, value.ndim) == (fresh.dtype, fresh.ndim)
    named = [] if axes == FIXED else axes.split()
    for at, length in enumerate(value.shape if fits else ()):
        axis = named[at] if at < len(named) else "="
        if axis != "*":
            fits &= length == (fresh.shape[at] if axis == "=" else lengths.setdefault(axis, length))
    if not fits:
        raise Damaged(f"the stored model's {name} is not the array that it should be")
