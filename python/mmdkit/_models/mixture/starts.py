"""Robust coordinates and one-component starts, from equally weighted rows."""

from dataclasses import replace

import numpy as np

from ..._data.coordinates import Coordinates
from ..._data.rows import Rows
from ..._input.marks import MEASURED
from ..._measurement.sites import with_even_bars
from ..._measurement.trend import gaps
from ..._resistant.background import MOST_OUTLIERS
from ..._resistant.design import Design, least_squares, leverage_weights, whiten
from ..._resistant.remoteness import Remoteness
from ..._resistant.scale import centre_and_scale, grid_step, mad, median
from ..._resistant.trimmed import trimmed_regression
from ..._typing import Bools, Floats
from .likelihood import ROUGH, NoisyMixture
from .parameters import Mixture

# A likelihood blurred by this share of a grid's step gains nothing from a spike on a grid point.
_GRID_BLUR = 0.4
_WIDEST = 1e3  # in sds: how far a row can stretch the first component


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


def measured_cells(rows: Rows) -> Bools:
    """(n, d): the cells that are no limit and no gap, marked as one or by a huge error bar."""
    measured = (
        np.ones(rows.values.shape, bool) if rows.marks is None else rows.marks.kinds == MEASURED
    )
    if rows.noise is not None and rows.varied_noise:
        for j, sds in enumerate((rows.noise.bars.sds * rows.noise.sizes).T):
            if (at := np.flatnonzero(measured[:, j])).size:
                measured[at, j] = ~gaps(rows.values[at, j], sds[at])
    return measured


def hot_deck(rows: Rows) -> Rows:
    """With other rows' values in the gaps, so that each column keeps its own law."""
    if rows.marks is None:
        return rows
    values, rng = rows.values.copy(), np.random.default_rng(0)
    for column, empty in zip(values.T, rows.marks.gaps.T, strict=True):
        if empty.any() and not empty.all():
            column[empty] = rng.choice(np.sort(column[~empty]), empty.sum())
    return replace(rows, values=values)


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
    spread = np.maximum(mad(residuals - centre), resolution)
    return centre, spread if sds is None else np.maximum(spread, median(sds)), resolution


def _latent_spreads(coordinates: Coordinates, rows: Rows) -> Floats:
    """The variances in z that noise leaves for the true values, out of one."""
    return np.maximum(1 - coordinates.typical_noise(rows), 0.1)


def mixture_start(rows: Rows) -> NoisyMixture:
    d, columns = rows.values.shape[1], []
    for j, measured in enumerate(measured_cells(rows).T):
        column = rows.select(np.array([j])) if d > 1 else rows
        column = (
            column
            if measured.all() or not measured.any()
            else column.take(np.flatnonzero(measured))
        )
        scale = centre_and_scale(column.values)[1]
        centre, spread, resolution = _standardise(column, column.values, scale)
        columns.append([centre, np.maximum(spread, scale), resolution])
    centre, spread, resolution = np.hstack(columns)
    coordinates = Coordinates.without_covariates(centre, np.diag(1 / spread), resolution)
    mixture = Mixture(np.ones(1), np.zeros((1, d)), np.eye(d)[None], np.empty(0), coordinates.shift)
    return NoisyMixture(coordinates, mixture, _latent_spreads(coordinates, rows))


def _line_start(rows: Rows, exact: Design, slopes: Floats, kept: Floats) -> NoisyMixture:
    """In (x, residual) coordinates, for slopes on the noisy and then the exact covariates.

    `kept` is one for the rows on that line. The far ones among them have no say in the coordinates.
    """
    m, u = rows.values.shape[1] - 1, exact(rows.covariates)
    origin, scales = centre_and_scale(rows.values)
    weights = kept * leverage_weights(np.hstack([rows.values[:, :m], rows.covariates]))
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
    coordinates = Coordinates(
        origin, shear / spread[:, None], shift, exact.centre, exact.basis, resolution
    )

    z = coordinates.apply(rows).values[:, :m]
    mean = weights @ z / weights.sum()
    trusted = (z - mean) * np.sqrt(weights / weights.sum())[:, None]
    whitening = np.eye(m + 1)
    whitening[:m, :m] = np.linalg.inv(np.linalg.cholesky(trusted.T @ trusted + 0.01 * np.eye(m)))
    coordinates = coordinates.then(np.tril(whitening))
    z, line = (
        np.clip(z[kept > 0] @ whitening[:m, :m].T, -_WIDEST, _WIDEST),
        np.append(np.zeros(m + 1), 0.5),
    )
    mean = z.mean(axis=0)
    covariance = 0.8 * (z - mean).T @ (z - mean) / len(z) + 0.01 * np.eye(m)
    mixture = Mixture(np.ones(1), mean[None], covariance[None], line, 0 * shift)
    return NoisyMixture(coordinates, mixture, _latent_spreads(coordinates, rows))


def covariate_start(rows: Rows, exact: Design) -> NoisyMixture:
    """As `mixture_start`, for columns whose means are linear in exact covariates."""
    u, values = exact(rows.covariates), hot_deck(rows).values
    design = np.column_stack([np.ones(len(u)), u])
    shift = least_squares(
        design, values - median(values), leverage_weights(np.hstack([values, u]))
    )[1:].T
    law = mixture_start(replace(rows, values=rows.values - u @ shift.T))
    coordinates = replace(law.coordinates, shift=shift, centre=exact.centre, basis=exact.basis)
    return replace(law, coordinates=coordinates, mixture=replace(law.mixture, shift=0 * shift))


def _on_central_rows(law: NoisyMixture, rows: Rows) -> NoisyMixture:
    """Limits on y flatten a line through the complete rows, which may then reach a clump that the
    true line misses. So it is refitted, limits and all, to the rows with ordinary covariates."""
    X = np.hstack([hot_deck(rows).values[:, :-1], rows.covariates])
    distances, rows = Remoteness.around(X).distance(X), with_even_bars(rows)
    central = rows.take(np.flatnonzero(distances <= np.quantile(distances, 1 - MOST_OUTLIERS)))
    start = law.parametrisation.estimate(law.theta, np.array([-np.log(len(rows))]))
    found = law.native(central, law.nodes(rows, ROUGH), robust=True).climb(
        start, MOST_OUTLIERS, rows.row_weight, 20, 0.5, np.empty(0, np.intp), None
    )
    line, shift = law.at(found.at).mixture.line, law.at(found.at).mixture.shift
    return replace(law, mixture=replace(law.mixture, line=line, shift=shift)).with_background(rows)


def regression_starts(rows: Rows, exact: Design) -> list[NoisyMixture]:
    """A high-breakdown start, and those least-squares starts that lead elsewhere.

    Trimming can settle on one cluster of x, where noise hides the slope that joins the clusters;
    all rows together show it. It can also be caught by a tight clump of outliers, which the rows
    with ordinary covariates leave out.
    """
    table, measured = np.hstack([rows.values, rows.covariates]), measured_cells(rows)
    centre, scale = centre_and_scale(table)
    usable = (np.abs(table - centre) / 1e30 < scale).all(axis=1)
    choices = (usable & measured.all(axis=1), usable & measured[:, -1], usable)
    usable = next((rows for rows in choices if rows.sum() >= 3 * table.shape[1]), usable)
    given, rows = rows, hot_deck(rows).take(np.flatnonzero(usable))
    y, n = rows.values[:, -1], len(rows)
    X = np.hstack([rows.values[:, :-1], rows.covariates])
    design = whiten(X) if rows.values.shape[1] > 1 else exact
    coef, residuals = trimmed_regression(X, y, design)
    spread = mad(residuals)
    y = y - median(y)
    kept = np.abs(residuals) <= 3 * spread + 1e-9 * np.abs(y)
    starts, tried = [_line_start(rows, exact, design.basis @ coef[1:], kept.astype(float))], [coef]

    full = np.column_stack([np.ones(n), design(X)])
    distances = ((full - median(full)) ** 2).sum(axis=1)
    margin = spread + starts[0].coordinates.resolution[-1]
    for weights in (np.ones(n), 1.0 * (distances <= np.sort(distances)[3 * n // 5])):
        if (
            weights.sum() < 2 * len(coef)
            or (weights * (distances + np.abs(y) / margin)).max() > 1e18
        ):
            continue
        plain = least_squares(full, y, weights)
        moves = full[:, 1:] @ (plain - np.array(tried))[:, 1:].T
        if (np.mean(np.abs(moves - median(moves)) > 2 * margin, axis=0) > 0.02).all():
            starts.append(_line_start(rows, exact, design.basis @ plain[1:], weights))
            tried.append(plain)
    if given.marks is not None and given.marks.limits[:, -1].any():
        starts.insert(0, _on_central_rows(starts[0], given))
    return starts
