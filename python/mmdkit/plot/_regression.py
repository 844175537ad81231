"""A fitted line over its data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from .._engine.summary import rounded
from .._estimators import CurveRegressor, ErrorsInVariablesRegressor, MMDClassifier, MMDRegressor
from .._estimators.columns import position
from .._estimators.intervals import family_of
from .._input import ErrorBars, Table, check_number
from .._typing import Data, Floats
from . import _style as style
from ._curve import heights, judge_curve, section
from ._judged import judge
from ._rows import draw_rows

_FEW_ROWS = 1000  # up to which the legend looks for a place that hides none


def _covariances(bars: ErrorBars | None, onto: Floats, n: int) -> Floats | None:
    """(n, 2, 2): of the errors of the rows times `onto.T`."""
    if bars is None:
        return None
    if bars.correlated:
        found = onto @ bars.values @ onto.T
    else:
        found = np.tensordot(bars.values**2, onto.T[:, :, None] * onto.T[:, None, :], 1)
    return np.broadcast_to(np.where(np.eye(2), np.abs(found), found), (n, 2, 2))


def _scatter(fit: Any, X: Floats) -> Floats:
    """Of a line, at true values."""
    trend, noisy = fit._law.law.scatter_trend, fit._drawn[:-1]
    factors = np.ones(len(X)) if trend is None else trend.at_true(X, noisy)
    return np.asarray(fit.scatter_ * np.sqrt(factors))


def regression(
    fit: ErrorsInVariablesRegressor | CurveRegressor | MMDRegressor,
    X: Data,
    y: Data,
    *,
    x_err: Data = None,
    y_err: Data = None,
    err_cov: Data = None,
    column: int | str = 0,
    level: float = 0.95,
    ax: Axes | None = None,
    **cells: Data,
) -> Axes:
    """The fitted line with its band and intrinsic scatter, over the data and flagged outliers.

    With several covariates, each y is moved along the fitted plane to where the other covariates
    are at their medians, and under a line its error bar takes in theirs. Correlated errors are
    drawn as ellipses.

    Parameters
    ----------
    fit : ErrorsInVariablesRegressor, CurveRegressor, or MMDRegressor of the Gaussian family
    X, y, x_err, y_err, err_cov : array-like
        The data and their error bars, as for ``fit``.
    column : int or str, default 0
        The covariate on the horizontal axis.
    level : float, default 0.95
        Of the pointwise band.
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
    >>> ax = mk.plot.regression(fit, table.X, table.y, **bars)
    """
    level = check_number("level", level, 0, 1)
    cells |= {"x_err": x_err, "y_err": y_err, "err_cov": err_cov}
    rows = (judge_curve if isinstance(fit, CurveRegressor) else judge)(fit, X, y, cells)
    exact = not isinstance(fit, ErrorsInVariablesRegressor | CurveRegressor)
    if isinstance(fit, MMDClassifier) or (exact and fit._family != "gaussian"):
        raise ValueError("fit is not of the gaussian family, but this plot shows straight lines")
    p, names = rows.values.shape[1] - 1, rows.names
    at, spread = position(column, names, p), "scale" if exact else "scatter"
    scatter, scatter_error = fit._estimates.value(spread), fit._estimates.stderr(spread)
    centre = np.append(np.median(rows.values[:, :-1], axis=0), 0)
    slopes = np.zeros(p) if isinstance(fit, CurveRegressor) else fit.coef_
    onto = np.array([np.eye(p + 1)[at], np.append(-slopes, 1)])  # from [X, y] to the axes
    centre[at] = onto[1, at] = 0
    points = (rows.values - centre) @ onto.T
    if isinstance(fit, CurveRegressor) and p > 1:
        kept = ~rows.flagged
        moved = centre[:-1] + np.outer(points[kept, 0], onto[0, :-1])
        points[kept, 1] += heights(fit, moved) - heights(fit, rows.values[kept, :-1])
    inliers = None if rows.flagged.all() else ~rows.flagged
    across, up = (style.limits(side, inliers=inliers) for side in points.T)
    grid = np.linspace(*across, 200)
    along = Table("X", centre[:-1] + np.outer(grid, onto[0, :-1]))
    if isinstance(fit, CurveRegressor):
        (line, band, sds), text = section(fit, along.values, level), "curve"
    else:
        line, band = fit.predict(along), fit.confidence_band(along, level)
        sds = np.sqrt(family_of(fit, along.values)[1]) if exact else _scatter(fit, along.values)
        stderr = fit.coef_stderr_[at]
        text = f"slope {rounded(slopes[at], stderr)} ± {stderr:#.2g}"
    band = np.clip(band, *up)

    ax = style.axes(ax)
    ax.set(xlim=across, ylim=up)
    look: dict[str, Any] = {"color": style.BLUE, "zorder": 3}
    ax.plot(grid, line, lw=2, label=text, **look)
    ax.fill_between(grid, *band.T, alpha=0.25, lw=0, label=f"{100 * level:g}% band", **look)
    ax.plot(
        grid,
        line + sds,
        "--",
        lw=1,
        label=f"± scatter, {rounded(scatter, scatter_error)}",
        **look,
    )
    ax.plot(grid, line - sds, "--", lw=1, **look)
    draw_rows(
        ax, points, _covariances(rows.bars, onto, len(points)), rows.flagged, rows.marks_along(at)
    )
    xlabel = style.label(names, at, "x" if p == 1 else f"x{at}")
    ylabel = style.label([getattr(y, "name", None) or None], 0, "y")
    ylabel += ", at the other columns' medians" * (p > 1)
    corner = "upper left" if line[-1] > line[0] else "upper right"
    return style.finish(ax, xlabel, ylabel, "best" if len(points) <= _FEW_ROWS else corner)
