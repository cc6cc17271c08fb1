"""Migrations of a recommender's stored state, with the layouts of the versions that they join."""

from typing import Any

import numpy as np

from rillet.kernels import Array
from rillet.state.records import RecordArray, record
from rillet.state.stateful import FRESH, State, require

_LISTING_1 = record(category_bits="<u8", hidden="?", attributes="u1")
_LISTING_2 = record(category="<u4", hidden="?", repeatable="?", attributes="u1")
_ATTRIBUTE = np.dtype([("key", "<u4"), ("field", "<u4"), ("rank", "u1")])

_ENTRY_1 = record(item="<u8", time="<u4", strength="<u2", seen="?", withdrawn="?")
_ENTRY_2 = np.dtype(
    {
        "names": ["item", "time", "strength", "types", "interval", "visits", "withdrawn"],
        "formats": ["<u8", "<u4", "<u2", "<u2", "<u2", "u1", "?"],
    }
)
_CHAIN_1 = record(active_at="<i8", block="<i4", length="<u2", tidy_length="<u2")
_CHAIN_2 = record(
    **{"active_at": "<i8", "block": "<i4", "time": "<u4", "absence": "<u4"},
    **{"length": "<u2", "visit_length": "<u2", "visits": "<u2", "timed": "?"},
)
_ITEM_1 = record(levels=("<f8", 3), born_at="<i8", interest="<f8")
_ITEM_2 = record(levels=("<f8", 5), born_at="<i8", interest="<f8", users="<f4", repeats=("<f4", 3))
_LEADER = record(level="<f8", row="<i8")
_SEEN, _UNSEEN = 1, 2


def _rows(state: State, table: str, dtype: Any) -> RecordArray:
    """With a column for each record of a row."""
    data: Any = state.get(f"{table}.data")
    is_table = isinstance(data, np.ndarray) and (data.dtype, data.ndim) == (np.uint8, 2)
    width = np.shape(data)[1] if is_table else 0
    require(width and not width % np.dtype(dtype).itemsize, table)
    return np.ascontiguousarray(data).view(dtype)


def _recast(old: RecordArray, dtype: np.dtype[Any]) -> RecordArray:
    new = np.zeros(old.shape, dtype)
    for name in old.dtype.names:
        if name in (dtype.names or ()) and dtype[name] == old.dtype[name]:
            new[name] = old[name]
    return new


def _tables(**tables: Array) -> State:
    return {f"{name}.data": np.ascontiguousarray(t).view(np.uint8) for name, t in tables.items()}


def keep_fields(state: State) -> State:
    """Version 1 of the catalogue held only hashes, and no order among an item's categories."""
    old = _rows(state, "items", _LISTING_1)
    items, firsts = _recast(old, _LISTING_2), _rows(state, "traits", _ATTRIBUTE)[:, :1]
    require(firsts.shape == items.shape, "attributes")
    items["category"] = firsts["key"] * (old["category_bits"] != 0)
    documents: State = {"documents.data": FRESH, "documents.end": FRESH}
    documents |= {f"documents.{key}": np.zeros(len(old), np.int64) for key in ("firsts", "lengths")}
    return state | _tables(items=items) | documents | {"has_hashed": len(old) > 0}


def _histories(state: State) -> State:
    old = _rows(state, "blocks", _ENTRY_1)
    blocks, chains = _recast(old, _ENTRY_2), _recast(_rows(state, "chains", _CHAIN_1), _CHAIN_2)
    blocks["visits"] = is_entry = old["item"] != 0
    blocks["types"][is_entry] = _UNSEEN
    blocks["types"][old["seen"]] = _SEEN
    chains["visits"] = chains["visit_length"] = is_user = chains["length"] > 0
    newest = chains["block"][is_user], (chains["length"][is_user] - 1) % old.shape[1]
    require(((newest[0] >= 0) & (newest[0] < len(old))).all(), "histories")
    chains["time"][is_user] = old["time"][newest]
    chains["timed"] = chains["time"] > 0
    return _tables(blocks=blocks, chains=chains)


def _popularity(state: State) -> State:
    """The new horizons start from the trending counts, and all now go by the same ticks."""
    clock, old = _rows(state, "clock", np.int64), _rows(state, "items", _ITEM_1)
    boards, stock = _rows(state, "leaders", _LEADER), _rows(state, "stock", np.int64)
    require((clock.shape, len(boards), stock.shape) == ((1, 5), 2, (1, 2)), "tables")
    events, ticks, time = clock[0, :3].tolist()
    trending = -ticks / 2500
    shifts = np.array([trending, (ticks - events) / 100_000, trending, trending, 0])
    items, leaders = _recast(old, _ITEM_2), boards[[0, 1, 0, 0]]
    items["levels"] = old["levels"][..., [0, 1, 0, 0, 2]] + shifts
    items["users"] = old["interest"]
    leaders["level"] += shifts[:4, None]
    support = min(events, 5000) if time else 0
    clock = np.array([[*clock[0], support, 0, 0, 0]], np.int64)
    stock = np.array([[*stock[0], events, 0]], np.int64)
    return _tables(items=items, leaders=leaders, clock=clock, stock=stock)


def _blends(state: State, direct: Array) -> State:
    """The old blend goes on with clicks. That for visits starts with nothing but its priors."""
    old: State = {name: state.get(f"blend.{name}") for name in ("direct", "inputs", "outputs")}
    shapes = [getattr(array, "shape", None) for array in old.values()]
    require(shapes == [(16, 2), (16, 16, 2), (16, 2)], "weights")
    new = {
        "direct": direct.copy(),
        "covariance": np.tile(0.1 * np.eye(direct.shape[1]), (2, 1, 1)),
        "inputs": np.zeros((2, 16, direct.shape[1], 2), np.float32),
        "outputs": np.zeros((2, 16, 2), np.float32),
    }
    new["direct"][0, :16], new["outputs"][0] = old["direct"][:, 0], old["outputs"]
    settled = np.arange(16)
    new["covariance"][0, settled, settled] = 1 / (10 + old["direct"][:, 1])
    new["inputs"][0, :, :16] = old["inputs"]
    new["inputs"][1, :, :16, 0] = old["inputs"][..., 0]
    return {f"blend.{name}": array for name, array in new.items()}


def add_visits(state: State, priors: Array) -> State:
    """Version 1 knew nothing of visits or repeats, and had one blend, of 16 signals."""
    scale = _rows(state, "scale", np.int64)
    scale = np.hstack([scale, scale[:, :1] > 0])
    changed = _histories(state) | _popularity(state) | _blends(state, priors[:, :37])
    return state | changed | _tables(scale=scale) | {"type_names": FRESH}
