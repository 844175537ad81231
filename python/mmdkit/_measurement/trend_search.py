"""Finds error bars that follow the value, and tells the kinds apart."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from .._data.rows import Rows
from .._input.marks import GAP, LOWER, MEASURED
from .._typing import Floats, Ints
from .trend import NEGLIGIBLE, Curve, Indicator, gaps

_FALSE_ALARMS = 0.005  # the chance of finding a trend in data that have none
_CLEARLY = 6.0  # the deviance by which a less usual explanation must beat the usual one
# A shift undoes a trend to first order. With s the slope of log h, it leaves about s² posterior
# variances in sds; this much of that, in standard errors, calls for more.
_STRONG = 0.7
_FEWEST_ROWS = 10
_ALIKE = 0.5  # the least ratio of two sds
_THRESHOLD_TILT = 0.05  # the share of the log bars' variance


class Evidence(NamedTuple):
    """What a paired fit says of the true values of equally weighted rows, all (n, d)."""

    means: Floats
    deviations: Floats  # those means, less the mean that the exact covariates predict
    variances: Floats
    covariates: Floats  # (n, q), standardised
    size: float  # the observations in all the data, for each component
    # Whether a row may belong to either of two components. No shift reaches across their gap.
    ambiguous: bool = False
    # Whether the last column is a response. Its bar tells of the scatter too, so is no measurement.
    response: bool = False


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


@dataclass(frozen=True)
class _Column:
    """The measured cells of one column, and its limits if their bars vary as those cells' do."""

    j: int
    rows: Rows
    evidence: Evidence
    selected: bool

    @cached_property
    def values(self) -> Floats:
        return self.rows.recentred().values

    @cached_property
    def bars(self) -> Floats:
        assert self.rows.noise is not None
        return np.asarray(self.rows.noise.bars.sds[:, self.j] * self.rows.noise.sizes[self.j])

    @cached_property
    def kinds(self) -> Ints:
        marks = self.rows.marks
        if marks is None:
            return np.full(len(self.rows), MEASURED)
        return marks.kinds[:, self.j].astype(np.intp)

    @cached_property
    def cut(self) -> bool:
        return self.selected or bool((self.kinds > GAP).any())

    @cached_property
    def at(self) -> Ints:
        usable = (self.bars > 0) & ~gaps(self.values[:, self.j], self.bars)
        return np.flatnonzero(usable & (self.kinds == MEASURED))

    @cached_property
    def limits(self) -> Ints:
        """None if their bars may have been assumed."""
        at = np.flatnonzero(self.kinds > GAP)
        if self.selected or len(at) < _FEWEST_ROWS or not self.bars[at].all():
            return at[:0]
        alike = np.log(self.bars[at]).std() > _ALIKE * np.log(self.bars[self.at]).std()
        return at if alike else at[:0]

    @property
    def is_response(self) -> bool:
        return self.evidence.response and self.j == self.evidence.means.shape[1] - 1

    @property
    def can_measure(self) -> bool:
        """Whether the bars could be taken as measurements. A gap has no bar to tell."""
        return not self.is_response and not (self.kinds == GAP).any()

    def base(self, at: Ints) -> Floats:
        return np.column_stack([np.ones(len(at)), self.evidence.covariates[at]])

    @cached_property
    def cells(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The measured values, their bars, those bars' logs, and what else may explain them."""
        sds = self.bars[self.at]
        return self.values[self.at, self.j], sds, np.log(sds / sds[0]), self.base(self.at)

    @property
    def noise_share(self) -> float:
        return float(min(np.mean(self.cells[1] ** 2) / self.cells[0].var(), 1))

    def statistics(self) -> tuple[float, float]:
        """χ²(1) for a trend in the true value, and for one in its square less a handicap."""
        (x, _, log_sds, base), deviations = self.cells, self.evidence.deviations[:, self.j]
        if not self.cut:
            squares = deviations[self.at] ** 2 + self.evidence.variances[self.at, self.j]
            quadratic = _score_test(squares - squares.mean(), log_sds, base) - _CLEARLY
            return _score_test(deviations[self.at], log_sds, base), quadratic
        linear, at = (
            _beyond_a_cut(x, log_sds, base, self.noise_share),
            np.append(self.at, self.limits),
        )
        if self.limits.size:
            linear = max(linear, _score_test(deviations[at], np.log(self.bars[at]), self.base(at)))
        return linear, 0.0

    def _limits_go_on(self, curve: Curve, rest: Floats) -> bool:
        """Whether the limits' bars carry on the trend of the measured cells, whose residuals are
        `rest`. Then they follow the true value, and were not worked out from the limit."""
        (x, sds, log_sds, base), at = self.cells, self.limits
        places, level = self.values[at, self.j], _solve(base, log_sds - curve.log_bar(x))
        own = np.log(self.bars[at] / sds[0]) - curve.log_bar(places) - self.base(at) @ level
        # The bend of `_fit_curve` puts the curve too low at the cut.
        own -= rest.var() * np.mean(1 - self.evidence.variances[self.at, self.j] / sds**2)
        slopes = curve.slope(places, self.bars[at])
        own *= np.where(self.kinds[at] == LOWER, 1, -1) * np.sign(slopes)
        expected = np.mean(np.abs(slopes * (self.evidence.means[at, self.j] - places)))
        error = np.sqrt(own.var() / len(at) + 4 * rest.var() / len(x))
        return bool(own.mean() > max(2 * error, expected / 2))

    def curve(self) -> tuple[Curve, Floats, Floats] | None:
        """With the values that it is a function of, and the variances by which its slope moves
        them. None if the bars follow another, well-measured column, which does no harm."""
        j, (x, sds, log_sds, base), others = self.j, self.cells, self.values[self.at]
        others = np.delete(others - np.median(others, axis=0), j, axis=1)
        curve, rest = _fit_curve(j, x, log_sds, base, True)
        if self.cut:  # to first order, both kinds of trend call for the same shift
            told = self.limits.size and (self.can_measure or self.is_response)
            measured = not (told and self._limits_go_on(curve, rest))
        else:
            measured = _was_measured(curve, rest, x, sds, log_sds, base, others)
        if measured:
            return _fit_curve(j, x, log_sds, base, True, self.noise_share)[0], x, sds**2
        means, variances = self.evidence.means[self.at, j], self.evidence.variances[self.at, j]
        curve, rest = _fit_curve(j, means, log_sds, base, False, doubts=variances)
        if others.size and _follow_others(others, log_sds, base, rest):
            return None
        return curve, means, np.minimum(variances, sds**2)

    def indicator(self) -> Indicator:
        """With the power of the bars in which x is most nearly linear. A cut would bend any."""
        assert self.rows.noise is not None
        (x, sds, _, base), size = self.cells, self.rows.noise.sizes[self.j]
        told, sds = self.bars[np.append(self.at, self.limits)] / size, sds / size
        typical = float(np.median(sds))
        weights, deviances = 1 / (sds**2 + typical**2), []
        for power in (0,) if self.cut else (0, 1, 2):
            design = np.column_stack(
                [base, (sds / typical) ** power if power else np.log(sds / typical)]
            )
            rest = x - design @ _solve(design, x, weights)
            deviances.append(len(x) * np.log(weights @ rest**2 + 1e-300) + _CLEARLY * (power > 0))
        ends = told.min(), np.inf if len(told) == len(self.rows) else told.max()
        return Indicator(self.j, int(np.argmin(deviances)), ends, typical)

    def trend(self, threshold: float) -> Curve | Indicator | None:
        evidence, at, j = self.evidence, self.at, self.j
        if len(at) < _FEWEST_ROWS + evidence.covariates.shape[1] or not np.ptp(self.cells[0]):
            return None
        linear, quadratic = self.statistics()
        if max(linear, quadratic) < threshold or (found := self.curve()) is None:
            return None
        (curve, places, moved), sds, variances = found, self.cells[1], evidence.variances[at, j]
        slopes, spread = (
            curve.slope(places, sds),
            np.mean(evidence.deviations[at, j] ** 2 + variances),
        )
        precisions = (1 - np.minimum(variances / sds**2, 1)) / sds**2 + 1e-3 / (spread + sds**2)
        bias = precisions @ np.abs(2 * moved * slopes) / precisions.sum()
        if bias * np.sqrt(evidence.size * precisions.mean()) < NEGLIGIBLE:
            return None
        strength = float(np.mean(slopes**2 * moved) * np.sqrt(evidence.size))
        too_far = strength > _STRONG or evidence.ambiguous or self.cut  # for a shift
        if too_far and self.can_measure and not curve.measured and linear > quadratic:
            return self.indicator()
        return replace(curve, strength=strength)


def find_trends(
    rows: Rows, evidence: Evidence, selected: bool = False
) -> tuple[list[Curve], list[Indicator]]:
    """For equally weighted rows without outliers.

    The test is on posterior moments. Measured values will not do, as large error bars make extreme
    measurements even without a trend. Limits and a selection cut off rows by their noise too, and
    a limit's bar may be assumed. There the measured cells must show the trend clearly, unless
    the limits' bars vary as theirs do.
    """
    assert rows.noise is not None
    bars = rows.noise.bars.sds
    varying = np.flatnonzero(np.ptp(bars, axis=0) > 1e-6 * bars.max(axis=0)).tolist()
    threshold = float(special.chdtri(1, _FALSE_ALARMS / max(len(varying), 1)))
    found = [_Column(j, rows, evidence, selected).trend(threshold) for j in varying]
    curves = [trend for trend in found if isinstance(trend, Curve)]
    return curves, [trend for trend in found if isinstance(trend, Indicator)]
