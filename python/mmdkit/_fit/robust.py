"""High-breakdown locations, scales and regressions, for standardising and for starts.

All take equally weighted rows: see `Rows.evenly_weighted`.
"""

from dataclasses import dataclass

import numpy as np

from .._typing import Bools, Floats
from .rows import sample_positions

_MAD_TO_SD = 1.482602218505602
_TRIMMED_ROWS = 400


def median(values: Floats) -> Floats:
    """Along the first axis. It has a fraction of `np.median`'s fixed cost."""
    ordered = np.sort(values, axis=0)
    return np.asarray(ordered[(len(values) - 1) // 2] / 2 + ordered[len(values) // 2] / 2)


def centre_and_scale(values: Floats) -> tuple[Floats, Floats]:
    """Each column's median and a positive scale, which is the sd for normal data."""
    centre = median(values)
    deviations = np.abs(values - centre)
    scale = _MAD_TO_SD * median(deviations)
    for j in np.flatnonzero(scale == 0):  # most values tie
        others = deviations[deviations[:, j] > 0, j]
        scale[j] = median(others) if others.size else abs(centre[j]) or 1.0
    return centre, scale


def grid_step(values: Floats) -> float:
    """The spacing of a column that was rounded to a grid, or zero.

    A column that is constant but for a few rows is not a grid: those rows are outliers.
    """
    gaps = np.diff(np.sort(values))
    edges = np.flatnonzero(gaps)
    runs = np.diff(edges, prepend=-1, append=len(gaps))
    if len(edges) > 0.7 * len(values) or runs.max() > 0.9 * len(values):
        return 0.0
    multiples = gaps[edges] / np.maximum(gaps[edges].min(), 1e-15 * gaps[edges])
    on_grid = np.mean(np.abs(multiples - np.round(multiples)) < 0.01) > 0.9
    return float(gaps[edges].min()) if on_grid and np.mean(multiples < 1.5) >= 0.5 else 0.0


@dataclass(frozen=True)
class Design:
    """Covariates made centred and uncorrelated: (X − centre) @ basis."""

    centre: Floats  # (p,)
    basis: Floats  # (p, rank)
    collinear: Bools  # (p,): columns whose coefficients the data cannot determine

    def __call__(self, X: Floats) -> Floats:
        return (X - self.centre) @ self.basis


def leverage_weights(X: Floats) -> Floats:
    """One for ordinary rows, and the inverse squared distance for far ones."""
    centre, scale = centre_and_scale(X)
    distance = np.sqrt(np.minimum(np.abs((X - centre) / scale), 1e100) ** 2 @ np.ones(X.shape[1]))
    return np.asarray(1 / np.maximum(distance / (2 + np.sqrt(X.shape[1])), 1) ** 2)


def whiten(X: Floats, weights: Floats | None = None) -> Design:
    """Far rows are pulled in and not dropped, so a rare dummy keeps its column."""
    if X.shape[1] == 0:
        return Design(np.zeros(0), np.zeros((0, 0)), np.zeros(0, dtype=bool))
    shares = leverage_weights(X) * (1 if weights is None else weights)
    shares /= shares.sum()
    middle, spread = centre_and_scale(X)
    standard = np.clip((X - middle) / spread, -1e100, 1e100)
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


def regularised(gram: Floats, ridge: float) -> Floats:
    """With a ridge that grows with the diagonal, or one very far row would round it away."""
    return np.asarray(gram + np.diag(ridge + 1e-13 * np.diag(gram)))


def least_squares(design: Floats, y: Floats, weights: Floats) -> Floats:
    """For a whitened design. A direction that the weighted rows do not span gets zero."""
    weighted = design.T * weights
    gram = weighted @ design
    return np.asarray(np.linalg.solve(regularised(gram, 1e-12), weighted @ y))


def _concentrate(design: Floats, y: Floats, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
    """Refit each row of `coefs` to its better half of the data. Also gives the trimmed losses."""
    n, p = design.shape
    kept = min((n + p + 1) // 2, n)
    products = (design[:, :, None] * np.column_stack([design, y])[:, None, :]).reshape(n, -1)
    for step in range(steps + 1):
        squares = (y - coefs @ design.T) ** 2
        best = np.partition(squares, kept - 1, axis=1)[:, :kept]
        if step < steps:
            sums = ((squares <= best[:, -1:]) @ products).reshape(-1, p, p + 1)
            coefs = _solve_batch(sums[:, :, :p], sums[:, :, p])
    return coefs, best.sum(axis=1)


def _solve_batch(grams: Floats, moments: Floats) -> Floats:
    ridge = 1e-12 * (np.einsum("sii->si", grams) + 1)[:, :, None] * np.eye(grams.shape[1])
    return np.asarray(np.linalg.solve(grams + ridge, moments[:, :, None])[:, :, 0])


def trimmed_regression(X: Floats, y: Floats, design: Design) -> tuple[Floats, Floats]:
    """Least trimmed squares (Rousseeuw & Van Driessen 2006), then a refit to its inliers.

    Returns the intercept and coefficients on `design(X)`, and the residuals.
    """
    full = np.column_stack([np.ones(len(X)), np.clip(design(X), -1e50, 1e50)])
    n, p = full.shape
    centre, scale = centre_and_scale(y[:, None])
    target = np.clip((y - centre) / scale, -1e50, 1e50)
    count = max(_TRIMMED_ROWS, 10 * p)
    some = slice(None) if n <= count else sample_positions(n, count)
    rows, values = full[some], target[some]

    # Enough random subsets of p rows that one is likely clean under 25% outliers, up to a limit;
    # and two starts that do not rely on luck, from the rows nearest the centre in X and in y.
    n_subsets = int(np.clip(10 / 0.75 ** min(p, 30), 24, 300)) if p <= 30 else 0
    subsets = np.random.default_rng(0).integers(len(rows), size=(n_subsets, p))
    transposed = rows[subsets].transpose(0, 2, 1)
    starts = [
        _solve_batch(transposed @ rows[subsets], (transposed @ values[subsets, None])[..., 0])
    ]
    for distance in ((rows**2).sum(axis=1), np.abs(values)):
        near = np.where(distance <= median(distance), 1.0, 0.0)
        starts.append(least_squares(rows, values, near)[None])
    coefs, losses = _concentrate(rows, values, np.vstack(starts), steps=1)
    coefs, losses = _concentrate(rows, values, coefs[np.argsort(losses)[:4]], steps=3)
    residuals = target - full @ coefs[np.argmin(losses)]

    # Trimming can drop every row of a rare dummy. Its rows get their own median first.
    adjusted = residuals.copy()
    for column in (X - median(X)).T:
        if 0 < np.count_nonzero(column) <= n / 2:
            adjusted -= column * median(adjusted[column != 0] / column[column != 0])
    for _ in range(2):
        # The median of n − p residuals, since p of them can be fitted exactly.
        spread = _MAD_TO_SD * np.sort(np.abs(adjusted))[min((n + p) // 2, n - 1)]
        coef = least_squares(full, target, 1.0 * (np.abs(adjusted) <= 3 * spread + 1e-10))
        adjusted = target - full @ coef
    coef *= scale
    coef[0] += centre[0]
    return coef, adjusted * scale
