"""Kernels and noise on the line as sums of Gaussians; see `Blur` in cpp/fit/node_sums.hpp."""

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy import special

from .._data.coordinates import FAR
from .._data.rows import Rows
from .._typing import Floats
from ..kernels._base import Term
from ..noise._quadrature import law_mixture
from .nodes import representatives

# Each profile is E exp(−r² / 2v) with v = factor · g^power and g ~ Gamma(shape).
_MIXING = {
    "Laplace": (0.5, 2.0, 1),
    "Matern32": (1.5, 1 / 1.5, 1),
    "Matern52": (2.5, 1 / 2.5, 1),
    "Cauchy": (1.0, 0.5, -1),
    "InverseMultiquadric": (0.5, 0.5, -1),
}
_NOISE_NODES = 8
_POOLED_NODES = 8


def is_gaussian(terms: list[Term]) -> bool:
    return all(term.profile == "Gaussian" for term in terms)


def narrowest(terms: list[Term]) -> float:
    """The finest detail of a kernel on the line. Other profiles are sharper than the Gaussian."""
    widths = ((1 if t.profile == "Gaussian" else 0.25) / t.inverse_bandwidth[0] for t in terms)
    return float(min(widths))


def _profile_mixture(profile: str) -> tuple[Floats, Floats]:
    """Weights and variances whose sum is within 0.001 of the profile."""
    if profile == "Gaussian":
        return np.ones(1), np.ones(1)
    shape, factor, power = _MIXING[profile]
    logs = np.arange(-2 - 7 / shape, 3.5, 0.9)
    return special.softmax(shape * logs - np.exp(logs)), factor * np.exp(power * logs)


def kernel_blurs(terms: list[Term]) -> Floats:
    """(count, 3), without noise."""
    parts = []
    for term in terms:
        weights, variances = _profile_mixture(term.profile)
        variances = variances / term.inverse_bandwidth[0] ** 2
        parts.append([term.weight * weights * np.sqrt(variances), variances, 0 * variances])
    return np.hstack(parts).T


def widen(blurs: Floats, weights: Floats, scales: Floats) -> Floats:
    wide = np.repeat(blurs, len(weights), axis=0)
    wide[:, 0] *= np.tile(weights, len(blurs))
    wide[:, 2] = np.tile(scales, len(blurs))
    return wide


def _compress(weights: Floats, variances: Floats, resolution: float) -> tuple[Floats, Floats]:
    matrices = variances.reshape(-1, 1, 1)
    shares, means = representatives(
        matrices, weights.ravel(), np.array([resolution]), _POOLED_NODES
    )
    return shares, means.ravel()


def interpolation_levels(errors: Floats, resolution: float) -> tuple[Floats, Floats]:
    """A few error bars, and each row's weights for interpolating a smooth function between them."""
    t = 2 * np.log(np.hypot(1, np.minimum(errors / np.sqrt(resolution), FAR)))
    middle, half = (t.max() + t.min()) / 2, np.ptp(t) / 2
    if half < 1e-9:
        return errors[:1], np.ones((len(errors), 1))
    points = chebpts1(min(round(5 + 2.5 * half), 48))
    degree = len(points) - 1
    shares = chebvander((t - middle) / half, degree) @ np.linalg.inv(chebvander(points, degree))
    return np.sqrt(resolution * np.expm1(middle + half * points)), shares


def line_noise(terms: list[Term], rows: Rows, pool: Rows | None) -> tuple[Floats, ...]:
    """The fields of the core's `LineNoise`. Draws take their error bars from `pool`, if given."""
    blurs, one = kernel_blurs(terms), np.ones(1)
    if rows.noise is None:
        return blurs, blurs, one, one, one
    law, resolution = rows.noise.laws[0], narrowest(terms) ** 2
    weights, _, scales = law_mixture(law, _NOISE_NODES)
    if pool is not None and pool.noise is not None:
        shares, variances = _compress(pool.weights, pool.noise.bars.sds**2, resolution)
        weights, scales = _compress(
            np.outer(shares, weights), np.outer(variances, scales), resolution
        )
        sums = _compress(np.outer(weights, weights), np.add.outer(scales, scales), resolution)
        return widen(blurs, weights, scales), widen(blurs, *sums), one, one, one
    pair_weights, _, pair_scales = law_mixture(law, _NOISE_NODES, difference=True)
    errors = rows.noise.bars.sds[:, 0]
    twice = widen(blurs, pair_weights, pair_scales)
    return (
        widen(blurs, weights, scales),
        twice,
        errors,
        *interpolation_levels(errors, resolution / 2),
    )
