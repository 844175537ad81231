"""Noise laws, for the ``noise=`` argument."""

from ._laws import Empirical, StudentT

__all__ = ["Empirical", "StudentT"]
