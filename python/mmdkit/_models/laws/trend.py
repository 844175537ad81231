"""Error bars that follow the value, in the likelihood of a law on the line.

A true value t has noise of sd b·exp η(t), with b independent of t and log b of sd τ. The reported
bar is either that sd, or b·exp η(x) at the measured value x. In the second case it gives b away,
and the likelihood takes each node with its own noise. In the first, the likelihood is that of x
alone, with b integrated out: the bar could tell t to any precision, if only η were known as well.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special
from scipy.interpolate import BSpline

from ..._measurement.nodes import representatives
from ..._measurement.trend import gaps
from ..._resistant.scale import mad
from ..._typing import Bools, Floats, Ints
from ...models._base import Params
from ...models._univariate import Univariate

# A false trend costs whole rows only precision. The measured ones among incomplete rows were picked
# by their noise too, which the trend's fit would take for more of it.
_FALSE_ALARMS, _FALSE_IF_INCOMPLETE = 0.01, 1e-4
_NEGLIGIBLE = 0.2  # a bias, in standard errors, that is not worth correcting
# A trend must add to the log likelihood of values and bars one for each of its degrees of freedom.
_FREEDOM = 3.0  # about those of a penalised spline
_FEWEST_ROWS = 10
_CHOICE_ROWS = 3000  # tell the two kinds apart
# The law as atoms. Their spacing hides any τ under _LEAST_SCATTER of the log bars' own sd.
_SCORES, _LEAST_SCATTER = np.linspace(-3.6, 3.6, 49), 0.09
_BEND = 0.2  # the prior sd of a second difference of η's coefficients
_STRAY = 1e-3  # the density, in standard units, of a row that belongs to no trend
_FACTORS = 7  # about this many values stand for b


def _knots(edges: Floats) -> Floats:
    """Of a quadratic spline."""
    return np.pad(edges, 2, "edge")


def _basis(knots: Floats, x: Floats) -> Floats:
    return np.asarray(BSpline.design_matrix(np.clip(x, knots[2], knots[-3]), knots, 2).toarray())


@dataclass(frozen=True)
class Trend:
    measured: bool  # whether the bars were worked out from the measured value
    # η, of the value if so. Otherwise it is of the value's normal score, so that the law of the
    # bars stays as it was seen while the law of the values moves.
    curve: BSpline
    ends: tuple[float, float]  # of the log bars that were fitted
    residuals: Floats  # a sample of log b, with an sd of τ
    # A limit's bar may follow the value behind it. Its log b is then taken as the bar's residual
    # at the limit, less the first number and times the second.
    at_limits: tuple[float, float] = (0.0, 1.0)

    def _log_bars(self, x: Floats) -> tuple[Floats, Floats]:
        """η less the middle of its range, and its slope."""
        inside = np.clip(x, self.curve.t[2], self.curve.t[-3])
        logs = self.curve(inside)
        kept = np.clip(logs, *self.ends)
        return kept - np.mean(self.ends), self.curve(inside, 1) * ((inside == x) & (kept == logs))

    def bars(self, values: Floats, sds: Floats, limits: Bools | bool = False) -> Floats:
        """What the nodes' `factors` multiply. A bar of zero or a gap's huge one stays so."""
        if self.measured:
            bars, (shift, share) = sds * np.exp(-self._log_bars(values)[0]), self.at_limits
            typical = np.exp(np.mean(self.ends))
            hidden = typical * (bars / typical * np.exp(-shift)) ** share
            return np.where(limits & (sds > 0), hidden, bars)
        reach = np.exp(np.add(self.ends, (-1, 1)))
        return np.asarray(sds / np.clip(sds, *reach) * np.exp(np.mean(self.ends)))

    def scales(self) -> tuple[Floats, Floats]:
        """Weights, and the variances by which b multiplies the noise if the bars do not tell it."""
        if self.measured:
            return np.ones(1), np.ones(1)
        variances = np.exp(2 * self.residuals).reshape(-1, 1, 1)
        weights, found = representatives(variances, np.ones(len(variances)), np.ones(1), _FACTORS)
        return weights, found.ravel()

    def factors(self, nodes: Floats, origin: float) -> Floats:
        """(1 + p, count): exp η with its weighted slopes, for atoms as `NodeLaw.table` has them."""
        weights, means = nodes[0], nodes[1]
        if self.measured:
            place, moves = means[0] + origin, means[1:]
        else:
            order = np.argsort(means[0], kind="stable")
            levels = np.empty_like(weights)
            levels[:, order] = np.cumsum(weights[:, order], axis=1) - weights[:, order] / 2
            place = special.ndtri(np.clip(levels[0], 1e-9, 1 - 1e-9))
            moves = weights[0] * levels[1:] * np.sqrt(2 * np.pi) * np.exp(place**2 / 2)
        logs, slopes = self._log_bars(place)
        return np.asarray(np.exp(logs) * np.vstack([np.ones_like(logs), slopes * moves]))


def bars_matter(scores: Floats, sds: Floats, spread: float, size: float, incomplete: bool) -> bool:
    """Whether the rows' `scores` under pairing, (n, p), correlate with their log bars.

    Without a trend a score has mean zero whatever its bar, under limits and selection too.
    """
    if len(sds) < _FEWEST_ROWS or not scores.size:
        return False
    logs, typical = np.log(sds), float(np.median(sds))
    logs = np.clip(logs, *np.quantile(logs, [0.01, 0.99])) - np.log(typical)
    # A location is off by dσ²/dx, and log σ cannot change by more than its sd in a spread.
    bias = 2 * typical**2 * logs.std() / spread
    if bias * np.sqrt(size) < _NEGLIGIBLE * np.hypot(spread, typical):
        return False
    products = scores * logs[:, None]
    products -= scores @ np.linalg.lstsq(scores, products, rcond=1e-8)[0]
    explained = products @ np.linalg.lstsq(products, np.ones(len(sds)), rcond=1e-8)[0]
    level = _FALSE_IF_INCOMPLETE if incomplete else _FALSE_ALARMS
    return bool(explained.sum() > special.chdtri(scores.shape[1], level))


@dataclass(frozen=True)
class _Atoms:
    """The pilot's law, in its spread about its median."""

    centre: float
    spread: float
    values: Floats
    weights: Floats
    variances: Floats  # which fill the space between them

    @classmethod
    def of(cls, law: Univariate, pilot: Params, spread: float) -> Self:
        values, places = np.unique(law._inverse_cdf(pilot, _SCORES), return_inverse=True)
        weights = np.asarray(np.bincount(places, special.softmax(-(_SCORES**2) / 2)), dtype=float)
        spacing = np.gradient(values) - law._discrete if len(values) > 1 else np.zeros(1)
        centre = float(values[places[len(places) // 2]])
        return cls(
            centre, spread, (values - centre) / spread, weights, (0.7 * spacing / spread) ** 2
        )

    @property
    def scores(self) -> Floats:
        return np.asarray(special.ndtri(np.cumsum(self.weights) - self.weights / 2))

    def terms(self, x: Floats, sds: Floats) -> tuple[Floats, Floats]:
        """(n, atoms) in single precision: each atom's part of a row's density, and the derivative
        of its logarithm in the log of `sds`, which broadcast to that shape."""
        single = np.float32
        noise = np.square(np.clip(sds / self.spread, 1e-6, 1e6), dtype=single)
        precision = 1 / (noise + np.minimum(self.variances, 1e12).astype(single))
        standard = np.clip((x - self.centre) / self.spread, -1e9, 1e9).astype(single)
        squares = (standard[:, None] - np.clip(self.values, -1e9, 1e9).astype(single)) ** 2
        squares = np.minimum(squares * precision, 60)
        parts = np.exp(-squares / 2) * np.sqrt(precision) * self.weights.astype(single)
        return parts, (squares - 1) * noise * precision


def _stray(atoms: _Atoms, logs: Floats) -> Floats:
    return np.asarray(_STRAY / (np.hypot(1, np.exp(logs) / atoms.spread) * logs.std()))


def _follow_measured(atoms: _Atoms, x: Floats, logs: Floats) -> tuple[Trend, Floats]:
    """A robust regression of the log bars on x, and each row's log likelihood.

    A large b makes x extreme, so E[log b | x] = τ² ∂ log p(x) / ∂ log b (Stein) is taken off.
    """
    n, ends, least = len(x), (logs.min(), logs.max()), _LEAST_SCATTER * logs.std()
    ordered, reach = np.sort(x), special.ndtri(1 - 2 / (n + 4))

    def regress(basis: Floats, target: Floats, weights: Floats) -> tuple[Floats, Floats, float]:
        """The coefficients, Tukey's weights for the next round, and τ."""
        gram = (basis.T * weights) @ basis
        ridge = 1e-6 * np.eye(len(gram))
        coef = np.linalg.solve(gram + ridge, (weights * (target - target.mean())) @ basis)
        coef += target.mean()
        rest = logs - basis @ coef
        scatter = max(float(mad(rest)), least)
        return coef, np.maximum(1 - (rest / (6 * scatter)) ** 2, 0) ** 2, scatter

    best = np.inf
    for count in 2 ** np.arange(int(np.log2(n) / 2)):
        inner = special.ndtr(np.linspace(-reach, reach, count + 1)[1:-1])
        own = _knots(np.unique(ordered[np.r_[0, (inner * n).astype(int), -1]]))
        trial = _basis(own, x)
        rest = logs - trial @ regress(trial, logs, regress(trial, logs, np.ones(n))[1])[0]
        criterion = 2 * n * np.log(np.abs(rest).mean() + least / 10) + count * np.log(n)
        if criterion < best:
            best, knots, basis = criterion, own, trial
    weights = regress(basis, logs, regress(basis, logs, np.ones(n))[1])[1]
    target = logs
    for _ in range(3):
        coef, weights, scatter = regress(basis, target, weights)
        trend, rest = Trend(True, BSpline(knots, coef, 2), ends, logs[:0]), logs - basis @ coef
        factors = np.exp(trend._log_bars(atoms.centre + atoms.spread * atoms.values)[0])
        parts, slopes = atoms.terms(x, np.outer(trend.bars(x, np.exp(logs)), factors))
        density = parts.sum(axis=1)
        if scatter == least:
            break
        target = logs - scatter**2 * np.minimum(np.einsum("ij,ij->i", parts, slopes) / density, 9)
    joint = density * np.exp(-((rest / scatter) ** 2) / 2) / scatter
    return trend, np.log(joint + _stray(atoms, logs))


def _follow_true(atoms: _Atoms, x: Floats, logs: Floats, parts: Floats) -> tuple[Trend, Floats]:
    """The maximum of Σ log E[N(x; t, σ²) N(log σ; η(t), τ²)] by scoring, and its terms."""
    count, sd = round(0.8 * len(x) ** 0.25), logs.std()
    knots = 3.6 * (np.arange(-2, count + 3) * 2 / count - 1)
    basis, stray = _basis(knots, atoms.scores), _stray(atoms, logs)
    bends = np.diff(np.eye(count + 3)[: count + 2], 2, axis=0) / _BEND
    prior, least = bends.T @ bends, np.log(_LEAST_SCATTER * sd)

    def evaluate(at: Floats) -> tuple[float, Floats, Floats, Floats]:
        """For η's coefficients and log τ: the value, and the rows' scores, residuals and terms."""
        scatter = np.exp(at[-1])
        z = (logs / scatter).astype(np.float32)[:, None] - (basis @ at[:-1] / scatter).astype(
            np.float32
        )
        joint = parts * np.exp(-np.minimum(z * z, 60) / 2)
        density = joint.sum(axis=1)
        total, moments = density + stray * scatter, joint * z
        in_scatter = np.einsum("ij,ij->i", moments, z) - density
        scores = np.column_stack([moments @ basis.astype(np.float32) / scatter, in_scatter])
        terms = np.log(total) - at[-1]
        value = terms.sum() - at @ prior @ at / 2
        return float(value), scores / total[:, None], moments.sum(axis=1) / total, terms

    # Start from bars that rise or fall with the score, as the posterior means say.
    sign = np.sign((parts @ atoms.scores / parts.sum(axis=1)) @ (logs - logs.mean()))
    middles = (knots[1:-2] + knots[2:-1]) / 2
    ranked = np.quantile(logs, special.ndtr(sign * middles))
    at = np.r_[logs.mean() + 0.8 * (ranked - logs.mean()), np.log(0.5 * sd)]
    value, scores, residuals, terms = evaluate(at)
    for _ in range(30):
        gradient, information = scores.sum(axis=0) - prior @ at, scores.T @ scores + prior
        information += np.eye(len(at)) / sd**2
        if at[-1] <= least and gradient[-1] < 0:
            information[-1, -1] *= 1e12
        step = np.linalg.solve(information, gradient)
        if step @ gradient < 0.1:  # a third of a standard error is left
            break
        for length in (1, 0.3, 0.1):
            trial = at + length * step
            trial[-1] = max(trial[-1], least)
            if (found := evaluate(trial))[0] > value:
                at, (value, scores, residuals, terms) = trial, found
                break
        else:
            break
    residuals = (residuals - residuals.mean()) * np.exp(at[-1]) / (residuals.std() + 1e-30)
    # Where τ is small beside the pull of the atoms, the residuals' shape says nothing of b.
    if at[-1] < np.log(0.9 * sd):
        residuals = np.exp(at[-1]) * special.ndtri((np.arange(500) + 0.5) / 500)
    ends = (logs.min(), logs.max())
    return Trend(False, BSpline(knots, at[:-1], 2), ends, residuals), terms


def fit_trend(
    law: Univariate,
    pilot: Params,
    spread: float,
    x: Floats,
    sds: Floats,
    sides: Floats,
    inliers: Bools,
) -> Trend | None:
    """The likelier kind, for rows of equal weight. `sides` are −1 and 1 for upper and lower limits.

    `inliers` are those of a fit that may lack the trend, so rows within four sds count too.
    """
    atoms, usable = _Atoms.of(law, pilot, spread), (sds > 0) & ~gaps(x, sds)
    usable &= inliers | (np.abs(x - atoms.centre) < 4 * np.hypot(spread, np.median(sds)))
    x, logs, sides = x[usable], np.log(sds[usable]), sides[usable]
    measured = np.flatnonzero(sides == 0)
    chosen = np.arange(0, len(x), 1 + len(x) // _CHOICE_ROWS)
    some = chosen[sides[chosen] == 0]
    if len(some) < _FEWEST_ROWS or np.ptp(x[some]) == 0 or np.ptp(logs[some]) == 0:
        return None

    def paired(at: Ints) -> Floats:
        bars, limits = np.exp(logs[at, None]), np.flatnonzero(sides[at])
        parts, beyond = atoms.terms(x[at], bars)[0], at[limits, None]
        distances = sides[beyond] * (atoms.values - (x[beyond] - atoms.centre) / spread)
        widths = np.sqrt((bars[limits] / spread) ** 2 + atoms.variances)
        parts[limits] = atoms.weights * (special.ndtr(distances / widths) + 1e-13)
        return parts

    parts, stray = paired(chosen), _stray(atoms, logs[chosen])
    z = (logs[chosen] - logs[chosen].mean()) / logs[chosen].std()
    alone = np.log(parts.sum(axis=1) * np.exp(-(z**2) / 2) / logs[chosen].std() + stray).sum()
    trend, terms = _follow_true(atoms, x[chosen], logs[chosen], parts)
    # A limit's bar would follow a value that was not reported, so only the others can compare.
    rival = terms
    if len(some) < len(chosen):
        rival = _follow_true(atoms, x[some], logs[some], paired(some))[1]
    other, others = _follow_measured(atoms, x[some], logs[some])
    gain = max(others.sum() - len(other.curve.c) - (rival.sum() - _FREEDOM), 0)
    if terms.sum() - _FREEDOM + gain < alone:
        return None
    if gain == 0:
        everyone = np.arange(len(x))
        return trend if len(chosen) == len(x) else _follow_true(atoms, x, logs, paired(everyone))[0]
    if len(chosen) < len(x):
        other = _follow_measured(atoms, x[measured], logs[measured])[0]
    if len(measured) == len(x):
        return other
    rest = logs - np.mean(other.ends) - other._log_bars(x)[0]
    hidden = rest[sides != 0]
    share = min(float(mad(rest[measured]) ** 2 / (hidden.var() + 1e-12)), 1)
    return replace(other, at_limits=(float(hidden.mean()), share))
