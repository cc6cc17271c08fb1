"""The errors of a predicted number, beside those of two naive guesses."""

import math

import numpy as np

from rillet.kernels import F64, LARGEST, kernel
from rillet.learners.base import Outputs
from rillet.metrics.scorer import Scorer, known
from rillet.metrics.tally import Measures, Span
from rillet.state.records import RecordArray, uniform_record
from rillet.state.stateful import Records, Stored

ERRORS = ("error", "mean_error", "last_error")
NAIVE_FIELDS, NORM_FIELDS = "count mean last", "scale squares"
NAIVE, NORM = (uniform_record(np.float64, names) for names in (NAIVE_FIELDS, NORM_FIELDS))


@kernel(holds_gil=True)
def _errors(
    values: F64, truths: F64, late: bool, naives: RecordArray, norms: RecordArray, errors: F64
) -> None:
    """The absolute errors of the model, of the mean so far, and of the last value."""
    naive = naives[0]
    for row in range(len(truths)):
        truth = truths[row]
        # When targets come late, nobody knew the previous one at the time of the prediction.
        guesses = values[row], naive["mean"], naive["mean"] if late else naive.last
        for guesser in range(len(guesses)):
            error, norm = abs(truth - guesses[guesser]), norms[guesser]
            errors[guesser, row] = error = LARGEST if error > LARGEST else error
            # Squares are summed in units of the largest error, so that they cannot overflow.
            if error > norm.scale:
                norm.squares, norm.scale = 1 + norm.squares * (norm.scale / error) ** 2, error
            elif error > 0:
                norm.squares += (error / norm.scale) ** 2
        if not np.isnan(truth):
            naive.count += 1
            step = 1 / naive.count
            naive["mean"] += truth * step - naive["mean"] * step
            naive.last = truth


def floats(outputs: Outputs, name: str) -> F64:
    return np.ascontiguousarray(outputs[name], np.float64)


class ErrorScorer(Scorer):
    """Has `ERRORS` among its columns."""

    stored = Stored({"naive": Records("", NAIVE_FIELDS), "norms": Records("=", NORM_FIELDS)})

    def __init__(self) -> None:
        super().__init__()
        self.naive, self.norms = np.zeros(1, NAIVE), np.zeros(len(ERRORS), NORM)

    def _fill_errors(self, values: F64, truths: F64, late: bool, keep: bool, errors: F64) -> None:
        state = (self.naive, self.norms) if keep else (self.naive.copy(), self.norms.copy())
        _errors(values, truths, late, *state, errors)

    def _rmse(self, name: str, span: Span) -> float | None:
        if not (count := span.counts[name]):
            return None
        if span.recent:
            shares = self.tally.recent_values(name) / math.sqrt(count)
            return min(math.hypot(*shares.tolist()), LARGEST)
        scale, squares = self.norms[ERRORS.index(name)].tolist()
        return float(scale * math.sqrt(squares / count))

    @staticmethod
    def _naive_mae(span: Span) -> float | None:
        return min(known(span.means["mean_error"], span.means["last_error"]), default=None)

    def _describe_errors(self, span: Span) -> tuple[Measures, Measures]:
        rmse, *naive_rmses = (self._rmse(name, span) for name in ERRORS)
        baseline = {"mae": self._naive_mae(span), "rmse": min(known(*naive_rmses), default=None)}
        return {"mae": span.means["error"], "rmse": rmse}, baseline
