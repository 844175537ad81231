"""Weights for candidate kernels, from rows that will not be tested (Gretton et al. 2012)."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from .._typing import Floats
from ..kernels import Kernel
from ..kernels._median import median_distance
from .candidates import PILOT_ROWS
from .moments import Moments

SELECTIONS = ("opt", "ratio", "l2", "max_mmd", "median")
# The least-squares solver takes cubic time and cannot be interrupted.
_MOST_COMBINED = 512


def _only(index: np.intp, count: int) -> Floats:
    return np.asarray(np.arange(count) == index, dtype=float)


def nearest_to_median(kernels: Sequence[Kernel], x: Floats, y: Floats) -> Floats:
    """All weight on the kernel whose bandwidth is nearest the median distance."""
    pooled = np.concatenate([x[:PILOT_ROWS], y[:PILOT_ROWS]])

    def mismatch(inverse_bandwidth: Floats) -> float:
        used = inverse_bandwidth > 0
        scaled = pooled[:, used] * inverse_bandwidth[used]
        return abs(float(np.log(median_distance([scaled])))) if np.ptp(scaled, 0).any() else np.inf

    terms = (kernel._terms(x.shape[1]) for kernel in kernels)
    scores = [np.mean([mismatch(term.inverse_bandwidth) for term in each]) for each in terms]
    return _only(np.argmin(scores), len(kernels))


def _null_covariance(moments: Moments, block_size: int) -> Floats:
    """Q + λI, up to scale."""
    # Q, the mean of hᵢⱼ hᵢⱼᵀ, is the covariance under the null. It exceeds the sample covariance
    # of the linear statistic by η ηᵀ, which moves no optimum.
    pairs = moments["blocks"] * block_size * (block_size - 1) / 2
    q = moments["pair_products"] / pairs
    q = q / (q.diagonal().max() or 1)
    # The ridge is worth one more pair, so a kernel that few pairs inform cannot win by luck.
    q[np.diag_indices_from(q)] += max(1 / pairs, 1e-10)
    return q


def standardise(weights: Floats, moments: Moments, block_size: int) -> Floats:
    """The weights of the same sum, once each kernel is scaled to unit variance under the null.

    A sparse column's h is nearly always zero, so it needs a large raw weight to count at all.
    """
    shares = weights * np.sqrt(_null_covariance(moments, block_size).diagonal())
    return np.asarray(shares / shares.sum())


def weigh(selection: str, moments: Moments, block_size: int) -> Floats:
    """Non-negative weights that sum to one, for any selection but "median"."""
    eta = moments["total"] / moments["blocks"]
    if selection == "max_mmd":
        return _only(eta.argmax(), eta.size)
    if selection == "l2":  # the programme below, with Q = I
        positive = eta.clip(0)
        return positive / positive.sum() if positive.any() else _only(eta.argmax(), eta.size)
    q = _null_covariance(moments, block_size)
    ratios = eta / np.sqrt(q.diagonal())
    if selection == "ratio" or eta.max() <= 0:
        return _only(ratios.argmax(), eta.size)
    best = np.sort(np.argsort(-ratios, kind="stable")[:_MOST_COMBINED])
    # Up to scale, min βᵀQβ subject to ηᵀβ = 1 is min βᵀQβ − 2ηᵀβ = ‖Rβ − R⁻ᵀη‖² + constant.
    root = cholesky(q[np.ix_(best, best)])
    target = solve_triangular(root, eta[best] / eta.max(), trans="T")
    beta = np.zeros_like(eta)
    beta[best] = nnls(root, target, maxiter=100 * best.size)[0]
    return beta / beta.sum() if beta.any() else _only(eta.argmax(), eta.size)
