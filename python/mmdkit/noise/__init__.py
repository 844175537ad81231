"""Noise laws, for the ``noise=`` argument."""

from ._laws import Empirical, StudentT
from ._replicates import Replicates, from_replicates

__all__ = ["Empirical", "Replicates", "StudentT", "from_replicates"]
