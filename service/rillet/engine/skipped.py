"""The rows that `on_error=skip` left out of one request, held as compactly as they are sent."""

from collections.abc import Sequence

import msgspec
import numpy as np

from rillet.errors import Invalid
from rillet.kernels import I64


class Skipped:
    def __init__(self) -> None:
        self.rows: I64 = np.zeros(0, np.int64)
        """Counted from 1, in order."""
        self.json: list[bytes] = []
        """Runs of the members of a JSON array."""
        self.json_bytes = 0

    def add(self, errors: Sequence[Invalid]) -> None:
        self.rows = np.append(self.rows, [error.row or 0 for error in errors])
        self.json.append(msgspec.json.encode([error.describe() for error in errors])[1:-1])
        self.json_bytes += len(self.json[-1])

    def sent_row(self, row: int) -> int:
        """Where one of the rows that were taken stood among all that were sent."""
        taken_before = self.rows - np.arange(1, len(self.rows) + 1)
        return row + int(np.searchsorted(taken_before, row))
