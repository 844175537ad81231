"""Cells that are not Gaussian measurements, as the core takes them; see cpp/simd/site_ops.hpp."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from .._data.coordinates import Coordinates, clip_far
from .._data.rows import Rows
from .._input.marks import GAP, LOWER, MEASURED, UPPER, Marks, marks_of
from .._typing import Bools, Floats
from ..noise._laws import Gaussian
from ..noise._quadrature import is_scale_mixture
from .measurement import with_bars_times
from .trend import Curve

Sites = tuple[Floats, Floats, Floats]
SPLIT, SMOOTH = 4, 5  # after which come the smooth upper and lower limits
_SOFT_LIMIT = 0.35  # the least bar of those, over its column's spread
_LOG_BAR, _SQUARED_BAR = 5, 6  # kinds of smooth law
_SHORTEST_SIDE = 1e-6  # of a split normal, over its mean bar


def check_skews(rows: Rows, noise_pairing: str) -> None:
    if rows.noise is None or not (split := np.atleast_1d(split_cells(rows).any(axis=0))).any():
        return
    if noise_pairing == "pooled":
        raise ValueError('err_plus needs each row\'s own error bars, so not noise_pairing="pooled"')
    laws = (law for law, used in zip(rows.noise.laws, split, strict=True) if used)
    if not all(isinstance(law, Gaussian) or is_scale_mixture(law) for law in laws):
        raise ValueError("err_plus needs Gaussian, Laplace or Student t noise")


def column_units(coordinates: Coordinates) -> Floats:
    """(d,): about each column's spread."""
    return np.asarray(np.linalg.norm(coordinates.inverse, axis=1))


def sides(rows: Rows) -> tuple[Floats, Floats]:
    """(n, d) each: the error bars downwards and upwards."""
    sds = np.broadcast_to(0.0 if rows.noise is None else rows.noise.bars.sds, rows.values.shape)
    if rows.marks is None or rows.marks.skews is None:
        return sds, sds
    skews = np.clip(rows.marks.skews, _SHORTEST_SIDE - 1, 1 - _SHORTEST_SIDE)
    return sds * (1 - skews), sds * (1 + skews)


def split_cells(rows: Rows) -> Bools:
    if rows.marks is None or rows.marks.skews is None:
        return np.zeros(rows.values.shape, dtype=bool)
    return np.asarray((rows.marks.skews != 0) & (rows.marks.kinds == MEASURED))


def without_response(rows: Rows) -> Rows:
    """With a gap in y's place."""
    marks = rows.marks or Marks(np.zeros(rows.values.shape, np.int8))
    last = np.arange(rows.values.shape[1]) == rows.values.shape[1] - 1
    marks = replace(marks, kinds=np.where(last, np.int8(GAP), marks.kinds))
    return replace(rows, values=np.where(last, 0, rows.values), marks=marks)


def _by_moments(rows: Rows, cells: Bools, others: Bools | bool) -> Rows:
    """With a Gaussian of the same mean and variance for the split normals of these cells. The
    `others` keep their bars."""
    assert rows.marks is not None and rows.marks.skews is not None
    (down, up), factors = sides(rows), np.sqrt(1 + (3 - 8 / np.pi) * rows.marks.skews**2)
    values = rows.values + np.sqrt(2 / np.pi) * (up - down) * cells
    return replace(with_bars_times(rows, np.where(cells, factors, others)), values=values)


def gaussian_part(rows: Rows) -> Rows:
    """Without the noise of the split normals that are sites. A limit's counts by its moments."""
    if rows.marks is None or rows.marks.skews is None:
        return rows
    return _by_moments(rows, rows.marks.limits, ~split_cells(rows))


def with_even_bars(rows: Rows, columns: Bools | bool = True) -> Rows:
    """For rough fits."""
    if rows.marks is None or rows.marks.skews is None:
        return rows
    marks = marks_of(rows.marks.kinds, np.where(columns, 0, rows.marks.skews))
    return replace(_by_moments(rows, ~rows.marks.gaps & columns, True), marks=marks)


def native_sites(rows: Rows, coordinates: Coordinates) -> Sites:
    """Each cell's numbers, each column's smooth law, and the map from z to the columns."""
    (n, d), units = rows.values.shape, column_units(coordinates)
    cells = np.zeros((n, d, 4))
    if rows.marks is not None:
        cells[..., 0] = rows.marks.kinds
        if (split := split_cells(rows)).any():
            cells[..., 0] += SPLIT * split
            cells[..., 1], cells[..., 2] = (bars / units for bars in sides(rows))
    return cells, np.zeros((d, 6)), coordinates.inverse / units[:, None]


def with_curves(
    given: Rows, corrected: Rows, coordinates: Coordinates, curves: Sequence[Curve]
) -> tuple[Rows, Sites | None]:
    """Sites for the cells whose bars were worked out from their values, and rows that hold the
    other noise. A cell that can be no such site stays as it was `corrected`."""
    if not curves or given.noise is None:
        return corrected, None
    cells, laws, to_columns = native_sites(corrected, coordinates)
    units, sds = column_units(coordinates), np.broadcast_to(given.noise.bars.sds, cells.shape[:2])
    even = np.equal(*sides(given)) & (sds > 0)
    own = np.zeros_like(even)
    for curve in curves:
        j, (low, high) = curve.column, curve.ends
        kinds, bars = cells[:, j, 0], sds[:, j] / units[j]
        soft = np.isin(kinds, (UPPER, LOWER)) & (bars > _SOFT_LIMIT)
        at = own[:, j] = even[:, j] & ((kinds == MEASURED) | soft)
        cells[at, j] = np.column_stack(
            [
                SMOOTH + np.maximum(kinds[at] - GAP, 0),
                bars[at],
                (given.values[at, j] - low) / (high - low),
                ~soft[at] / bars[at] ** 2,
            ]
        )
        kind = _LOG_BAR if curve.least is None else _SQUARED_BAR
        laws[j] = kind, *curve.coef, units[j] / (high - low), curve.least or 0
    rows = replace(corrected, values=np.where(own, given.values, corrected.values))
    return with_bars_times(rows, np.where(own, 0.0, 1.0)), (cells, laws, to_columns)


@dataclass
class Unseen:
    """For each row, a Gaussian law of u: its columns less their recorded values, in `column_units`.

    The last axis runs over rows.
    """

    mean: Floats  # (d, n)
    covariance: Floats  # (d, d, n)

    @classmethod
    def under(cls, gaps: Floats, covariances: Floats, rows: Rows, coordinates: Coordinates) -> Self:
        """For true values of these `covariances`, (n or 1, d, d), whose means are `gaps`, (n, d),
        from the rows, both in z. The rows' noise is added, as if it were Gaussian."""
        units = column_units(coordinates)
        to_columns = coordinates.inverse / units[:, None]
        total = np.empty((len(units), len(units), len(rows)))
        total[:] = (to_columns @ covariances @ to_columns.T).T
        if (noise := rows.noise) is not None and noise.bars.correlated:
            total += (noise.bars.values * np.outer(noise.sizes / units, noise.sizes / units)).T
        elif noise is not None:
            np.einsum("jjn->jn", total)[:] += (
                clip_far(noise.bars.values * noise.sizes / units).T ** 2
            )
        np.einsum("jjn->jn", total)[:] *= 1 + 1e-13
        return cls(to_columns @ gaps.T, total)

    def sd(self, j: int) -> Floats:
        return np.asarray(np.sqrt(np.maximum(self.covariance[j, j], 1e-60)))

    def condition(self, j: int, where: Bools, value: Floats | float, sd: Floats) -> None:
        """On a measurement of column j whose predictive sd is `sd`."""
        column = self.covariance[j].copy()
        gains = column * (where / sd**2)
        self.mean += gains * (value - self.mean[j])
        self.covariance -= gains[:, None] * column


def limit_signs(rows: Rows) -> Floats:
    """(n, d): the sign of u in a limit, and zero elsewhere."""
    assert rows.marks is not None
    return np.asarray(1.0 * (rows.marks.kinds == LOWER) - (rows.marks.kinds == UPPER))


def nearest_residuals(law: Unseen, rows: Rows, columns: range) -> tuple[Floats, Bools, Floats]:
    """Takes in these columns, with each limit at the nearest value that it allows.

    Returns the whitened residuals, (n, columns); which of them exist, since a gap or a limit that
    is met has none; and the log of each row's probability over the density of those residuals.
    """
    assert rows.marks is not None
    kinds, signs = rows.marks.kinds.T, limit_signs(rows).T
    (n, d), log_width = rows.values.shape, np.zeros(len(rows))
    residuals, seen = np.zeros((d, n)), np.zeros((d, n), dtype=bool)
    for j in columns:
        sd, seen[j] = law.sd(j), kinds[j] == MEASURED
        residuals[j], log_width = -law.mean[j] / sd * seen[j], log_width - np.log(sd) * seen[j]
        law.condition(j, seen[j], 0.0, sd)
    for j in (j for j in columns if signs[j].any()):
        sd, at = law.sd(j), np.flatnonzero(signs[j])
        margins = signs[j, at] * law.mean[j, at] / sd[at]
        broken, excess = np.zeros(n, dtype=bool), np.maximum(-margins, 0)
        broken[at] = margins < 0
        residuals[j, at] = signs[j, at] * excess
        mills = np.sqrt(np.pi / 2) * special.erfcx(excess / np.sqrt(2))
        log_width[at] += np.log(np.where(margins < 0, mills, special.ndtr(margins)))
        law.condition(j, broken, 0.0, sd)
        seen[j] |= broken
    return residuals[columns].T, seen[columns].T, log_width
