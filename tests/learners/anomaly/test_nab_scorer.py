import math

import numpy as np
import pytest

from loadtest.quality.timeseries import rewards_of, sweep

COSTS = {"tpWeight": 1.0, "fnWeight": 1.0, "fpWeight": 0.11}


def sigmoid(position):
    return 2 / (1 + math.exp(5 * position)) - 1


@pytest.mark.parametrize(
    ("flagged", "raw"),
    [
        ([400, 700], 2),
        ([10, 400, 410, 420], 0),
        ([200, 450], -0.11 + sigmoid(-0.5) / sigmoid(-1) - 1),
        ([520], 0.11 * sigmoid(21 / 99) - 2),
    ],
)
def test_scores_as_the_benchmark_defines(flagged, raw):
    scores = np.zeros(1000)
    scores[flagged] = 1
    _, totals = sweep([(scores, rewards_of(1000, [(400, 499), (700, 799)], COSTS))], COSTS)
    assert totals[0] == pytest.approx(100 * (raw + 2) / 4)
