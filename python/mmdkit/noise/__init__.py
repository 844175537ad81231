"""Noise laws, for the ``noise=`` argument."""

from ._covariances import covariances
from ._laws import Empirical, StudentT
from ._replicates import Replicates, from_replicates

__all__ = ["Empirical", "Replicates", "StudentT", "covariances", "from_replicates"]
