"""Distances between two laws on the line.

A law is a ``scipy.stats`` distribution, continuous or discrete; a sample, which stands for its
empirical law; or a number, which is a point mass.
"""

from ._api import best_judge, dudley, kl_divergence, mmd, ramp, total_variation, wasserstein1
from ._judges import Judge

__all__ = [
    "Judge",
    "best_judge",
    "dudley",
    "kl_divergence",
    "mmd",
    "ramp",
    "total_variation",
    "wasserstein1",
]
