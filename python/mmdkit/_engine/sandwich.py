"""The sandwich covariance A⁻¹ B A⁻¹ of a minimum, and the curvature that the solvers borrow.

Inference is in φ, which is θ with variances in place of sds: a loss is flat in an sd of zero.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.csgraph import connected_components

from .._typing import Floats, Ints

# A direction whose curvature is below this share of the largest is flat.
_FLAT = 1e-7
# In a large model, parameters whose curvatures correlate less than this are taken apart.
_MANY, _INDEPENDENT = 200, 0.02
# In a likelihood, the model's own variance counts for this many rows beside B's excess over it.
_MODEL_ROWS = 25


@dataclass(frozen=True)
class Curvature:
    """Of a loss that is a mean over rows."""

    hessian: Floats  # A, in φ
    variability: Floats  # B: the covariance of the loss's gradient in φ
    gradient: Floats  # in φ
    stretch: Floats  # dφ/dθ
    units: Floats  # of φ, in which flatness is judged
    # For a likelihood: the number of observations. In every direction B is at least A over it.
    observations: float | None = None
    accuracy: float = _FLAT  # of A, as a share of its largest eigenvalue


@dataclass(frozen=True)
class Sandwich:
    covariance: Floats  # of φ
    flat: Floats  # (p, k): directions there in which the loss does not change
    stretch: Floats  # dφ/dθ
    inverse_root: Floats  # R, with R Rᵀ the inverse of a positive definite Hessian in θ
    stderr: Floats  # of θ, kept above zero, as a yardstick for convergence


def _inverse_root(matrix: Floats, units: Floats, floor: float) -> tuple[Floats, Floats]:
    """R with R Rᵀ = |matrix|⁻¹, and those of its columns along which the matrix is flat."""
    scaled = matrix * np.outer(units, units)
    root, failed = lapack.dpotrf(scaled)
    if not failed:
        root = lapack.dtrtri(root)[0]
        if floor * np.einsum("ij,ij->", root, root) * np.trace(scaled) < np.sqrt(len(root)):
            return units[:, None] * root, root[:, :0]
    eigenvalues, vectors = np.linalg.eigh(scaled)
    largest = max(np.abs(eigenvalues).max(), 1e-100)
    shares, vectors = np.abs(eigenvalues) / largest, units[:, None] * vectors
    return vectors / np.sqrt(np.maximum(shares, floor) * largest), vectors[:, shares < _FLAT]


def _independent_groups(hessian: Floats) -> list[Ints]:
    if len(hessian) < _MANY:
        return [np.arange(len(hessian))]
    scale = np.sqrt(_INDEPENDENT * np.abs(np.diag(hessian)))
    count, labels = connected_components(np.abs(hessian) > np.outer(scale, scale), directed=False)
    return [np.flatnonzero(labels == group) for group in range(count)]


def sandwich(
    at: Curvature, sds: Ints, inflation: float, least_stderr: Floats, n_groups: int | None = None
) -> Sandwich:
    """`inflation` multiplies the covariance, for the degrees of freedom that the fit has used."""
    p = len(at.gradient)
    covariance, inverse_root, flats = np.zeros((p, p)), np.zeros((p, p)), []
    stretch, is_sd = at.stretch.copy(), np.zeros(p, dtype=bool)
    is_sd[sds] = True
    for group in _independent_groups(at.hessian):
        block = np.ix_(group, group) if len(group) < p else np.s_[:, :]
        hessian, units = at.hessian[block], at.units[group]
        root, flat = _inverse_root(hessian, units, _FLAT)
        middle = root.T @ at.variability[block] @ root
        if at.observations is not None:
            variances, axes = np.linalg.eigh(middle)
            n = at.observations
            excess = n * variances - 1
            if n_groups is None:
                excess = np.maximum(excess, 0) * n / (n + _MODEL_ROWS)
            else:  # clusters do move B from A, either way, but a few of them can collapse it
                excess = np.maximum(excess, excess * n_groups / (n_groups + _MODEL_ROWS))
            root = root @ axes * np.sqrt(inflation * (1 + excess) / n)
            covariance[block] = root @ root.T
        else:
            covariance[block] = root @ (inflation * (middle + middle.T) / 2) @ root.T
        flats.append(np.zeros((p, flat.shape[1])))
        flats[-1][group] = flat

        # Within a standard error of zero, an sd moves on the scale of that error's square root.
        own = is_sd[group]
        errors = np.sqrt(np.minimum(np.sqrt(np.abs(np.diag(covariance)[group])), units))
        stretch[group] = np.where(own, np.maximum(stretch[group], errors), 1)
        hessian = hessian * np.outer(stretch[group], stretch[group])
        hessian += np.diag(2 * own * np.abs(at.gradient[group]))
        inverse_root[block] = _inverse_root(hessian, units ** (1 - own / 2), at.accuracy)[0]
    stderr = np.maximum(np.sqrt(np.abs(np.diag(covariance))) / stretch, least_stderr)
    return Sandwich(covariance, np.hstack(flats), stretch, inverse_root, stderr)
