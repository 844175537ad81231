"""Bounds on the sandwich covariance of a regression's coefficients.

With few rows behind a coefficient the sandwich is noisy. Its middle collapses if the fit passes
through them, and an MMD's ends explode if they lie where its loss is flat.
"""

import numpy as np

from ..._data.rows import Rows
from ..._resistant.design import regularised
from ..._typing import Floats, Ints
from .objectives import PilotFit

# The default kernels have about 1.2 times the variance of the likelihood. Twice that is noise.
_LARGEST_RATIO = 2.5


def _relative(matrix: Floats, reference: Floats) -> tuple[Floats, Floats]:
    """λ and R such that reference = R Rᵀ and matrix = R diag(λ) Rᵀ."""
    root = np.linalg.cholesky(regularised(reference, 1e-200))
    inverse = np.linalg.inv(root)
    ratios, axes = np.linalg.eigh(inverse @ matrix @ inverse.T)
    return ratios, root @ axes


def _at_least(matrix: Floats, floor: Floats) -> Floats:
    ratios, root = _relative(matrix, floor)
    return np.asarray(matrix + root * np.maximum(1 - ratios, 0) @ root.T)


def _hidden_by_clusters(full: Floats, influence: Floats, groups: Ints) -> Floats:
    """Σ A⁻¹ A_g A⁻¹ A_g A⁻¹, for A = Σ A_g = fullᵀ full and influence = full A⁻¹.

    That is what clusters g hide of the model's own noise, since the fit leans towards each.
    """
    order, sizes = np.argsort(groups), np.bincount(groups)
    p, firsts = full.shape[1], np.cumsum(sizes) - sizes
    hidden = np.zeros((p, p))
    for size in np.unique(sizes[sizes > 0]):
        rows = order[firsts[sizes == size, None] + np.arange(size)]
        u, across = influence[rows], full[rows].transpose(0, 2, 1)
        leaning = u @ across @ u if size < p else u @ (across @ u)
        hidden += u.reshape(-1, p).T @ leaning.reshape(-1, p)
    return (hidden + hidden.T) / 2


def bounded_covariance(
    covariance: Floats, unit: float, fit: PilotFit, rows: Rows, refined: bool
) -> Floats:
    """In every direction, at least what the model's own noise implies at the `fit`. Clusters can
    rightly give less, down to the part that they hide. An MMD under the default kernel also has
    at most a multiple of the likelihood's own sandwich on the rows that count.

    `covariance` is that of θ, whose coefficients are in this `unit`.
    """
    family, block, eta = fit.family, np.s_[int(fit.free_dispersion) :], fit.eta(rows)
    slopes = variances = fit.information_of(rows)
    if refined:
        slopes, variances = fit.taper(rows) * np.array(
            family.score_moments(eta, fit.dispersions(rows.covariates))
        )
    full = fit.columns(rows.covariates) * (unit * np.sqrt(slopes))[:, None]
    shares = rows.weights / rows.weights.sum()
    bread = np.linalg.inv(regularised(full.T * shares @ full, 1e-10))
    influence = full @ bread
    each = rows.unit_weights / rows.weights.sum()  # the share of one observation
    noise = variances / (slopes + 1e-300)
    if rows.groups is None:
        floor = influence.T * (shares * each * noise) @ influence
    else:
        roots = np.sqrt(shares)[:, None]
        floor = _hidden_by_clusters(roots * full, roots * influence, rows.groups)
        floor *= np.average(noise, weights=shares * slopes + 1e-300) / rows.size
    floor += 1e-9 * np.diag(np.diag(bread)) / rows.size

    covariance = covariance.copy()
    if not refined and fit.user_kernel is None and fit.kernel_x is None and fit.tapered:
        mean = family.mean(eta)
        residuals = np.where(slopes > 1e-100, rows.values[:, 0] - mean, 0)
        residuals *= np.sqrt(slopes) / family.slope(mean)
        # A row of leverage h hides that share of its noise, and the model's own stands in for it.
        hidden = np.einsum("ij,ij->i", influence, full) * each
        ceiling = rows.score_covariance(influence * residuals[:, None])
        ceiling = _at_least(ceiling + influence.T * (shares * each * hidden) @ influence, floor)
        ratios, root = _relative(covariance[block, block], _LARGEST_RATIO * ceiling)
        shrink = root / np.sqrt(np.maximum(ratios, 1)) @ np.linalg.inv(root)
        covariance[block] = shrink @ covariance[block]
        covariance[:, block] = covariance[:, block] @ shrink.T
    covariance[block, block] = _at_least(covariance[block, block], floor)
    return covariance
