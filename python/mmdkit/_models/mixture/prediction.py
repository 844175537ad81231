"""The law of a regression's response, given a row's measured covariates and its error bars."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special, stats

from ..._data.rows import Rows
from ..._engine.estimates import Estimates
from ..._engine.predictive import normal_mixture_interval
from ..._input.marks import GAP
from ..._measurement.measurement import with_bars_times
from ..._measurement.nodes import Nodes
from ..._measurement.sites import sides
from ..._typing import Floats
from .completion import completions
from .fitted import TINY
from .likelihood import ACCURATE, NoisyMixture

_CHUNK_VALUES = 2**19  # of the covariances that are held at a time
# In z. A larger error bar on x tells no less, and would round the variance of y away.
_LARGEST_BAR = 1e5
_COMPLETIONS = 64
_POINTS, _POINT_WEIGHTS = hermegauss(21)


class _Responses(NamedTuple):
    """For each row, a Gaussian for each pair of a component and a noise node. All are (n, K·Q)."""

    weights: Floats
    means: Floats
    variances: Floats

    def moments(self) -> tuple[Floats, Floats]:
        mean = np.sum(self.weights * self.means, axis=1)
        squares = self.variances + (self.means - mean[:, None]) ** 2
        return mean, np.sum(self.weights * squares, axis=1)


def _conditioned(law: NoisyMixture, rows: Rows, nodes: Nodes) -> _Responses:
    """Under a component and a node, measured [x, y] is N(μ, T). So y given x has the mean
    μ_y + T_yx T_xx⁻¹ (x − μ_x) and the variance T_yy − T_yx T_xx⁻¹ T_xy."""
    coordinates, mixture, (n, d) = law.coordinates, law.mixture, rows.values.shape
    to_z, inverse = coordinates.map, coordinates.inverse
    rows = replace(rows, values=np.where(np.arange(d) < d - 1, rows.values, coordinates.origin))
    inside = coordinates.apply(rows)
    means, totals = replace(mixture, covariances=mixture.covariances + TINY * np.eye(d - 1)).joint()
    # Axes are columns, and then rows, components and nodes.
    gaps = (inside.values - inside.covariates @ mixture.shift.T).T[:, :, None, None]
    gaps, totals = gaps - means.T[:, None, :, None], totals.T[:, :, None, :, None]
    if rows.noise is not None:
        bars = rows.noise.bars
        errors = np.einsum("nij,qij->ijnq", bars.covariances, nodes.scales)
        errors = np.tensordot(to_z, np.tensordot(to_z, errors, 1), (1, 1))
        totals = totals + errors[:, :, :, None]
        if nodes.biases.any():
            roots = bars.roots if bars.correlated else bars.roots[:, None] * np.eye(d)
            gaps = gaps - (to_z @ roots @ nodes.biases.T).swapaxes(0, 1)[:, :, None]
    if (excess := law.excess_scatter(rows)) is not None:
        last = np.arange(d) == d - 1
        totals = totals + np.outer(last, last)[:, :, None, None, None] * excess[:, None, None]
    logs = np.tile(np.log(np.outer(mixture.weights, nodes.weights) + 1e-300), (n, 1, 1))
    for _ in range(d - 1):  # condition on one column at a time
        variances = np.maximum(totals[0, 0], TINY**2)
        logs -= (gaps[0] ** 2 / variances + np.log(variances)) / 2
        gains = totals[1:, 0] / variances
        gaps, totals = gaps[1:] - gains * gaps[0], totals[1:, 1:] - gains[:, None] * totals[0, 1:]
    scale, variances = inverse[-1, -1], np.maximum(totals[0, 0], TINY**2)
    return _Responses(
        special.softmax(logs.reshape(n, -1), axis=1),
        rows.values[:, -1:] - scale * np.broadcast_to(gaps[0], logs.shape).reshape(n, -1),
        scale**2 * np.broadcast_to(variances, logs.shape).reshape(n, -1),
    )


def _given_seen(law: NoisyMixture, rows: Rows, nodes: Nodes) -> _Responses:
    """Over the completions of the covariates. Unequal bars on y count by their two moments."""
    if rows.marks is None:
        return _conditioned(law, rows, nodes)
    n, kinds, (down, up) = len(rows), rows.marks.kinds.copy(), sides(rows)
    kinds[:, -1] = GAP
    filled, shares = completions(
        law,
        replace(rows, marks=replace(rows.marks, kinds=kinds)),
        _COMPLETIONS,
        np.random.default_rng(0),
    )
    weights, means, variances = _conditioned(law, filled, nodes)
    gap = (up - down)[:, -1:]
    return _Responses(
        (shares.reshape(-1, 1) * weights).reshape(n, -1),
        means.reshape(n, -1) - np.sqrt(2 / np.pi) * gap,
        variances.reshape(n, -1) + (0.75 - 2 / np.pi) * gap**2,
    )


def _chunks(law: NoisyMixture, rows: Rows) -> Iterator[tuple[slice, _Responses]]:
    nodes = law.nodes(rows, ACCURATE)
    if rows.noise is not None:
        sizes = rows.noise.bars.sds * np.abs(law.coordinates.map).max(axis=0)
        sizes[:, -1] = 0
        rows = with_bars_times(rows, _LARGEST_BAR / np.maximum(sizes, _LARGEST_BAR))
    step = 1 + _CHUNK_VALUES // (
        len(law.mixture.weights) * nodes.scales.size * (_COMPLETIONS if rows.marks else 1)
    )
    for start in range(0, len(rows), step):
        at = slice(start, start + step)
        yield at, _given_seen(law, rows.take(at), nodes)


def line_mean(law: NoisyMixture, rows: Rows, function: Callable[[Floats, slice], Floats]) -> Floats:
    """(n,): the posterior mean of a function of the line's true value, given each row's measured x.

    The function gets values, (rows, nodes), and the rows that they belong to.
    """
    found, law = np.empty(len(rows)), replace(law.with_scatter(0), scatter_trend=None)
    for at, (weights, means, variances) in _chunks(law, rows):
        nodes = (function(means + point * np.sqrt(variances), at) for point in _POINTS)
        found[at] = np.sum(weights * sum(map(np.multiply, _POINT_WEIGHTS, nodes)), axis=1)
    return np.asarray(found / _POINT_WEIGHTS.sum())


def response_moments(law: NoisyMixture, rows: Rows) -> Floats:
    """(2, n): the mean and variance of each row's measured y, given its measured x."""
    return np.hstack([responses.moments() for _, responses in _chunks(law, rows)])


def prediction_interval(
    law: NoisyMixture, rows: Rows, estimates: Estimates, line_variances: Floats, level: float
) -> Floats:
    """(n, 2): the central interval of y, with the uncertainty of the line and of the scatter.

    The scatter's variance s² is taken as normal about its estimate, cut off at zero. Its mean goes
    into each row's variance V, and its spread gives 2V² / Var s² degrees of freedom
    (Satterthwaite).
    """
    scatter, error = float(estimates.values["scatter"]), float(estimates.errors["scatter"])
    known = np.isfinite(line_variances) & np.isfinite(error)
    added, doubt = np.where(known, line_variances, 0), 0.0
    if 0 < error < np.inf:
        mean, variance = stats.truncnorm.stats(-scatter / error, np.inf)
        added, doubt = added + error * mean, error * np.sqrt(variance)
    tail, ends = (1 + level) / 2, np.empty((len(rows), 2))
    for at, (weights, means, variances) in _chunks(law, rows):
        variances = variances + added[at, None]
        total = _Responses(weights, means, variances).moments()[1]
        dof = 1 / np.maximum((doubt / total) ** 2 / 2, 1 / estimates.dof)
        widening = special.stdtrit(dof, tail) / special.ndtri(tail)
        sds = np.sqrt(variances) * widening[:, None]
        ends[at] = normal_mixture_interval(weights, means, sds, level)
    return np.where(known[:, None], ends, [-np.inf, np.inf])
