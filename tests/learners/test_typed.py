from typing import NamedTuple

import numba
import numpy as np
import pytest

from loadtest.faults.history import digest
from rillet.learners.common.typed import typed
from tests.support import estimator, learn, predict


class Pair(NamedTuple):
    values: np.ndarray
    factor: int


def test_a_kernel_sees_the_fields_and_each_dtype_gets_its_own_code():
    scaled = numba.njit(lambda pair: pair.values[1] * pair.factor)
    for dtype in np.float32, np.int64, np.float32:
        assert scaled(typed(Pair(np.arange(3, dtype=dtype), 7))) == 7
    assert scaled(Pair(np.arange(3), 2)) == 2
    assert len(scaled.signatures) == 2


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
def test_an_ensemble_that_keeps_its_arguments_learns_as_one_that_gathers_them(kind):
    random, kept, gathered = np.random.default_rng(0), estimator(kind), estimator(kind)
    for step in range(700):
        # Fields, categories and classes all keep arriving, so that every table is replaced.
        event = {f"x{at}": random.normal() for at in range(1 + step // 20)}
        event |= {"c": f"v{step // 2}", "y": int(random.integers(2 + step // 200))}
        for ask in predict, learn:
            gathered.learner.model._parts = None
            assert ask(kept, [event]) == ask(gathered, [event])
    assert digest(kept) == digest(gathered)
