"""PCA and NMF."""

import numpy as np

from rillet.engine.kind import Kind
from rillet.events.batch import Batch
from rillet.kernels import F64
from rillet.learners.base import Outputs
from rillet.metrics.scorer import LossScorer, where_ready


class ReconstructionScorer(LossScorer):
    measure = loss = "error"

    def score(self, batch: Batch, outputs: Outputs, keep: bool) -> F64:
        ready = outputs["ready"] & ~np.isnan(outputs["baseline_error"])
        return where_ready(ready, outputs["error"], outputs["baseline_error"])


PCA = Kind({"auto": "rillet.learners.decompose.pca:Pca"}, ReconstructionScorer)
NMF = Kind({"auto": "rillet.learners.decompose.nmf:Nmf"}, ReconstructionScorer)
