"""Communities in graphs."""

import numpy as np

from rillet.engine.kind import Kind
from rillet.events.batch import Batch
from rillet.kernels import F64
from rillet.learners.base import Outputs
from rillet.metrics.scorer import LossScorer, where_ready


class CutScorer(LossScorer):
    loss_ceiling = 1.0
    measure = loss = "cut_rate"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        inside = outputs["inside"]
        return 1 - where_ready(~np.isnan(inside), inside, outputs["baseline_inside"])


GRAPH = Kind(
    {
        "ncut": "rillet.learners.graph.cuts:NormalizedCut",
        "ratiocut": "rillet.learners.graph.cuts:RatioCut",
        "symnmf": "rillet.learners.graph.symnmf:SymmetricNmf",
    },
    CutScorer,
)
