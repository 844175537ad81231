"""Noise laws, for the ``noise=`` argument."""

from ._covariances import covariances
from ._laws import Empirical, EstimatedGaussian, StudentT
from ._replicates import Replicates, from_replicates

__all__ = [
    "Empirical",
    "EstimatedGaussian",
    "Replicates",
    "StudentT",
    "covariances",
    "from_replicates",
]
