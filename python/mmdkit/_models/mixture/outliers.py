"""Places rows in the background of outliers, about a latent mixture or a line.

Distances are under N(0, diag(spreads)) in z, with each row's noise added. A line has rings in its
residual alone, since a far x on the line is no outlier.
"""

import numpy as np

from ..._data.coordinates import Coordinates
from ..._data.rows import Rows
from ..._measurement.measurement import with_bars_times
from ..._measurement.sites import Unseen, column_units, nearest_residuals
from ..._resistant.background import HOLLOW, background_cells, heavy_tailed
from ..._typing import Bools, Floats, Ints


def line_residuals(
    coordinates: Coordinates, rows: Rows, z: Floats, spreads: Floats
) -> tuple[Floats, Floats, Floats]:
    """The residuals given the measured x and their variances, (n, 1), and the variances of x."""
    variances = spreads if rows.noise is None else spreads + coordinates.noise_variances(rows.noise)
    residuals, own = z[:, -1:], variances[:, -1:]
    if rows.noise is not None and z.shape[1] > 1:
        # Noise in x is also in the residual, and the measured x tells a part of it.
        shared = coordinates.noise_covariances(rows.noise, coordinates.map[-1:])[:, :-1]
        gains = shared / variances[:, :-1]
        told = np.einsum("ij,ij->i", *np.broadcast_arrays(gains, shared))[:, None]
        trust = 1 / np.maximum(told / (0.9 * own), 1)  # columns of x are taken as independent
        residuals = residuals - trust * np.einsum("ij,ij->i", gains, z[:, :-1])[:, None]
        own = own - trust * told
    return residuals, own, variances[:, :-1]


def _complete(
    coordinates: Coordinates, rows: Rows, z: Floats, spreads: Floats, line: bool
) -> tuple[Ints, Floats]:
    if not line or z.shape[1] == 1:
        noise = 0 if rows.noise is None else coordinates.noise_variances(rows.noise)
        return background_cells(z, spreads + noise)
    residuals, own, variances = line_residuals(coordinates, rows, z, spreads)
    cells, log_density = background_cells(residuals, own)
    return cells, log_density + heavy_tailed(z[:, :-1], variances)


def by_dimension(residuals: Floats, seen: Bools) -> list[tuple[Ints, Floats]]:
    """The rows that have each number of residuals, and those residuals."""
    counts = seen.sum(axis=1)
    groups = (np.flatnonzero(counts == count) for count in range(1, seen.shape[1] + 1))
    return [(at, residuals[at][seen[at]].reshape(len(at), -1)) for at in groups if at.size]


def _incomplete(
    coordinates: Coordinates, rows: Rows, z: Floats, spreads: Floats, line: bool
) -> tuple[Ints, Floats]:
    """The rings have as many dimensions as the row has residuals."""
    assert rows.marks is not None
    (n, d), units, skews = z.shape, column_units(coordinates), rows.marks.skews
    if skews is not None:  # the longer side, or its own tail would look like outliers
        rows = with_bars_times(rows, 1 + np.abs(skews))
    law = Unseen.under(-z, spreads[:, :, None] * np.eye(d), rows, coordinates)
    cells = np.zeros(n, dtype=np.intp)
    log_density = np.full(n, np.log(np.abs(np.diag(coordinates.inverse)) / units).sum())
    if line:
        residuals, seen, log_width = nearest_residuals(law, rows, range(d - 1))
        log_density += log_width
        for at, own in by_dimension(residuals, seen):
            log_density[at] += heavy_tailed(own, np.ones_like(own[:1]))
    residuals, seen, log_width = nearest_residuals(law, rows, range((d - 1) * line, d))
    log_density += log_width + np.log(HOLLOW) * ~seen.any(axis=1)
    for at, own in by_dimension(residuals, seen):
        cells[at], heights = background_cells(own, np.ones_like(own[:1]))
        log_density[at] += heights
        if own.shape[1] == 1 < seen.shape[1]:  # both sides share the ring
            log_density[at] -= np.log(2) * (cells[at] > 0)
            cells[at] = (cells[at] + 1) // 2
    return cells, log_density


def placed(
    coordinates: Coordinates, rows: Rows, z: Floats, spreads: Floats, line: bool
) -> tuple[Ints, Floats]:
    """Each row's cell, and its log density there. `spreads` is (n or 1, d)."""
    cells, log_density = _complete(coordinates, rows, z, spreads, line)
    if rows.marks is not None and (at := np.flatnonzero(rows.marks.touched)).size:
        own = spreads[at] if len(spreads) > 1 else spreads
        cells[at], log_density[at] = _incomplete(coordinates, rows.take(at), z[at], own, line)
    return cells, log_density
