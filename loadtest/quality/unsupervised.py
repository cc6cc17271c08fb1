"""What the tasks without a target share: tables of numbers, timed passes and summary rows."""

import time
import warnings
from itertools import cycle, islice

import numpy as np
from threadpoolctl import threadpool_limits

from loadtest.quality.common import Result, post_rows, read_rows

ROWS_PER_REQUEST = 1000
LATER_ROWS = 20_000


def read_table(path):
    """The numbers and the labels."""
    rows = read_rows(path)
    labels = np.array([row.pop("y") for row in rows])
    return np.array([list(row.values()) for row in rows], float), labels


def as_rows(table):
    return [{f"x{column}": value for column, value in enumerate(row)} for row in table.tolist()]


def learn_once(api, model, rows):
    """Returns the rows learned per second, counting the client's work."""
    started = time.perf_counter()
    for first in range(0, len(rows), ROWS_PER_REQUEST):
        post_rows(api, f"{model}/events", rows[first : first + ROWS_PER_REQUEST])
    return len(rows) / (time.perf_counter() - started)


def ask(api, model, rows, **params):
    return post_rows(api, f"{model}/predict", rows, **params)["predictions"]


def fit(peer, data):
    """Returns the seconds taken, on one thread as Rillet has."""
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        peer.fit(data)
        return time.perf_counter() - started


def own_rates(api, model, rows, first_pass):
    """Call it last, as it teaches the rows again. Solves are frequent while a stream is short."""
    later = learn_once(api, model, list(islice(cycle(rows), LATER_ROWS)))
    return f"rows/s over HTTP: {first_pass:,.0f}, then {later:,.0f}"


def peer_rate(peer, data, rows):
    """Fits the peer."""
    return f"{type(peer).__name__} in process: {len(rows) / fit(peer, data):,.0f}"


def worst_ratio(results, measure):
    return Result("worst", measure, max(r.value for r in results if r.measure == measure))


def worst_gap(results):
    return Result("worst", "ARI less the peer's", min(r.value - r.peer_value for r in results))
