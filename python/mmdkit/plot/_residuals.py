"""Standardised residuals, with a smoother that shows what the fit has missed."""

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from .._estimators import CurveRegressor, ErrorsInVariablesRegressor, intervals
from .._estimators.columns import position
from .._input import Table, check_number
from .._input.marks import LOWER, UPPER
from .._models.mixture.prediction import response_moments
from .._typing import Data, Floats
from . import _style as style
from ._curve import judge_curve
from ._judged import Judged, Regression, judge
from ._rows import draw_rows

_GRID = 80
_MOST_SMOOTHED = 50_000
_SPAN = 2.0  # times n^(−1/5): the share of the rows in each local fit, up to all


def _moments(fit: Regression, judged: Judged) -> tuple[Floats, Floats]:
    """The mean and variance of each measured y, given the row's measured X."""
    if isinstance(fit, ErrorsInVariablesRegressor):
        mean, variance = response_moments(fit._law.law, judged.rows)
        return mean, variance
    table = Table("X", judged.values[:, :-1])
    family, dispersions = intervals.family_of(fit, table.values)
    return intervals.response_moments(family, fit._eta(table, judged.rows.offsets), dispersions)


def _smooth(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """A grid, the local line on it with tricube weights (loess), and its standard error."""
    grid = np.unique(np.quantile(x, np.linspace(0.005, 0.995, _GRID), method="nearest"))
    gaps = (x - grid[:, None]) / (np.ptp(x) or 1)
    reach = np.quantile(np.abs(gaps), min(_SPAN * len(x) ** -0.2, 1), axis=1, keepdims=True)
    gaps /= 1.001 * reach + 1e-12
    weights = (1 - np.minimum(np.abs(gaps), 1) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centres = np.sum(weights * gaps, axis=1, keepdims=True)
    spreads = np.sum(weights * (gaps - centres) ** 2, axis=1, keepdims=True)
    weights *= 1 - centres * (gaps - centres) / (spreads + 1e-12)
    return grid, weights @ y, y.std() * np.linalg.norm(weights, axis=1)


def residuals(
    fit: Regression | CurveRegressor,
    X: Data,
    y: Data,
    *,
    x_err: Data = None,
    y_err: Data = None,
    err_cov: Data = None,
    offset: Data = None,
    column: int | str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
    **cells: Data,
) -> Axes:
    """Standardised residuals, with a smoother through those that are not outliers.

    A residual is (y − E[y | X]) / sd(y | X), for X as measured. Under a good fit they have mean 0
    and sd 1 everywhere, even if X is noisy. A smoother whose band leaves zero shows curvature.
    A curve skews y given X, so its residuals are the normal scores of that law.

    Parameters
    ----------
    fit : ErrorsInVariablesRegressor, CurveRegressor, MMDRegressor or MMDClassifier
    X, y, x_err, y_err, err_cov, offset : array-like
        The data, their error bars and any offset, as for ``fit``.
    column : int or str, optional
        The covariate on the horizontal axis. By default it is the only one, or else E[y | X].
    level : float, default 0.95
        Of the smoother's pointwise band.
    ax : matplotlib.axes.Axes, optional
    **cells : array-like
        Limits and asymmetric error bars, as for ``fit``. Limits are drawn as arrows.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> table = mk.datasets.load_tully_fisher()
    >>> bars = {"x_err": table.x_err, "y_err": table.y_err}
    >>> fit = mk.ErrorsInVariablesRegressor().fit(table.X, table.y, **bars)
    >>> ax = mk.plot.residuals(fit, table.X, table.y, **bars)
    """
    level = check_number("level", level, 0, 1)
    cells |= {"x_err": x_err, "y_err": y_err, "err_cov": err_cov}
    if isinstance(fit, CurveRegressor):
        if offset is not None:
            raise ValueError("a CurveRegressor takes no offset; subtract it from y")
        judged, law = judge_curve(fit, X, y, cells), fit._law
        found = law.describe(judged.rows)
        mean, standardised = found.expected * law.law.axes.y_scale, found.normal_scores
    else:
        judged = judge(fit, X, y, cells, offset)
        mean, variance = _moments(fit, judged)
        standardised = (judged.values[:, -1] - mean) / np.sqrt(variance)
    p = judged.values.shape[1] - 1
    x, xlabel, at = mean, "fitted value", None
    if column is not None or p == 1:
        at = position(column or 0, judged.names, p)
        x, xlabel = judged.values[:, at], style.label(judged.names, at, "x" if p == 1 else f"x{at}")
    inliers = judged.flagged if judged.flagged.all() else ~judged.flagged
    across = style.limits(x, inliers=inliers)
    up = style.limits(standardised, np.array([-2.0, 2.0]))
    marks, expected = judged.marks_along(at), standardised
    if marks is not None:  # a limit stands for the mean of the normal tail beyond it
        inliers = inliers & ~marks.gaps[:, 1] & (marks.kinds[:, 0] == 0)
        signs = 1.0 * (marks.kinds[:, 1] == LOWER) - (marks.kinds[:, 1] == UPPER)
        tails = signs * np.sqrt(2 / np.pi) / special.erfcx(signs * standardised / np.sqrt(2))
        expected = np.where(signs != 0, tails, standardised)
    used = np.flatnonzero(inliers & style.within(x, across))
    used = used[style.some_rows(len(used), _MOST_SMOOTHED)]
    grid, curve, errors = _smooth(x[used], expected[used])
    reach = special.ndtri((1 + level) / 2) * errors

    ax = style.axes(ax)
    ax.set(xlim=across, ylim=up)
    ax.axhline(0, color=style.BLACK, lw=0.8)
    draw_rows(ax, np.column_stack([x, standardised]), None, judged.flagged, marks)
    ax.plot(grid, curve, color=style.BLUE, lw=2, zorder=3, label="smoother")
    ends, text = (curve - reach, curve + reach), f"{100 * level:g}% band"
    ax.fill_between(grid, *ends, color=style.BLUE, alpha=0.25, lw=0, zorder=3, label=text)
    return style.finish_above(ax, xlabel, "standardised residual")
