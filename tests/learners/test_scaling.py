import numpy as np
import pytest

from tests.learners.tables import events_of
from tests.support import batch_of, estimator


@pytest.mark.parametrize(("kind", "key"), [("clusterer", "distance"), ("pca", "error")])
def test_events_that_the_scale_does_not_fit_yet_have_no_baseline(kind, key):
    table = np.random.default_rng(0).normal(0, 1e5, (500, 4))
    table[:100, 3] = 0

    def outputs(scale):
        model = estimator(kind, k=2, scale=scale)
        return model.learn(batch_of(events_of(table), model.spec.event_schema("learn")))

    scaled = outputs(scale=True)
    fits = ~np.isnan(scaled[f"baseline_{key}"])
    assert not fits[100]
    assert fits.sum() > 490
    assert np.square(scaled[key][fits]).mean() < 2 * table.shape[1]
    assert not np.isnan(outputs(scale=False)[f"baseline_{key}"][1:]).any()
