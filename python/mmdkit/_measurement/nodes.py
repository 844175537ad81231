"""Noise as the Gaussian nodes that the closed form sums over; see cpp/simd/fit_ops.hpp."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from .. import _core
from .._typing import Floats
from ..noise._measurement import Noise
from ..noise._quadrature import noise_mixture


@dataclass(frozen=True)
class Nodes:
    weights: Floats  # (Q,)
    scales: Floats  # (Q, d, d): multiplies a row's error covariance, entry by entry
    biases: Floats  # (Q, d): the mean, in error bars

    def __len__(self) -> int:
        return len(self.weights)

    def native(self) -> _core.fit.NoiseNodes:
        return _core.fit.NoiseNodes(self.weights, self.scales, self.biases)

    def times(self, weights: Floats, scales: Floats) -> "Nodes":
        """With the error covariance multiplied by one of `scales`, at random."""
        own, other = np.divmod(np.arange(len(self) * len(weights)), len(weights))
        return Nodes(
            self.weights[own] * weights[other], self.scales[own] * scales[other], self.biases[own]
        )

    def differences(self) -> "Nodes":
        """The nodes of the difference of two independent draws of centred noise."""
        a, b = np.tril_indices(len(self))
        weights = np.where(a == b, 1, 2) * self.weights[a] * self.weights[b]
        return Nodes(weights, self.scales[a] + self.scales[b], self.biases[a])


def _from_mixture(weights: Floats, means: Floats, variances: Floats) -> Nodes:
    sds = np.sqrt(variances)
    return Nodes(weights, sds[:, :, None] * sds[:, None, :], means)


@functools.lru_cache(maxsize=16)
def _gaussian_node(d: int, variance: float) -> Nodes:
    return _from_mixture(np.ones(1), np.zeros((1, d)), np.full((1, d), variance))


def law_nodes(
    noise: Noise | None, d: int, most: int, budget: int, difference: bool = False
) -> Nodes:
    """The noise law's own nodes: at most `most` a column and `budget` in all."""
    if noise is None or noise.gaussian:
        return _gaussian_node(d, 2.0 if difference else 1.0)
    return _from_mixture(*noise_mixture(noise, most, budget, difference=difference))


def representatives(
    matrices: Floats, weights: Floats, resolution: Floats, count: int
) -> tuple[Floats, Floats]:
    """About `count` of these covariance matrices, with weights that give them the moments of all.

    Moments are of quantities in which a bump is smooth; variances far below `resolution`, (d,), are
    all alike. Non-negative least squares finds as many rows as there are moments (Carathéodory).
    """
    inverse_sds = (np.einsum("njj->nj", matrices) + resolution) ** -0.5
    i, j = np.tril_indices(len(resolution), -1)
    correlations = matrices[:, i, j] * inverse_sds[:, i] * inverse_sds[:, j]
    features = np.hstack([inverse_sds * np.sqrt(resolution), correlations])
    shares = weights / weights.sum()
    features -= shares @ features
    variances, axes = np.linalg.eigh((features.T * shares) @ features)
    curved = int(np.sum(variances > 1e-3))
    if curved == 0:
        return np.ones(1), np.tensordot(shares, matrices, 1)[None]
    varies = variances > 1e-10
    scores = (features @ axes[:, varies] / np.sqrt(variances[varies]))[:, ::-1]

    # All first moments, and as many higher ones as fit, of the leading principal components.
    leading = range(min(curved, 3))
    powers: list[tuple[int, ...]] = [(k,) for k in range(scores.shape[1])]
    for degree in range(2, 8):
        higher = list(itertools.combinations_with_replacement(leading, degree))
        if degree > 2 and len(powers) + len(higher) >= count:
            break
        powers += higher
    moments = np.array([scores[:, power].prod(axis=1) for power in [(), *powers]])
    moments /= np.sqrt(moments**2 @ shares)[:, None]
    extremes = np.r_[moments.argmin(axis=1), moments.argmax(axis=1)]
    candidates = np.union1d(np.arange(0, len(shares), 1 + len(shares) // 500), extremes)
    found = nnls(moments[:, candidates], moments @ shares, maxiter=50 * len(candidates))[0]
    return found[found > 0] / found.sum(), matrices[candidates[found > 0]]
