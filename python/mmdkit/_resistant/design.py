"""Whitened covariates, leverage and least squares."""

from dataclasses import dataclass

import numpy as np

from .._data.coordinates import clip_far
from .._typing import Bools, Floats
from .scale import centre_and_scale


@dataclass(frozen=True)
class Design:
    """Covariates made centred and uncorrelated: (X − centre) @ basis."""

    centre: Floats  # (p,)
    basis: Floats  # (p, rank)
    collinear: Bools  # (p,): columns whose coefficients the data cannot determine

    def __call__(self, X: Floats) -> Floats:
        return (X - self.centre) @ self.basis

    def with_intercept(self, X: Floats) -> Floats:
        full = np.ones((len(X), 1 + self.basis.shape[1]))
        full[:, 1:] = clip_far(self(X))
        return full


def leverage_weights(X: Floats) -> Floats:
    """One for ordinary rows, and the inverse squared distance for far ones."""
    centre, scale = centre_and_scale(X)
    distance = np.sqrt(clip_far((X - centre) / scale) ** 2 @ np.ones(X.shape[1]))
    return np.asarray(1 / np.maximum(distance / (2 + np.sqrt(X.shape[1])), 1) ** 2)


def whiten(X: Floats, weights: Floats | None = None) -> Design:
    """Far rows are pulled in and not dropped, so a rare dummy keeps its column."""
    if X.shape[1] == 0:
        return Design(np.zeros(0), np.zeros((0, 0)), np.zeros(0, dtype=bool))
    shares = leverage_weights(X) * (1 if weights is None else weights)
    shares /= shares.sum()
    middle, spread = centre_and_scale(X)
    standard = clip_far((X - middle) / spread)
    mean = shares @ standard
    centre, scaled = middle + spread * mean, (standard - mean) * np.sqrt(shares)[:, None]
    scale = np.linalg.norm(scaled, axis=0)
    varies = scale * spread > 1e-15 * np.abs(centre)
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=varies)
    _, singular, directions = np.linalg.svd(scaled * inverse, full_matrices=False)
    inverse /= spread
    # Columns that are collinear but for the rounding of their own values count as collinear.
    kept = singular > max(1e-9, 1e-15 * np.max(np.abs(centre) * inverse))
    directions = directions[kept]
    collinear = (directions**2).sum(axis=0) < 1 - 1e-6
    return Design(centre, inverse[:, None] * directions.T / singular[kept], collinear)


def regularised(gram: Floats, ridge: Floats | float) -> Floats:
    """With a ridge that grows with the diagonal, or one very far row would round it away."""
    return np.asarray(gram + np.diag(ridge + 1e-13 * np.diag(gram)))


def least_squares(design: Floats, y: Floats, weights: Floats) -> Floats:
    """For a whitened design. A direction that the weighted rows do not span gets zero."""
    weighted = design.T * weights
    gram = weighted @ design
    return np.asarray(np.linalg.solve(regularised(gram, 1e-12), weighted @ y))


def leverages(full: Floats, information: Floats, weights: Floats) -> Floats:
    """Iᵢ xᵢᵀ (Σ wⱼ Iⱼ xⱼ xⱼᵀ)⁻¹ xᵢ: the variance of a fitted value over that of its response."""
    inverse = np.linalg.inv(regularised((full.T * (information * weights)) @ full, 1e-10))
    return np.asarray(information * np.abs(np.einsum("ij,ij->i", full @ inverse, full)))
