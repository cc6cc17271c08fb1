"""How earlier versions of the detectors' state become today's."""

import numpy as np

from rillet.kernels import F64, Array
from rillet.learners.anomaly.envelopes import ENVELOPE, VALUE
from rillet.learners.anomaly.evidence import SUM
from rillet.learners.anomaly.faults import SUMS
from rillet.learners.anomaly.layouts import LAYOUTS
from rillet.learners.anomaly.rarity import Tallies
from rillet.learners.anomaly.seasons import (
    CELL,
    DAY_CELLS,
    HOUR,
    HOUR_CELLS,
    WEEK_HOURS,
    WORKDAYS,
)
from rillet.learners.anomaly.spreads import MOVES
from rillet.learners.anomaly.threshold import MAX_VERDICT_FACTOR, TAIL
from rillet.learners.anomaly.tracking import NOISE, NOISE_HOURS, NORMAL_REACH, TRACK
from rillet.state.stateful import FRESH, State, require, take

INHERITED_SCORES = 500
"""The shared scores count as at most so many of a key's own."""
KEYS_AT_ONCE = 1024
_COURSE = {
    **{"seen": 0, "started_at": 1, "latest_at": 2, "cadence": 3, "streak": 4, "settled": 5},
    **{"recent": 6, "carry_products": 7, "carry_squares": 8},
    **{"residual_variance": 9, "error_variance": 10},
}
_DAILY_BINS, _EPOCH_WEEKDAY = 48, 3


def _as_table(records: Array) -> Array:
    width = records.itemsize * int(np.prod(records.shape[1:]))
    return records.view(np.uint8).reshape(len(records), width)


def threshold_for_each_key(state: State) -> State:
    """Every key starts from the scores that all shared, and from what verdicts had made of them."""
    old = take(state, "threshold.")
    scores = old["window"][: old["recorded"]].astype(np.float64)
    tails = np.zeros(len(state["key_events"]), TAIL)
    if len(scores):
        mean = scores.mean()
        deviation = np.abs(scores - mean).mean()
        over = np.maximum(scores - mean - deviation, 0)
        tails["count"], tails["mean"] = min(len(scores), INHERITED_SCORES), mean
        tails["deviation"], tails["share"], tails["excess"] = (
            deviation,
            (over > 0).mean(),
            over.mean(),
        )
    if old["by_verdicts"] and old["by_rate"]:
        factor = old["by_verdicts"] / old["by_rate"]
        tails["verdicts"] = np.clip(factor, 1 / MAX_VERDICT_FACTOR, MAX_VERDICT_FACTOR) - 1
    added = {"tails.data": _as_table(tails), "verdicts": old["verdicts.count"]}
    return state | added | dict.fromkeys(("alarms", "flagged"), FRESH)


def add_layouts_and_seasons(state: State) -> State:
    layouts = Tallies.blank(len(state["moods"]), 1, LAYOUTS)._asdict()
    return (
        state | {f"layouts.{name}": table for name, table in layouts.items()} | {"trackers": FRESH}
    )


def _lines(bins: F64, places: Array) -> F64:
    """Version 1's seasons at these places, counted in bins; NaN where unknown."""
    visits, position, offset, variance, covariance, _ = np.moveaxis(
        bins[:, places.astype(int)], 2, 0
    )
    values: F64 = offset + covariance / (variance + 0.005) * (places % 1 - position)
    return np.where(visits >= 0.2, values, np.nan)


def _week(forecasters: F64, bins: F64) -> tuple[F64, F64, F64]:
    """Version 1's blend: its level and trend, and each quarter hour's offset from Monday on."""
    level, trend, loss, _, _, is_closed = np.moveaxis(forecasters, 2, 0)
    hours = (np.arange(7 * DAY_CELLS) + 0.5) / HOUR_CELLS
    daily = _lines(bins, hours % 24 * 2)
    weekly = _lines(bins, _DAILY_BINS + (hours - 24 * _EPOCH_WEEKDAY) % WEEK_HOURS)
    guesses = np.stack([np.zeros_like(daily), daily, weekly], axis=1) + level[:, :, None]
    is_known = ~np.isnan(guesses) & (is_closed + np.array([1, 0, 0]) > 0)[:, :, None]
    least = np.where(is_known, loss[:, :, None], np.inf).min(axis=1, keepdims=True)
    ratios = np.divide(
        least, loss[:, :, None], out=np.ones_like(guesses), where=loss[:, :, None] > 0
    )
    weights = np.where(is_known, ratios, 0) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    offsets = (weights * (np.nan_to_num(guesses) - level[:, :1, None])).sum(axis=1)
    offsets[~is_known[:, 1:].any(axis=1)] = np.nan
    return level[:, 0], (weights.mean(axis=2) * trend).sum(axis=1), offsets


def _fill_seasons(tracks: Array, cells: Array, hours: Array, forecasters: F64, bins: Array) -> None:
    tracks["level"], tracks["trend"], week = _week(forecasters, bins.astype(np.float64))
    days = np.ma.masked_invalid(week).reshape(-1, 7, DAY_CELLS)
    kinds = np.ma.stack([days[:, :WORKDAYS].mean(axis=1), days[:, WORKDAYS:].mean(axis=1)], axis=1)
    rest = days - kinds[:, (np.arange(7) >= WORKDAYS).astype(int)]
    visits = np.clip(tracks["seen"] * tracks["cadence"] / 86_400, 2, 5)[:, None]
    means = kinds.reshape(len(tracks), -1)
    for table, values in (cells, means), (hours, rest.reshape(-1, WEEK_HOURS, HOUR_CELLS).mean(2)):
        table["mean"], table["visits"] = values.filled(0), visits * ~np.ma.getmaskarray(values)
    for name, summary in ("centre", means.mean), ("lowest", means.min), ("highest", means.max):
        tracks[name] = np.ma.filled(summary(axis=1), 0)
    tracks["is_closed"] = cells["visits"].any(axis=1)


def series_to_profiles(state: State) -> State:
    """Three forecasters become the one baseline that their blend amounted to."""
    old = take(state, "tables.")
    keys = len(old["courses"])
    require(all(len(table) == keys for table in old.values()), "baselines")
    tracks, noise = np.zeros(keys, TRACK), np.zeros((keys, NOISE_HOURS), NOISE)
    for name, column in _COURSE.items():
        tracks[name] = old["courses"][:, column]
    tracks["spread"], (tracks["novelty_peak"], tracks["novelty_events"]) = (
        old["spreads"],
        old["episodes"].T,
    )
    tracks["still"] = np.clip(1 - old["spreads"][:, MOVES] / np.maximum(tracks["seen"], 1), 0, 1)
    tracks["error_reach"] = tracks["residual_reach"] = NORMAL_REACH
    # The seasons were in UTC. They keep their place, and follow local time from the next event.
    tracks["alignment"] = np.nan
    tracks["is_timed"] = (tracks["started_at"] != 0) | ~np.isin(tracks["cadence"], (0, 1))
    cells, hours = np.zeros((keys, 2 * DAY_CELLS), CELL), np.zeros((keys, WEEK_HOURS), HOUR)
    for start in range(0, keys, KEYS_AT_ONCE):
        some = slice(start, start + KEYS_AT_ONCE)
        _fill_seasons(
            tracks[some], cells[some], hours[some], old["forecasters"][some], old["bins"][some]
        )
    noise["variance"] = np.tile(
        np.maximum(old["noise"].reshape(keys, -1, 2).mean(axis=2) - 1, 0), 2
    )

    envelopes = np.zeros(old["envelopes"].shape[:2], ENVELOPE)
    tracks["origin"] = tracks["level"]
    for column, name in enumerate(ENVELOPE.names or ()):
        values = old["envelopes"][:, :, column].copy()
        if name in ("current", "middle", "high", "low"):
            values[:, VALUE] -= tracks["origin"]
        envelopes[name] = values
    tracks["was_negative"] = old["envelopes"][:, VALUE, 4] < 0
    tables = {"tracks": tracks, "cells": cells, "hours": hours, "noise": noise}
    tables |= {"envelopes": envelopes, "sums": np.zeros((keys, SUMS), SUM)}
    return state | {f"tracker.{name}.data": _as_table(table) for name, table in tables.items()}
