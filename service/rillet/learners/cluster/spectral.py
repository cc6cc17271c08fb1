"""Spectral clustering: normalised cut (Shi and Malik, 2000) or ratio cut (Hagen, Kahng, 1992)."""

from typing import Literal

from pydantic import Field

from rillet.kernels import F64
from rillet.learners.cluster.affinity import AffinityClusterer, AffinitySpec


class SpectralSpec(AffinitySpec):
    cut: Literal["ncut", "ratiocut"] = Field(
        "ncut", description="Measures a cluster by the weight of its links, or by its events."
    )


class Spectral(AffinityClusterer[SpectralSpec]):
    algorithm = "spectral"
    spec_type = SpectralSpec
    examples = ({"k": 3, "bandwidth": 0.5},)

    def _masses(self, links: F64, weights: F64) -> F64:
        return super()._masses(links, weights) if self.spec.cut == "ncut" else weights
