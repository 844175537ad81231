"""Bounds on the sandwich covariance of a regression's coefficients.

With few rows behind a coefficient the sandwich is noisy. Its middle collapses if the fit passes
through them, and its ends explode if they lie where the loss is flat.
"""

import numpy as np

from ..._data.rows import Rows
from ..._resistant.design import regularised
from ..._typing import Floats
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


def bounded_covariance(covariance: Floats, unit: float, fit: PilotFit, rows: Rows) -> Floats:
    """In every direction, at least the inverse Fisher information at the `fit`. Under the default
    kernel, also at most a multiple of the likelihood's own sandwich on the rows that count.

    `covariance` is that of θ, whose coefficients are in this `unit`.
    """
    family, block = fit.family, np.s_[int(fit.free_dispersion) :]
    information = fit.information_of(rows)
    full = fit.design.with_intercept(rows.covariates) * (unit * np.sqrt(information))[:, None]
    weights = rows.weights / rows.weights.sum()
    bread = np.linalg.inv(regularised(full.T * weights @ full, 1e-10))
    influence = full @ bread
    each = rows.unit_weights / rows.weights.sum()  # the weight of one observation
    shares = weights * each
    floor = influence.T * shares @ influence + 1e-9 * shares.sum() * np.diag(np.diag(bread))

    covariance = covariance.copy()
    if fit.user_kernel is None and fit.kernel_x is None and fit.tapered:
        mean = family.mean(np.clip(fit.eta(rows), *family.limits))
        residuals = np.where(information > 1e-100, rows.values[:, 0] - mean, 0)
        residuals *= np.sqrt(information) / family.slope(mean)
        # A row of leverage h hides that share of its noise, and the model's own stands in for it.
        squares = residuals**2 + np.einsum("ij,ij->i", influence, full) * each
        ceiling = _at_least(influence.T * (shares * squares) @ influence, floor)
        ratios, root = _relative(covariance[block, block], _LARGEST_RATIO * ceiling)
        shrink = root / np.sqrt(np.maximum(ratios, 1)) @ np.linalg.inv(root)
        covariance[block] = shrink @ covariance[block]
        covariance[:, block] = covariance[:, block] @ shrink.T
    covariance[block, block] = _at_least(covariance[block, block], floor)
    return covariance
