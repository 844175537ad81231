"""Least trimmed squares, for equally weighted rows."""

import numpy as np

from .._data.coordinates import clip_far
from .._data.rows import sample_positions
from .._typing import Floats
from .design import Design, least_squares
from .scale import MAD_TO_SD, centre_and_scale, median

_TRIMMED_ROWS = 400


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
    full = design.with_intercept(X)
    n, p = full.shape
    centre, scale = centre_and_scale(y[:, None])
    target = clip_far((y - centre) / scale)
    count = max(_TRIMMED_ROWS, 10 * p)
    picks = slice(None) if n <= count else sample_positions(n, count)
    rows, values = full[picks], target[picks]

    # Enough random subsets of p rows that several are clean under 30% outliers, up to a limit;
    # and two starts that do not rely on luck, from the rows nearest the centre in X and in y.
    n_subsets = int(np.clip(15 / 0.7 ** min(p, 30), 24, 300)) if p <= 30 else 0
    few = len(rows) < 10 * p  # then many subsets are cheap, and a clean one can still fit badly
    n_subsets *= 4 if few and p <= 10 else 1
    subsets = np.random.default_rng(0).integers(len(rows), size=(n_subsets, p))
    transposed = rows[subsets].transpose(0, 2, 1)
    starts = [
        _solve_batch(transposed @ rows[subsets], (transposed @ values[subsets, None])[..., 0])
    ]
    for distance in ((rows**2).sum(axis=1), np.abs(values)):
        near = np.where(distance <= median(distance), 1.0, 0.0)
        starts.append(least_squares(rows, values, near)[None])
    coefs, losses = _concentrate(rows, values, np.vstack(starts), steps=1)
    coefs, losses = _concentrate(rows, values, coefs[np.argsort(losses)[:8]], steps=3)
    residuals = target - full @ coefs[np.argmin(losses)]

    # Trimming can drop every row of a rare dummy. Its rows get their own median first.
    adjusted = residuals.copy()
    for column in (X - median(X)).T:
        if 0 < np.count_nonzero(column) <= n / 2:
            adjusted -= column * median(adjusted[column != 0] / column[column != 0])
    for _ in range(2):
        # The median of n − p residuals, since p of them can be fitted exactly.
        spread = MAD_TO_SD * np.sort(np.abs(adjusted))[min((n + p) // 2, n - 1)]
        coef = least_squares(full, target, 1.0 * (np.abs(adjusted) <= 3 * spread + 1e-10))
        adjusted = target - full @ coef
    coef *= scale
    coef[0] += centre[0]
    return coef, adjusted * scale
