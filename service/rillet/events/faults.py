"""How kernels mark a row that breaks a rule, and how that is put into words."""

import numpy as np

from rillet.events.bounds import shown
from rillet.events.cells import Grid, Problem
from rillet.events.plan import Plan
from rillet.kernels import I32, kernel
from rillet.limits import Limits

(
    _FINE,
    INFINITE,
    NEGATIVE,
    NOT_A_NUMBER,
    NOT_A_TIME,
    IS_A_LIST,
    GIVEN_TWICE,
    NAME_TOO_LONG,
    TOO_LONG,
) = np.arange(9)  # Numba would compile `note_fault` again for each plain int.

_DETAILS = {
    INFINITE: "{field} must be a finite number; received {value}",
    NEGATIVE: "{field} must not be negative; received {value}",
    NOT_A_NUMBER: "{field} must be a number; received {value}",
    NOT_A_TIME: "{field} must be a Unix time or an ISO date such as 2024-01-31; received {value}",
    IS_A_LIST: "{field} must be a single value; received a list",
    GIVEN_TWICE: "{field} occurs twice; field names ignore letter case and surrounding spaces",
    NAME_TOO_LONG: "the field name {field} is longer than {limit} bytes",
    TOO_LONG: "{field} holds at most {limit} bytes; received {value}",
}


def no_faults(rows: int) -> I32:
    """For each row, its fault and the cell that has it."""
    return np.zeros((rows, 2), np.int32)


@kernel
def note_fault(faults: I32, row: int, fault: np.integer, cell: int) -> None:
    """Keeps a row's first fault."""
    earlier, _ = faults[row]
    if earlier == _FINE:
        faults[row] = np.int32(fault), np.int32(cell)


def describe(faults: I32, row: int, grid: Grid, plan: Plan, limits: Limits) -> Problem | None:
    fault, cell = faults[row].tolist()
    if fault == _FINE:
        return None
    field = plan.fields[grid.cells.columns[cell]]
    detail = _DETAILS[fault].format(
        field=shown(field), value=shown(grid.spelling(cell)), limit=limits.max_id_bytes
    )
    return Problem(detail, field)
