"""Request counts in memory-mapped files, one a worker, so that any worker can sum them all."""

import os
from bisect import bisect_left
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rillet.kernels import F64

OTHER = "other"
STATUSES = (200, 201, 204, 304, 400, 401, 403, 404, 405, 409, 413, 415, 422, 429, 503, 500)
"""Any other status counts as the last."""
LATENCY_BOUNDS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
# A route's row holds a count for each status, one for each latency bucket, and total seconds.
FIRST_BUCKET = len(STATUSES)
SECONDS = FIRST_BUCKET + len(LATENCY_BOUNDS_S) + 1
_STATUS_PLACES = {status: place for place, status in enumerate(STATUSES)}


class Counters:
    def __init__(self, folder: Path, routes: Iterable[str]) -> None:
        self._folder = folder
        self.routes = sorted({*routes, OTHER})
        draft = folder / f"{os.getpid()}.new"
        table = np.memmap(draft, np.float64, "w+", shape=(len(self.routes), SECONDS + 1))
        draft.rename(draft.with_suffix(".counts"))
        self._rows = {route: row.data for route, row in zip(self.routes, table, strict=True)}

    def count(self, route: str, status: int, seconds: float) -> None:
        row = self._rows.get(route) or self._rows[OTHER]
        row[_STATUS_PLACES.get(status, FIRST_BUCKET - 1)] += 1
        row[FIRST_BUCKET + bisect_left(LATENCY_BOUNDS_S, seconds)] += 1
        row[SECONDS] += seconds

    def totals(self) -> F64:
        """A row for each route. Dead workers' files stay, so no total ever falls."""
        tables = [np.fromfile(path) for path in self._folder.glob("*.counts")]
        totals: F64 = np.sum(tables, axis=0).reshape(len(self.routes), -1)
        return totals
