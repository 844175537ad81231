"""A residual sd whose logarithm is linear in the covariates. Rows are equally weighted."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._resistant.design import Design, least_squares, leverages, regularised
from ..._resistant.remoteness import mostly_tied
from ..._resistant.scale import median
from ..._typing import Bools, Floats

KEPT = 3.3  # the normal score within which a start trusts a row
# The levels of the tests for a trend to be tried, which only saves time, and for it to be used.
_TRIED, _USED = 0.1, 0.005
_STEPS = 8


class ScaleTrend(NamedTuple):
    """Each row's sd over their root mean square: exp(clip(level + (x − centre) · slopes))."""

    centre: Floats
    slopes: Floats
    level: float
    low: float  # the trend is not carried beyond the rows that showed it
    high: float

    def __call__(self, X: Floats) -> Floats:
        logs = self.level + (X - self.centre) @ self.slopes
        return np.asarray(np.exp(np.clip(logs, self.low, self.high)))


def _worth_trying(full: Floats, z: Floats) -> bool:
    """Koenker's test that the squared residuals, capped, depend on the covariates."""
    squares = np.minimum(z**2, KEPT**2)
    excess = squares - squares.mean()
    explained = excess @ (full @ least_squares(full, excess, np.ones(len(z))))
    statistic = len(z) * explained / (excess @ excess + 1e-300)
    return bool(special.chdtrc(full.shape[1] - 1, statistic) < _TRIED)


def _pays(errors: Floats, logs: Floats, slopes: int, weight: float) -> bool:
    """The likelihood ratio test of these log sds, scaled for tails that are heavier than normal."""
    squares = errors**2 * np.exp(-2 * logs) + 1e-300
    gain = len(errors) * (np.log(np.mean(errors**2 + 1e-300) / squares.mean()) - 2 * logs.mean())
    inflation = (
        max(np.var(squares / squares.mean()) / 2, 1)
        * len(errors)
        / max(len(errors) - slopes - 1, 1)
    )
    return bool(special.chdtrc(slopes, weight * max(gain, 0) / inflation) < _USED)


def _weights_agree(full: Floats, errors: Floats, weights: Floats) -> bool:
    """Whether least squares gives the same line with and without the weights (White's test)."""
    plain, weighted = (
        np.linalg.solve(regularised(full.T * w @ full, 1e-12), full.T * w) for w in (1.0, weights)
    )
    influences = (plain - weighted) * errors
    gap = influences.sum(axis=1)
    statistic = gap @ np.linalg.lstsq(influences @ influences.T, gap, rcond=1e-9)[0]
    return bool(special.chdtrc(len(gap), statistic) > _USED)


def _in_wide_levels(X: Floats, z: Floats) -> Bools:
    """The rows of levels that hold more than their share of the large residuals, up to a point.

    Trimming would leave such a level with its own middle, which looks like any other level.
    """
    levels, large = (median(X) != X)[:, mostly_tied(X)], np.abs(z) >= KEPT
    chances = special.bdtrc(large @ (1.0 * levels) - 1, levels.sum(axis=0), large.mean())
    return np.asarray(levels[:, chances < _USED].any(axis=1) & (np.abs(z) < KEPT**2))


def fit_scale_trend(
    design: Design,
    X: Floats,
    columns: Floats,
    residuals: Floats,
    sd: float,
    weight: float,
    forced: bool,
) -> tuple[Floats, float, ScaleTrend] | None:
    """The change in the coefficients, the rms sd and its trend; None if the data show no trend.

    It alternates trimming, weighted least squares, and a scoring step on the squared residuals.
    `columns` are those of the mean, and `weight` is the number of observations in a row.
    """
    full = design.with_intercept(X)
    z = np.clip(residuals / sd, -1e50, 1e50)
    kept, (n, p) = np.abs(z) < KEPT, full.shape
    if p == 1 or not (forced or _worth_trying(full, z)):
        return None
    coef, logs, kept = np.zeros(p), np.zeros(n), kept | _in_wide_levels(X, z)
    for _ in range(_STEPS):
        weights = np.where(kept, np.exp(-2 * logs), 0.0)
        errors = z - columns @ (change := least_squares(columns, z, weights))
        # The share of its residual that a row hides is filled in with the common variance, or a
        # level with few rows would get an sd of zero.
        squares = errors**2 + leverages(columns, weights, np.ones(n))
        step = least_squares(full, kept * (squares * np.exp(-2 * logs) - 1) / 2, kept.astype(float))
        moved = np.abs(full[kept] @ step).max()
        coef += step / max(moved, 1)
        logs = full @ coef
        logs = np.clip(logs, logs[kept].min(), logs[kept].max())
        kept = np.abs(errors) < KEPT * np.exp(logs)
        if moved < 0.05:
            break
    # Where the mean is not a line, weights would change which line is fitted.
    used = _pays(errors[kept], logs[kept], p - 1, weight)
    if not (
        forced or (used and _weights_agree(columns[kept], errors[kept], np.exp(-2 * logs[kept])))
    ):
        return None
    mean = float(np.log(np.mean(np.exp(2 * logs[kept]))) / 2)
    limits = float(logs.min() - mean), float(logs.max() - mean)
    trend = ScaleTrend(design.centre, design.basis @ coef[1:], float(coef[0] - mean), *limits)
    return sd * change, sd * float(np.exp(mean)), trend
