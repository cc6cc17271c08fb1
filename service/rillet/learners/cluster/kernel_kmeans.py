"""Gaussian-kernel k-means, started from its spectral relaxation.

Events are weighted by the density around them (Dhillon, Guan and Kulis, 2004). Unweighted, a
narrow kernel splits dense regions from sparse ones, and not shape from shape.
"""

import scipy.sparse

from rillet.kernels import F64, I64
from rillet.learners.cluster.affinity import AffinityClusterer, AffinitySpec
from rillet.learners.common.local_moves import improved


class KernelKMeans(AffinityClusterer[AffinitySpec]):
    algorithm = "kernel"
    spec_type = AffinitySpec
    examples = ({"k": 3, "bandwidth": 0.5},)

    def _polished(self, links: F64, masses: F64, labels: I64) -> I64:
        return improved(scipy.sparse.csr_array(links), masses, labels)
