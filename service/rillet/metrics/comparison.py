"""Says whether a challenger's lead over the live model is more than noise."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from rillet.kernels import F64, I64, LARGEST, kernel
from rillet.learners.base import Json
from rillet.metrics.tally import SHRINK, mean_of
from rillet.state.stateful import FIXED, Count, Stateful, Stored

BLOCK_LOSSES = 25
MIN_WINDOW_BLOCKS, MAX_WINDOW_BLOCKS = 40, 400
GROUPS = 20
"""The window is also averaged in so many parts, which outlast slow swings in the losses."""
STANDARD_ERRORS = 5.0
"""High, so that the verdict can be read after every event and still be trusted."""
MIN_LEAD = 0.001
"""As a share of the larger loss: rounding differences can be steady, but are no lead."""
_SLOTS = MAX_WINDOW_BLOCKS + 1


class SquaresLosses(ABC):
    """A scorer whose models may aim at the least square of its loss."""

    @abstractmethod
    def squares_losses(self, learner: Any) -> bool:
        """Whether this one does, so that its challengers are to be compared on that."""


@kernel(holds_gil=True)
def _add(live: F64, challenger: F64, squared: bool, blocks: int, sums: F64, counts: I64) -> int:
    """Sides are counted apart, since recommenders need not sample the same events."""
    for row in range(len(live)):
        slot = blocks % _SLOTS
        for side, loss in enumerate((live[row], challenger[row])):
            if not np.isnan(loss):
                sums[slot, side] += (min(loss * loss, LARGEST) if squared else loss) * SHRINK
                counts[slot, side] += 1
        if min(counts[slot, 0], counts[slot, 1]) == BLOCK_LOSSES:
            blocks += 1
            for side in range(sums.shape[1]):
                sums[blocks % _SLOTS, side] = counts[blocks % _SLOTS, side] = 0
    return blocks


def _standard_error(leads: F64) -> float:
    """Of the mean: the larger of an autoregressive estimate and one from batch means."""
    centred = leads - leads.mean()
    squares = float(centred @ centred)
    if not squares:
        return 0.0
    correlation = max(float(centred[1:] @ centred[:-1]) / squares, 0)
    by_blocks = centred.var(ddof=1) / len(leads) * (1 + correlation) / (1 - correlation)
    by_groups = np.var([part.mean() for part in np.array_split(centred, GROUPS)], ddof=1) / GROUPS
    return float(np.sqrt(max(by_blocks, by_groups)))


def _verdict(means: F64) -> str:
    if len(means) < GROUPS or not means.any():
        return "undecided"
    means = means / means.max()
    live, challenger = means.T
    leads = live - challenger
    needed = max(STANDARD_ERRORS * _standard_error(leads), MIN_LEAD * means.mean(axis=0).max())
    if abs(leads.mean()) <= needed:
        return "undecided"
    return "better" if leads.mean() > 0 else "worse"


class Comparison(Stateful):
    """The window is the later half of the contest, so that a slow start is forgiven."""

    stored = Stored(
        {"blocks": Count, "{sums,counts}": FIXED, "squared": bool},
        name="comparison",
        upgrades=[lambda state: state | {"squared": False}],
    )

    def __init__(self) -> None:
        self.blocks, self.squared = 0, False
        self.sums = np.zeros((_SLOTS, 2))
        self.counts = np.zeros((_SLOTS, 2), np.int64)

    def update(self, live: F64, challenger: F64, squared: bool = False) -> None:
        """Takes each side's losses. A contest that was held on the other measure starts again."""
        if squared != self.squared:
            self.blocks, self.squared = 0, squared
            self.sums[:] = self.counts[:] = 0
        self.blocks = _add(live, challenger, squared, self.blocks, self.sums, self.counts)

    def report(self) -> Json:
        length = min(max(self.blocks // 2, MIN_WINDOW_BLOCKS), MAX_WINDOW_BLOCKS, self.blocks)
        slots = np.arange(self.blocks - length, self.blocks + 1) % _SLOTS
        sums, counts = self.sums[slots], self.counts[slots]
        live, challenger = map(mean_of, sums.sum(0).tolist(), counts.sum(0).tolist())
        return {
            "events": int(counts.sum(0).min()),
            "live_loss": live,
            "challenger_loss": challenger,
            "verdict": _verdict(sums[:-1] / counts[:-1]),
        }
