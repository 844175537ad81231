"""Finds error bars that follow the value.

Pairing a row with its own error bar assumes that the bar says nothing about the value. If it does,
rows on the precise side count for too much, and a location is off by about −dσ²/dx.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from .._data.coordinates import GAP
from .._data.rows import Rows
from .._input.marks import LOWER, MEASURED, UPPER
from .._typing import Bools, Floats

_FALSE_ALARMS = 0.005  # the chance of finding a trend in data that have none
_NEGLIGIBLE = 0.2  # a bias, in standard errors, that is not worth correcting
_CLEARLY = 6.0  # the deviance by which a less usual explanation must beat the usual one
# A shift undoes a trend to first order. With s the slope of log h, it leaves about s² posterior
# variances in sds; this much of that, in standard errors, calls for more.
_STRONG = 0.7
_FEWEST_ROWS = 10
_THRESHOLD_TILT = 0.05  # the share of the log bars' variance


def gaps(values: Floats, sds: Floats) -> Bools:
    """The cells of one column whose error bar is so large that their value is a placeholder."""
    ordered = np.sort(sds)
    least = ordered[len(sds) // 20]
    if ordered[-1] <= GAP * least:
        return np.zeros(len(sds), dtype=bool)
    precise = np.sort(values[sds <= 3 * least])
    low, middle, high = precise[[len(precise) // 6, len(precise) // 2, -1 - len(precise) // 6]]
    return np.asarray((sds > GAP * max(least, high - low)) & (np.abs(values - middle) < sds))


@dataclass(frozen=True)
class Curve:
    """An error bar h(x), up to a factor: log h or h² is quadratic in x, near the data."""

    column: int
    measured: (
        bool  # whether the bars were worked out from the measured value, or follow the true one
    )
    ends: tuple[float, float]
    coef: Floats  # of x, mapped from its ends to (0, 1)
    least: float | None  # of h², or None if the quadratic is log h
    strength: float = 0.0  # the bias that a shift of each value would leave, in standard errors

    @property
    def strong(self) -> bool:
        """Whether it takes a new Gaussian for each row, which only measured bars can give."""
        return self.measured and self.strength > _NEGLIGIBLE

    def log_bar(self, x: Floats) -> Floats:
        t = np.clip((x - self.ends[0]) / (self.ends[1] - self.ends[0]), -0.5, 1.5)
        quadratic: Floats = self.coef[0] + t * (self.coef[1] + t * self.coef[2])
        return quadratic if self.least is None else np.log(np.maximum(quadratic, self.least)) / 2

    def slope(self, x: Floats, sds: Floats) -> Floats:
        """d log h / dx, over about an error bar."""
        step: Floats = np.maximum(sds, 1e-9 * (self.ends[1] - self.ends[0]))
        return (self.log_bar(x + step) - self.log_bar(x - step)) / (2 * step)


@dataclass(frozen=True)
class Indicator:
    """A power of an error bar, or for power 0 its logarithm, that is linear in the true values."""

    column: int
    power: int
    limits: tuple[float, float]  # of the bars that take part
    typical: float

    def __call__(self, sds: Floats) -> Floats:
        bars = sds[:, self.column]
        ratios = (
            np.where(bars > self.limits[1], self.typical, np.maximum(bars, self.limits[0]))
            / self.typical
        )
        return np.asarray(ratios**self.power if self.power else np.log(ratios))


class Evidence(NamedTuple):
    """What a paired fit says of the true values of equally weighted rows, all (n, d)."""

    means: Floats
    deviations: Floats  # those means, less the mean that the exact covariates predict
    variances: Floats
    covariates: Floats  # (n, q), standardised
    size: float  # the observations in all the data, for each component
    # Whether a row may belong to either of two components. No shift reaches across their gap.
    ambiguous: bool = False


def _solve(design: Floats, target: Floats, weights: Floats | float = 1.0) -> Floats:
    weighted = design.T * weights
    gram = weighted @ design
    return np.asarray(
        np.linalg.solve(gram + np.diag(1e-13 * np.diag(gram) + 1e-200), weighted @ target)
    )


def _score_test(scores: Floats, log_sds: Floats, base: Floats) -> float:
    """χ²(1) for a correlation with the bars. A noisy row's score is near zero, so each row counts
    by its square, both in the statistic's variance and in what the columns of `base` explain."""
    weights = (scores / (np.abs(scores).max() + 1e-300)) ** 2 + 1e-9
    rest = log_sds - base @ _solve(base, log_sds, weights)
    products = scores * np.where(np.abs(rest) < 1e-6, 0, rest)
    return float((len(base) - base.shape[1]) * products.mean() ** 2 / (products.var() + 1e-300))


def _beyond_a_cut(x: Floats, log_sds: Floats, base: Floats, noise_share: float) -> float:
    """χ²(1) for a slope of the log bars on values that were cut off, less what the cut explains.

    It leaves one side of the bend that `_fit_curve` describes. A threshold in units of the bars
    tilts them too.
    """
    flat, sloped = (
        np.mean((log_sds - design @ _solve(design, log_sds)) ** 2) + 1e-12
        for design in (base, np.column_stack([base, x - np.median(x)]))
    )
    allowed = _THRESHOLD_TILT + 4 * sloped * noise_share**2
    return float(len(x) * (np.log(flat / sloped) - allowed))


def _fit_curve(
    column: int,
    x: Floats,
    log_sds: Floats,
    base: Floats,
    measured: bool,
    noise_share: float = 0.0,
    doubts: Floats | float = 0.0,
) -> tuple[Curve, Floats]:
    """The best curve by BIC, beside the columns of `base`, and its residuals.

    A row with a large bar for its value has an extreme measurement. That leaves a straight line
    as it is, but bends a curve upwards. With s² the residual variance and ρ the `noise_share` of
    x's variance, the bend explains up to about 4 s² ρ² of s², which a curve must beat too.
    If x holds posterior means, `doubts` are the variances that their squares lack.
    """
    n, ends = len(x), (float(x.min()), float(x.max() + 1e-300))
    t = (x - ends[0]) / (ends[1] - ends[0] + 1e-300)
    powers, variances = (
        np.column_stack([np.ones(n), t, t**2 + doubts / (ends[1] - ends[0] + 1e-150) ** 2]),
        np.exp(2 * log_sds),
    )
    fits = []
    for degree in (1, 2):
        design = np.hstack([powers[:, 1 : 1 + degree], base])
        coef = _solve(design, log_sds)
        curve = Curve(column, measured, ends, np.r_[0, coef[:degree], [0] * (2 - degree)], None)
        fits.append((curve, log_sds - design @ coef, degree))
    curve = Curve(
        column, measured, ends, _solve(powers, variances, variances**-2), variances.min() / 2
    )
    rest = log_sds - curve.log_bar(x)
    fits.append((curve, rest - base @ _solve(base, rest), 2))
    charge = np.log(n) + 4 * noise_share**2 * float(fits[1][1] @ fits[1][1])
    return min(fits, key=lambda fit: n * np.log(fit[1] @ fit[1] + 1e-12) + fit[2] * charge)[:2]


def _was_measured(
    curve: Curve,
    rest: Floats,
    x: Floats,
    sds: Floats,
    log_sds: Floats,
    base: Floats,
    others: Floats,
) -> bool:
    """Whether the bars come from the measured x: they predict it more tightly than its noise
    allows, or the `others`, which tell of the true x, tell nothing more about them."""
    allowed = (
        0.674 * np.abs(curve.slope(x, sds)) * sds
    )  # the median residual, if they follow the truth
    if np.mean(np.abs(rest) < 0.8 * allowed) > 0.5 + 1 / np.sqrt(len(x)):
        return True
    # Nor can the bars predict x to better than its noise, which shows best where they are large.
    design, large = np.column_stack([base, log_sds, log_sds**2]), sds >= np.quantile(sds, 0.75)
    missed = np.abs(x - design @ _solve(design, x))[large]
    if np.mean(missed < 0.8 * 0.674 * sds[large]) > 0.5 + 1.3 / np.sqrt(len(missed)):
        return True
    if not others.size:
        return False
    design = np.hstack([base, others])
    unexplained = x - design @ _solve(design, x, 1 / (sds**2 + np.median(sds) ** 2))
    noise_share = min(0.455 * np.median(sds**2 / (unexplained**2 + 1e-300)), 1)
    true_rest = _fit_curve(curve.column, x - noise_share * unexplained, log_sds, base, False)[1]
    return bool(len(x) * np.log((true_rest @ true_rest + 1e-12) / (rest @ rest + 1e-12)) > _CLEARLY)


def _follow_others(others: Floats, log_sds: Floats, base: Floats, own_rest: Floats) -> bool:
    """Whether the other columns leave under half as much of the bars unexplained as this one."""
    design = np.hstack([base, others])
    rest = log_sds - design @ _solve(design, log_sds)
    return bool(2 * rest @ rest < own_rest @ own_rest)


def _indicator(
    column: int, x: Floats, sds: Floats, base: Floats, limits: tuple[float, float]
) -> Indicator:
    """With the power of the bars in which x is most nearly linear."""
    typical = float(np.median(sds))
    weights, deviances = 1 / (sds**2 + typical**2), []
    for power in (0, 1, 2):
        design = np.column_stack(
            [base, (sds / typical) ** power if power else np.log(sds / typical)]
        )
        rest = x - design @ _solve(design, x, weights)
        deviances.append(len(x) * np.log(weights @ rest**2 + 1e-300) + _CLEARLY * (power > 0))
    return Indicator(column, int(np.argmin(deviances)), limits, typical)


def _column_trend(
    j: int, rows: Rows, evidence: Evidence, threshold: float, selected: bool
) -> Curve | Indicator | None:
    assert rows.noise is not None
    values, bars = rows.recentred().values, rows.noise.bars.sds[:, j] * rows.noise.sizes[j]
    kinds = np.full(len(rows), MEASURED) if rows.marks is None else rows.marks.kinds[:, j]
    usable = (bars > 0) & ~gaps(values[:, j], bars) & (kinds == MEASURED)
    at = slice(None) if usable.all() else np.flatnonzero(usable)
    x, sds, cut = values[at, j], bars[at], selected or np.isin(kinds, (UPPER, LOWER)).any()
    if len(x) < _FEWEST_ROWS + evidence.covariates.shape[1] or x.min() == x.max():
        return None
    log_sds = np.log(sds / sds[0])
    base = np.column_stack([np.ones(len(x)), evidence.covariates[at]])
    deviations, variances = evidence.deviations[at, j], evidence.variances[at, j]
    squares, noise_share = deviations**2 + variances, min(np.mean(sds**2) / x.var(), 1)
    if cut:
        linear, quadratic = _beyond_a_cut(x, log_sds, base, noise_share), 0.0
    else:
        linear = _score_test(deviations, log_sds, base)
        quadratic = _score_test(squares - squares.mean(), log_sds, base) - _CLEARLY
    if max(linear, quadratic) < threshold:
        return None

    others = np.delete(values[at] - np.median(values[at], axis=0), j, axis=1)
    curve, rest = _fit_curve(j, x, log_sds, base, True)
    # A cut distorts posterior means. To first order, both kinds of trend call for the same shift.
    if cut or _was_measured(curve, rest, x, sds, log_sds, base, others):
        at_value, moved = x, sds**2
        curve = _fit_curve(j, x, log_sds, base, True, noise_share)[0]
    else:
        at_value, moved = evidence.means[at, j], np.minimum(variances, sds**2)
        curve, rest = _fit_curve(j, at_value, log_sds, base, False, doubts=variances)
        # The likelihood is right as it is, if the bars follow another, well-measured column.
        if others.size and _follow_others(others, log_sds, base, rest):
            return None
    slopes = curve.slope(at_value, sds)
    precisions = (1 - np.minimum(variances / sds**2, 1)) / sds**2 + 1e-3 / (squares.mean() + sds**2)
    bias = precisions @ np.abs(2 * moved * slopes) / precisions.sum()
    if bias * np.sqrt(evidence.size * precisions.mean()) < _NEGLIGIBLE:
        return None
    strength = float(np.mean(slopes**2 * moved) * np.sqrt(evidence.size))
    whole = (kinds == MEASURED).all()  # a gap has no bar to tell
    too_far = strength > _STRONG or evidence.ambiguous
    if too_far and not curve.measured and linear > quadratic and whole:
        ends = np.array([sds.min(), np.inf if usable.all() else sds.max()]) / rows.noise.sizes[j]
        return _indicator(j, x, sds / rows.noise.sizes[j], base, tuple(ends))
    return replace(curve, strength=strength)


def find_trends(
    rows: Rows, evidence: Evidence, selected: bool = False
) -> tuple[list[Curve], list[Indicator]]:
    """For equally weighted rows without outliers.

    The test is on posterior moments. Measured values will not do, as large error bars make extreme
    measurements even without a trend. Limits and a selection cut off rows by their noise too, and
    a limit's bar may be assumed. There only a trend that is clear in the measured cells counts.
    """
    assert rows.noise is not None
    bars = rows.noise.bars.sds
    varying = np.flatnonzero(np.ptp(bars, axis=0) > 1e-6 * bars.max(axis=0)).tolist()
    threshold = float(special.chdtri(1, _FALSE_ALARMS / max(len(varying), 1)))
    found = [_column_trend(j, rows, evidence, threshold, selected) for j in varying]
    curves = [trend for trend in found if isinstance(trend, Curve)]
    return curves, [trend for trend in found if isinstance(trend, Indicator)]
