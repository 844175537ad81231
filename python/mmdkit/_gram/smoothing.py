"""Integrates Gaussian noise out of Gaussian kernels.

With e ~ N(0, v C), E exp(−‖A (δ + e)‖² / 2) is again a Gaussian kernel of δ: along each axis of
A C Aᵀ, with eigenvalue λ, its bandwidth widens by √(1 + v λ) and its height falls by as much.

When row i has covariance vᵢ C, convMMD needs that kernel at every vᵢ and every vᵢ + vⱼ. It is
analytic in log(1 + v λ), so a few Chebyshev nodes give all of them to rounding error.
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from .._input import ErrorBars
from .._typing import Floats
from ..kernels import Gaussian, Kernel
from ..kernels._base import Part, central_row
from ..noise._measurement import Noise
from .sums import row_means, sum_within

_MAX_NODES = 200
_BATCH = 4096  # rows whose interpolation weights are held at once


def smoothed_means(
    kernel: Kernel, x: Floats, y: Floats, noise: Noise
) -> tuple[float, float] | None:
    """Unbiased estimates of E k(X, Y + e) and E k(Y + e, Y′ + e′), if a closed form gives them."""
    parts = kernel._parts(x.shape[1])
    if not noise.gaussian or any(part.term.profile != "Gaussian" for part in parts):
        return None
    if (factored := _factor(noise.bars)) is None:
        return None
    sizes, shape = np.broadcast_to(factored[0], len(x)), factored[1]
    origin = central_row(x)
    means = np.zeros(2)
    for part in parts:
        (a, b), spread = _principal_axes(part, shape, [x - origin, y - origin])
        single, double = _Grid.over(sizes, spread), _Grid.over(2 * sizes, spread)
        if single is None or double is None:
            return None
        means += part.term.weight * _term_means(a, b, sizes, single, double)
    return float(means[0]), float(means[1])


def _factor(bars: ErrorBars) -> tuple[Floats, Floats] | None:
    """Sizes vᵢ and one shape C, variances or a covariance, with which row i has vᵢ C."""
    values = bars.values if bars.correlated else bars.values**2
    flat = values.reshape(len(values), -1)
    row, entry = np.unravel_index(flat.argmax(), flat.shape)
    if not 0 < flat[row, entry] < np.inf:
        return None
    sizes = flat[:, entry] / flat[row, entry]
    proportional = np.allclose(flat, np.outer(sizes, flat[row]), rtol=1e-12, atol=0)
    return (sizes, values[row]) if proportional else None


def _principal_axes(
    part: Part, shape: Floats, samples: list[Floats]
) -> tuple[list[Floats], Floats]:
    """The samples in bandwidths, along axes with independent noise, and its variances λ."""
    inverse = part.term.inverse_bandwidth
    if part.matrix is None and shape.ndim == 1:
        return [rows * inverse for rows in samples], shape * inverse**2
    matrix = np.diag(inverse) if part.matrix is None else inverse[:, None] * part.matrix
    covariance = np.diag(shape) if shape.ndim == 1 else shape
    spread, axes = np.linalg.eigh(matrix @ covariance @ matrix.T)
    return [rows @ (matrix.T @ axes) for rows in samples], np.maximum(spread, 0)


class _Grid(NamedTuple):
    """Noise sizes v from which the smoothed kernel at any other can be interpolated."""

    nodes: Floats
    spread: Floats

    @classmethod
    def over(cls, sizes: Floats, spread: Floats) -> "_Grid | None":
        rate = spread.max()
        low, high = np.log1p(rate * sizes.min()), np.log1p(rate * sizes.max())
        if high - low < 1e-14:
            return cls(sizes[:1], spread)
        # The kernel is bounded within π/2 of the real axis, and less far in many columns, where
        # its height falls faster. The error shrinks by the Bernstein ellipse's ρ with each node.
        reach = np.pi / (high - low) / np.sqrt(max(spread.sum() / rate / 4, 1))
        count = int(30 / np.arcsinh(reach)) + 2
        if count > _MAX_NODES:
            return None
        unit = np.polynomial.chebyshev.chebpts2(count)
        return cls(np.expm1(low + (high - low) * (unit + 1) / 2) / rate, spread)

    def weights(self, sizes: Floats) -> Floats:
        """(sizes, nodes)."""
        if len(self.nodes) == 1:
            return np.ones((len(sizes), 1))
        at_nodes, at_sizes = (np.log1p(self.spread.max() * v) for v in (self.nodes, sizes))
        barycentric = (-1.0) ** np.arange(len(self.nodes))
        barycentric[[0, -1]] /= 2
        return BarycentricInterpolator(at_nodes, np.eye(len(self.nodes)), wi=barycentric)(at_sizes)

    def kernels(self) -> list[Gaussian]:
        widths = np.sqrt(1 + np.outer(self.nodes, self.spread))
        return [Gaussian(width, amplitude=1 / width) for width in widths]


def _term_means(x: Floats, y: Floats, sizes: Floats, single: _Grid, double: _Grid) -> Floats:
    """Both means for one term. The two sides of a pair never take the same row's error bar."""
    n, m = len(x), len(y)
    near = row_means(single.kernels(), x, y)  # (nodes, n)
    total, same_row, own = np.zeros(len(near)), np.zeros((len(near), len(near))), 0.0
    for first in range(0, n, _BATCH):
        rows = slice(first, first + _BATCH)
        weights = single.weights(sizes[rows])
        total += weights.sum(axis=0)
        own += np.vdot(weights.T, near[:, rows])
        same_row += weights.T @ weights
    between = np.dot(total, near.sum(axis=1)) - own

    node_pairs = (np.outer(total, total) - same_row).ravel()
    shares = node_pairs @ double.weights(np.add.outer(single.nodes, single.nodes).ravel())
    within = shares @ [2 * sum_within(k, y) / (m * (m - 1)) for k in double.kernels()]
    return np.array([between, within]) / (n * (n - 1))
