"""Noise as the Gaussian nodes that the closed form sums over; see cpp/simd/fit_ops.hpp."""

import functools
import itertools
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import nnls

from .. import _core
from .._fit.trend import Trend
from .._typing import Floats, Ints
from ..noise._measurement import Noise
from ..noise._quadrature import noise_mixture
from .frame import Frame
from .state import Latent


@dataclass(frozen=True)
class Nodes:
    slots: Ints  # (Q,): the component that each belongs to, or −1 for all
    weights: Floats  # (Q,)
    scales: Floats  # (Q, d, d): multiplies a row's error covariance, entry by entry
    spreads: Floats  # (Q, d, d): added to the covariance in z
    offsets: Floats  # (Q, d): added to the mean in z
    biases: Floats  # (Q, d): the mean, in error bars

    def __len__(self) -> int:
        return len(self.weights)

    def native(self) -> _core.fit.NoiseNodes:
        return _core.fit.NoiseNodes(
            self.slots, self.weights, self.scales, self.spreads, self.offsets, self.biases
        )

    def take(self, picks: Ints) -> "Nodes":
        return Nodes(*(getattr(self, field.name)[picks] for field in fields(self)))

    def times(self, weights: Floats, scales: Floats) -> "Nodes":
        """With the error covariance multiplied by one of `scales`, at random."""
        own, other = np.divmod(np.arange(len(self) * len(weights)), len(weights))
        nodes = self.take(own)
        return replace(
            nodes, weights=nodes.weights * weights[other], scales=nodes.scales * scales[other]
        )

    def differences(self) -> "Nodes":
        """The nodes of the difference of two independent draws, for each pair of components."""
        first, second = np.tril_indices(len(self))
        a, b = self.take(first), self.take(second)  # slots ascend, so a's is not below b's
        # Two nodes of one slot stand for both their orders, which have the same sum of bumps.
        orders = np.where((a.slots == b.slots) & (first != second), 2, 1)
        return Nodes(
            np.where(a.slots < 0, -1, a.slots * (a.slots + 1) // 2 + b.slots),
            orders * a.weights * b.weights,
            a.scales + b.scales,
            a.spreads + b.spreads,
            a.offsets - b.offsets,
            a.biases,
        )


def _from_mixture(weights: Floats, means: Floats, variances: Floats) -> Nodes:
    sds = np.sqrt(variances)
    scales = sds[:, :, None] * sds[:, None, :]
    slots = np.full(len(weights), -1)
    return Nodes(slots, weights, scales, np.zeros_like(scales), np.zeros_like(means), means)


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
    matrices: Floats, weights: Floats, cushion: Floats, count: int
) -> tuple[Floats, Floats]:
    """About `count` of these covariance matrices, with weights that give them the moments of all.

    Moments are of quantities in which a bump is smooth; variances far below `cushion`, (d,), are
    all alike. Non-negative least squares finds as many rows as there are moments (Carathéodory).
    """
    inverse_sds = (np.einsum("njj->nj", matrices) + cushion) ** -0.5
    i, j = np.tril_indices(len(cushion), -1)
    correlations = matrices[:, i, j] * inverse_sds[:, i] * inverse_sds[:, j]
    features = np.hstack([inverse_sds * np.sqrt(cushion), correlations])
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


def _sites(
    mean: Floats, covariance: Floats, trends: list[Trend], inverse: Floats, narrowest: Floats
) -> tuple[Floats, Floats, Floats]:
    """Gauss–Hermite points of one component along the columns that error bars follow.

    Returns their weights, their offsets in z and the factor on each column's error bar.
    """
    d = len(mean)

    def factors(at: Floats) -> Floats:
        result = np.ones_like(at)
        for trend in trends:
            result[:, trend.column] = trend((mean + at) @ inverse[trend.source])
        return result

    weights, points, shares = np.ones(1), np.zeros((1, d)), np.zeros((1, d))
    for source in dict.fromkeys(trend.source for trend in trends):
        direction = covariance @ inverse[source]
        direction /= np.sqrt(max(direction @ inverse[source], 1e-300))
        change = np.ptp(np.log(factors(np.outer([-1, 0, 1], direction))), axis=0).max()
        reach = direction**2 @ (1 / narrowest)
        if change * np.sqrt(min(reach, 1)) < 0.02:  # about the skew that the trend causes
            continue
        covariance = covariance - np.outer(direction, direction)
        # The points take their variance out of the component's. They may take all of it only
        # where the kernel is wide enough to keep what is left positive during a solve.
        share = min(1, 0.5 + 0.5 / reach)
        scores, rule = hermegauss(int(min(3.5 + 3 * np.sqrt(reach) * min(2 * change, 1), 12)))
        weights = np.outer(weights, rule / rule.sum()).ravel()
        steps = np.outer(scores, direction)
        points = (points[:, None] + steps).reshape(-1, d)
        shares = (shares[:, None] + np.sqrt(share) * steps).reshape(-1, d)
    # Points that were pulled in see a steeper curve, which keeps its covariance with the value.
    steep = factors(2 * points - shares)
    return weights, shares, steep * np.sqrt(weights @ factors(points) ** 2 / (weights @ steep**2))


def trend_nodes(
    base: Nodes, trends: list[Trend], latent: Latent, frame: Frame, narrowest: Floats
) -> Nodes:
    """Nodes whose noise follows the value. They are placed at `latent`, and stay put in a solve.

    `narrowest` is the kernel's smallest variance in each column.
    """
    d = len(narrowest)
    residuals = np.ones((len(trends[0].residuals), d))
    for trend in trends:
        residuals[:, trend.column] = trend.residuals
    products = residuals[:, :, None] * residuals[:, None, :]
    base = base.times(
        *representatives(products, np.ones(len(products)), np.ones(d), 4 + len(trends))
    )
    parts = []
    for k, (mean, covariance) in enumerate(zip(*latent.joint(), strict=True)):
        weights, offsets, factors = _sites(mean, covariance, trends, frame.inverse, narrowest)
        nodes = base.times(weights, factors[:, :, None] * factors[:, None, :])
        spreads = nodes.spreads - (offsets.T * weights) @ offsets
        offsets = np.tile(offsets, (len(base), 1))
        parts.append(replace(nodes, slots=np.full(len(nodes), k), spreads=spreads, offsets=offsets))
    return Nodes(
        *(np.concatenate([getattr(p, field.name) for p in parts]) for field in fields(base))
    )
