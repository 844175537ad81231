"""From moments to p-values."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._typing import Floats
from .moments import Moments, covariance_of


def fewest_blocks(block_size: int) -> int:
    """For a p-value. The h of a larger block is skewed under the null, so it takes more."""
    return 2 if block_size == 2 else 8


class Estimate(NamedTuple):
    """One entry for each kernel tested."""

    statistic: Floats
    stderr: Floats
    scale: Floats  # statistic / scale is Student's t under the null
    df: float
    least_pvalue: Floats

    @property
    def pvalue(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            score = np.where(self.statistic == 0, 0, self.statistic / self.scale)
        return np.maximum(special.stdtr(self.df, -score), self.least_pvalue)

    def threshold(self, alpha: float) -> Floats:
        critical = -special.stdtrit(self.df, alpha)
        return np.where(self.least_pvalue <= alpha, critical * self.scale, np.inf)


def estimate(moments: Moments, block_size: int, weights: Floats | None = None) -> Estimate:
    """For each kernel, or for the one sum of kernels that `weights` gives."""

    def quadratic(matrix: Floats) -> Floats:
        values = np.diag(matrix) if weights is None else np.array([weights @ matrix @ weights])
        return np.asarray(np.maximum(values, 0))

    blocks, total, nonzero = moments["blocks"], moments["total"], moments["nonzero"]
    if weights is not None:
        total, nonzero = np.array([weights @ total]), nonzero[weights > 0].max(keepdims=True)
    variance = quadratic(covariance_of(moments)) / blocks
    if block_size == 2:
        scale, df = np.sqrt(variance), blocks - 1.0
    else:
        # Skew makes the test liberal with the null variance and conservative with the sample
        # variance. In this mix the two Edgeworth terms cancel near the usual levels.
        pairs = blocks * block_size * (block_size - 1) / 2
        null_variance = quadratic(moments["pair_products"]) / pairs**2
        scale, df = np.sqrt(0.75 * null_variance + 0.25 * variance), np.inf
    # Under the null each non-zero hᵢⱼ is as likely negative, so few of them prove little.
    least_pvalue = np.where(nonzero < 1000, 0.5 ** np.minimum(nonzero, 1000), 0)
    return Estimate(total / blocks, np.sqrt(variance), scale, df, least_pvalue)
