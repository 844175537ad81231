"""Robust frames and one-component starts, for the search to grow. Rows are equally weighted."""

import numpy as np

from .._fit.robust import (
    Design,
    centre_and_scale,
    grid_step,
    least_squares,
    leverage_weights,
    median,
    trimmed_regression,
    whiten,
)
from .._fit.rows import Rows
from .._typing import Floats
from .frame import Frame
from .state import Latent

# A likelihood blurred by this share of a grid's step gains nothing from a spike on a grid point.
_GRID_BLUR = 0.4


def _resolution(measured: Floats, residuals: Floats, sds: Floats | None, scale: float) -> float:
    """An sd well under any real structure in a column, yet above its rounding."""
    ordered = np.sort(residuals)
    lag = max(len(ordered) // 20, 1)
    spacings = ordered[lag:] - ordered[:-lag]
    spacings = np.sort(spacings[spacings > 0])
    local = min(spacings[len(spacings) // 4], scale) if spacings.size else 1e-6 * scale
    # Error bars as large as the rounding blur it enough.
    blur = (_GRID_BLUR * grid_step(measured)) ** 2 - (0 if sds is None else sds.min() ** 2)
    rounding = 4e-16 * np.abs(median(measured)) + 1e-13 * scale
    return float(max(np.sqrt(max(blur, 0)), 1e-3 * local, rounding))


def _standardise(rows: Rows, residuals: Floats, scales: Floats) -> tuple[Floats, Floats, Floats]:
    """Each column's centre, spread and resolution. `scales` are the raw columns' spreads."""
    sds = None if rows.noise is None else rows.noise.bars.sds * rows.noise.sizes
    resolution = np.array(
        [
            _resolution(
                rows.values[:, j], residuals[:, j], None if sds is None else sds[:, j], scale
            )
            for j, scale in enumerate(scales)
        ]
    )
    centre = median(residuals)
    spread = np.maximum(1.4826 * median(np.abs(residuals - centre)), resolution)
    if sds is not None:
        spread = np.maximum(spread, median(sds))
    return centre, spread, resolution


def mixture_start(rows: Rows) -> tuple[Frame, Latent]:
    d = rows.values.shape[1]
    scales = centre_and_scale(rows.values)[1]
    centre, spread, resolution = _standardise(rows, rows.values, scales)
    spread = np.maximum(spread, scales)
    frame = Frame(
        centre, np.diag(1 / spread), np.zeros((d, 0)), np.zeros(0), np.zeros((0, 0)), resolution
    )
    return frame, Latent(np.ones(1), np.zeros((1, d)), np.eye(d)[None], np.empty(0), frame.shift)


def _line_start(rows: Rows, exact: Design, slopes: Floats, weights: Floats) -> tuple[Frame, Latent]:
    """A frame in (x, residual) coordinates, for slopes on the noisy and then the exact covariates.

    `weights` says how far to trust each row's covariates.
    """
    m, u = rows.values.shape[1] - 1, exact(rows.covariates)
    origin, scales = centre_and_scale(rows.values)
    centred = rows.values - origin
    shift = np.zeros((m + 1, u.shape[1]))
    if shift.size:
        design = np.column_stack([np.ones(len(u)), u])
        shift[:m] = least_squares(design, centred[:, :m], weights)[1:].T
        shift[m] = slopes[:m] @ shift[:m] + least_squares(
            u, (rows.covariates - exact.centre) @ slopes[m:], leverage_weights(u)
        )
    shear = np.eye(m + 1)
    shear[m, :m] = -slopes[:m]
    residuals = (centred - u @ shift.T) @ shear.T
    # Rounding in x reaches the residual through the slopes.
    scales[m] += 1e-3 * np.abs(slopes) @ np.abs(np.append(origin[:m], exact.centre))
    centre, spread, resolution = _standardise(rows, residuals, scales)
    spread[:m] = np.maximum(spread[:m], 1e-3 * scales[:m])
    origin += centre
    origin[m] += slopes[:m] @ centre[:m]
    frame = Frame(origin, shear / spread[:, None], shift, exact.centre, exact.basis, resolution)

    z = frame.apply(rows).values[:, :m]
    mean = weights @ z / weights.sum()
    trusted = (z - mean) * np.sqrt(weights / weights.sum())[:, None]
    covariance = 0.8 * trusted.T @ trusted + 0.01 * np.eye(m)
    line = np.append(np.zeros(m + 1), 0.5)
    return frame, Latent(np.ones(1), mean[None], covariance[None], line, 0 * shift)


def regression_starts(rows: Rows, exact: Design) -> list[tuple[Frame, Latent]]:
    """A high-breakdown start, and those least-squares starts that lead elsewhere.

    Trimming can settle on one cluster of x, where noise hides the slope that joins the clusters;
    all rows together show it. It can also be caught by a tight clump of outliers, which the rows
    with ordinary covariates leave out.
    """
    table = np.hstack([rows.values, rows.covariates])
    centre, scale = centre_and_scale(table)
    rows = rows.take(
        np.flatnonzero((np.abs(table - centre) / 1e30 < scale).all(axis=1))
    )  # no overflow
    y, n = rows.values[:, -1], len(rows)
    X = np.hstack([rows.values[:, :-1], rows.covariates])
    design = whiten(X) if rows.values.shape[1] > 1 else exact
    coef, residuals = trimmed_regression(X, y, design)
    spread = 1.4826 * median(np.abs(residuals))
    trust, y = leverage_weights(X), y - median(y)
    kept = np.abs(residuals) <= 3 * spread + 1e-9 * np.abs(y)
    starts, tried = [_line_start(rows, exact, design.basis @ coef[1:], trust * kept)], [coef]

    full = np.column_stack([np.ones(n), design(X)])
    distances = ((full - median(full)) ** 2).sum(axis=1)
    margin = spread + starts[0][0].resolution[-1]
    for weights in (np.ones(n), 1.0 * (distances <= np.sort(distances)[3 * n // 5])):
        if (
            weights.sum() < 2 * len(coef)
            or (weights * (distances + np.abs(y) / margin)).max() > 1e18
        ):
            continue
        plain = least_squares(full, y, weights)
        gaps = full[:, 1:] @ (plain - np.array(tried))[:, 1:].T
        if (np.mean(np.abs(gaps - median(gaps)) > margin, axis=0) > 0.1).all():
            starts.append(_line_start(rows, exact, design.basis @ plain[1:], weights))
            tried.append(plain)
    return starts
