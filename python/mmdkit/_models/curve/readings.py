"""What a row says of its true values, as a mixture of Gaussian readings of them.

Noise laws, asymmetric bars, and gaps and limits in x all take this one form. Limits and gaps in y
are left to the core, which has them in closed form.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.optimize import nnls

from ..._data.coordinates import FAR, Coordinates, clip_far
from ..._data.rows import Rows
from ..._input.marks import GAP, LOWER, MEASURED, UPPER
from ..._measurement.nodes import law_nodes
from ..._measurement.trend import Curve
from ..._typing import Bools, Floats, Ints

# Gaussians that stand for a noise law, a column and in all. Only x's cost calls of the curve.
_X_NODES, _Y_NODES = (5, 16), (8, 8)
_SPLIT_NODES, _TREND_NODES, _SKEWS = 3, 5, np.linspace(0, 1, 41) ** 2
# In a column's spreads: the error bar of a gap, and the least one, which keeps a term's root real.
_GAP_BAR, _LEAST_BAR = 1e3, 1e-5
_LIMIT_REACH = 4.0  # spreads past the middle of a column, to which a limit's readings extend


class Readings(NamedTuple):
    """As in cpp/curve/quadrature.hpp, in standardised coordinates."""

    first: Ints
    kinds: Ints
    x: Floats
    noise: Floats
    gains: Floats
    log_weights: Floats
    y: Floats
    y_variances: Floats

    def take(self, rows: Ints) -> "Readings":
        counts = np.diff(self.first)[rows]
        first = np.append(0, np.cumsum(counts))
        at = np.repeat(self.first[rows] - first[:-1], counts) + np.arange(first[-1])
        return Readings(first, self.kinds[rows], *(part[at] for part in self[2:]))


def _fitted_gaussians(points: Floats, masses: Floats, means: Floats, sds: Floats) -> Floats:
    """(3, laws, nodes): the weights, means and variances that EM fits to laws on these points."""
    points, masses = points[..., None], masses[..., None]
    means, variances = means[:, None], sds[:, None] ** 2
    weights = np.ones_like(means)
    for _ in range(100):
        logs = np.log(weights / np.sqrt(variances)) - (points - means) ** 2 / variances / 2
        shares = special.softmax(logs, axis=2) * masses
        weights = shares.sum(axis=1, keepdims=True)
        means = np.sum(shares * points, axis=1, keepdims=True) / weights
        variances = np.sum(shares * (points - means) ** 2, axis=1, keepdims=True) / weights
    return np.array([weights, means, variances])[:, :, 0]


@functools.cache
def _split_table() -> Floats:
    """For the laws with their mode at zero and sds 1 ± skew."""
    skews, z = _SKEWS[:, None], np.linspace(-5, 5, 100)
    points, masses = z * (1 + np.sign(z) * skews), np.exp(-(z**2) / 2) * (1 + np.sign(z) * skews)
    means = skews * np.linspace(0.3, 2.5, _SPLIT_NODES)
    return _fitted_gaussians(
        points, masses / masses.sum(axis=1, keepdims=True), means, 1 + 0 * means
    )


@functools.cache
def _trend_table() -> Floats:
    """For the likelihood of a true value u bars above its measurement, if the real bar there is
    exp(skew · u) times as large."""
    skews, v = _SKEWS[:, None], np.linspace(-2.3, 4.5, 140)
    u = np.sinh(v) + 0 * skews
    masses = np.exp(-((u * np.exp(-skews * u)) ** 2) / 2 - skews * u) / np.sqrt(2 * np.pi)
    sds = 1 + np.sqrt(skews) * (np.geomspace(1, 8, _TREND_NODES) - 1.5)
    return _fitted_gaussians(u, masses * np.cosh(v) * (v[1] - v[0]), 2 * (sds - 1), sds)


def _looked_up(table: Floats, skews: Floats) -> tuple[Floats, Floats, Floats]:
    """Each (n, nodes). A negative skew gives the mirror image."""
    weights, means, variances = (
        np.column_stack([np.interp(np.abs(skews), _SKEWS, node) for node in part.T])
        for part in table
    )
    return weights, means * np.sign(skews)[:, None], variances


@functools.cache
def _step() -> tuple[Floats, Floats, Floats]:
    """The weights, means and variances of Gaussians that add up to one from 0 to 1, and to zero
    below 0. Each is 1.45 times as wide as the last."""
    means = 1.3 / 1.45 ** np.arange(14)
    sds, grid = 0.3 * means, np.geomspace(means[-1], 1, 200)[:, None]
    weights = nnls(np.exp(-(((grid - means) / sds) ** 2) / 2), np.ones(len(grid)))[0]
    weights *= sds * np.sqrt(2 * np.pi)
    # The sum rises a little late, so it is moved back by the area that it lacks.
    lacking = 0.05 - weights @ special.ndtr((0.05 - means) / sds)
    return weights, means - lacking, sds**2


@dataclass(frozen=True)
class _Gaussians:
    """Several for each row, in the order of the rows."""

    rows: Ints
    weights: Floats
    moves: Floats  # (count, d): from the measured value
    covariances: Floats

    def split(
        self, j: int, which: Bools, weights: Floats, moves: Floats, variances: Floats
    ) -> "_Gaussians":
        """With several in place of each of `which`, that differ in column j. The other arguments
        have a row for each of those, and `variances` replace theirs."""
        at = np.repeat(np.arange(len(which)), np.where(which, weights.shape[1], 1))
        new = _Gaussians(self.rows[at], self.weights[at], self.moves[at], self.covariances[at])
        new.weights[which[at]] *= weights.ravel()
        new.moves[which[at], j] += moves.ravel()
        new.covariances[which[at], j, j] = variances.ravel()
        return new

    def skewed(self, j: int, table: Floats, skews: Floats, which: Bools) -> "_Gaussians":
        weights, means, variances = _looked_up(table, skews[self.rows[which]])
        own = self.covariances[which, j, j][:, None]
        return self.split(j, which, weights, np.sqrt(own) * means, own * variances)

    def incomplete(self, j: int, kinds: Ints, values: Floats) -> "_Gaussians":
        """A gap is a reading with a huge bar, and a limit a row of readings on one side of it."""
        gaps = kinds[self.rows] == GAP
        ones = np.ones((gaps.sum(), 1))
        found = self.split(
            j, gaps, ones * _GAP_BAR * np.sqrt(2 * np.pi), 0 * ones, ones * _GAP_BAR**2
        )
        limits = np.isin(kinds[found.rows], (UPPER, LOWER))
        if not limits.any():
            return found
        rows, (weights, means, variances) = found.rows[limits], _step()
        sides = np.where(kinds[rows] == UPPER, -1, 1)[:, None]
        reach = np.maximum(-sides * values[rows, None], 0) + _LIMIT_REACH
        variances = found.covariances[limits, j, j][:, None] + reach**2 * variances
        return found.split(j, limits, reach * weights, sides * reach * means, variances)


def _noise(rows: Rows, scales: Floats, largest: Floats, fineness: tuple[int, int]) -> _Gaussians:
    """The noise law's Gaussians, in units of `scales`."""
    (n, d), noise = rows.values.shape, rows.noise
    if noise is None or d == 0:
        return _Gaussians(np.arange(n), np.ones(n), np.zeros((n, d)), np.zeros((n, d, d)))
    nodes, bars = law_nodes(noise, d, *fineness), noise.bars
    factors = 1 / np.maximum(scales, bars.sds / largest)
    if bars.correlated:
        covariances = bars.values * factors[:, :, None] * factors[:, None, :]
        roots = bars.roots * factors[:, :, None] if nodes.biases.any() else covariances
    else:
        roots = (bars.values * factors)[:, :, None] * np.eye(d)
        covariances = roots**2
    shape = (n, len(nodes), d)
    return _Gaussians(
        np.repeat(np.arange(n), len(nodes)),
        np.tile(nodes.weights, n),
        np.array(np.broadcast_to(-nodes.biases @ roots.transpose(0, 2, 1), shape)).reshape(-1, d),
        np.array(np.broadcast_to(covariances[:, None] * nodes.scales, (*shape, d))).reshape(
            -1, d, d
        ),
    )


def read_rows(
    rows: Rows, coordinates: Coordinates, y_scale: float, y_floor: float, trends: Sequence[Curve]
) -> Readings:
    """For rows of the noisy covariates and y. `y_floor` is the sd that an exact y is given.
    `trends` are of bars that were worked out from independent Gaussian measurements."""
    (n, d), marks = rows.values.shape, rows.marks
    m, spreads = d - 1, np.hypot.reduce(coordinates.inverse, axis=1, initial=0)
    scales, largest = np.append(spreads, y_scale), np.append(np.full(m, _GAP_BAR), FAR)
    covariates = rows.select(np.arange(m))
    if rows.noise is not None and rows.noise.bars.correlated:
        found = _noise(rows, scales, largest, _X_NODES)
        own = _noise(replace(rows.select(np.array([m])), noise=None), scales, largest, _Y_NODES)
    else:
        found = _noise(covariates, spreads, largest[:m], _X_NODES)
        own = _noise(rows.select(np.array([m])), scales[m:], largest[m:], _Y_NODES)

    if marks is not None:
        values = clip_far((covariates.values - coordinates.origin) / spreads)
        for j in range(m):
            if marks.skews is not None and marks.skews[:, j].any():
                found = found.skewed(
                    j, _split_table(), marks.skews[:, j], marks.skews[found.rows, j] != 0
                )
            found = found.incomplete(j, marks.kinds[:, j].astype(np.intp), values[:, j])
        if marks.skews is not None and marks.skews[:, m].any():
            own = own.skewed(
                0, _split_table(), marks.skews[:, m], np.ones(len(own.rows), dtype=bool)
            )

    for trend in trends:
        assert rows.noise is not None
        sds = np.broadcast_to(rows.noise.bars.sds[:, trend.column], n)
        skews = sds * trend.slope(rows.values[:, trend.column], sds)
        skews = skews if marks is None else skews * (marks.kinds[:, trend.column] == MEASURED)
        if trend.column < m:
            found = found.skewed(trend.column, _trend_table(), skews, found.rows >= 0)
        else:
            own = own.skewed(0, _trend_table(), skews, own.rows >= 0)

    at, to_z = found.rows, coordinates.map * spreads
    noise = found.covariances[:, :m, :m] + _LEAST_BAR**2 * np.eye(m)
    y = (np.clip(rows.values[:, m:], -FAR * y_scale, FAR * y_scale) / y_scale)[at]
    variances = own.covariances.reshape(n, -1)[at]
    gains = np.zeros((len(at), m))
    if found.moves.shape[1] == d:  # y's error is in part a multiple of x's
        shared = found.covariances[:, :m, m]
        gains = np.linalg.solve(noise, shared[:, :, None])[:, :, 0]
        variances = np.maximum(found.covariances[:, m, m] - np.sum(gains * shared, axis=1), 0)[
            :, None
        ]
        y, gains = y + found.moves[:, m:], gains @ np.linalg.inv(to_z)
    floor = np.where(variances > 0, 0, y_floor / y_scale) + 1e-15 * np.abs(y)
    z = coordinates.apply(covariates).values if m else np.empty((n, 0))
    weights = found.weights[:, None] * own.weights.reshape(n, -1)[at]
    return Readings(
        np.searchsorted(at, np.arange(n + 1)),
        np.zeros(n, np.intp) if marks is None else marks.kinds[:, m].astype(np.intp),
        z[at] + found.moves[:, :m] @ to_z.T,
        to_z @ noise @ to_z.T,
        gains,
        np.log(weights + 1e-300),
        y + own.moves.reshape(n, -1)[at],
        variances + floor**2 + FAR**-2,
    )
