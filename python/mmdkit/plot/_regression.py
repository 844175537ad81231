"""A fitted line over its data."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from .._engine.summary import _digits
from .._estimators import ErrorsInVariablesRegressor, MMDRegressor, regressor
from .._estimators.regression_rows import undo_conditioning
from .._input import check_number
from .._models.glm.model import outlier_scores
from .._models.mixture.search import search_rows
from .._typing import Bools, Data, Floats, Ints
from . import _style as style

_MOST_BARS = 100
_MOST_POINTS = 20_000


class _Judged(NamedTuple):
    """Rows as a fit sees them. They are judged afresh, so they need not be those of the fit."""

    values: Floats  # [X, y]
    bars: Floats | None  # standard deviations or covariances
    flagged: Bools
    scatter: float
    band: Callable[[Floats, float], Floats]


def _judge_noisy(fit: ErrorsInVariablesRegressor, X: Data, y: Data, *bars: Data) -> _Judged:
    rows = fit._rows(X, y, *bars)
    law = fit._law.law
    law = law if law.has_background else law.with_background(search_rows(rows))
    flagged = law.outlier_scores(rows) > 0.5
    values, sizes = undo_conditioning(rows, fit._drawn)
    return _Judged(values, sizes, flagged, fit.scatter_, fit.confidence_band)


def _exact_band(fit: MMDRegressor, X: Floats, level: float) -> Floats:
    return np.asarray(fit.predict(X)[:, None] + fit._estimates.band(X - fit._centre, level))


def _judge_exact(fit: MMDRegressor, X: Data, y: Data, *bars: Data) -> _Judged:
    rows = regressor._rows(fit._read_new(X), y, None)
    if fit._family != "gaussian":
        raise ValueError(f"fit is of the {fit._family} family, but this plot shows straight lines")
    if any(bar is not None for bar in bars):
        raise ValueError("an MMDRegressor takes no error bars; use ErrorsInVariablesRegressor")
    scale = max(fit.scale_, np.finfo(float).tiny)
    residuals = np.clip(rows.values[:, 0] - fit.predict(X), -40 * scale, 40 * scale)
    flagged = outlier_scores(residuals / scale, rows) > 0.5
    values = np.hstack([rows.covariates, rows.values])
    return _Judged(values, None, flagged, fit.scale_, partial(_exact_band, fit))


def _sds(bars: Floats | None, onto: Floats) -> Floats:
    """The error bars of the rows times `onto.T`."""
    if bars is None:
        return np.zeros(len(onto))
    if bars.ndim == 3:
        return np.asarray(np.sqrt(np.abs(np.einsum("ai,nij,aj->na", onto, bars, onto))))
    return np.asarray(np.sqrt(bars**2 @ onto.T**2))


def _draw_rows(ax: Axes, points: Floats, sds: Floats, flagged: Bools) -> None:
    """`points` and `sds` are (n, 2)."""
    shown = style.within(points[:, 0], ax.get_xlim()) & style.within(points[:, 1], ax.get_ylim())
    kept, odd = (np.flatnonzero(shown & mask) for mask in (~flagged, flagged))
    kept, odd = (at[style.some_rows(len(at), _MOST_POINTS)] for at in (kept, odd))
    barred = kept[style.some_rows(len(kept), _MOST_BARS)]
    crowded = len(kept) > len(barred)
    if crowded:
        size, alpha = np.clip([60, 25] / np.sqrt(len(kept)), [1.5, 0.15], [3, 0.6])
        ax.plot(
            *points[kept].T, "o", color=style.GREY, ms=size, mew=0, alpha=alpha, rasterized=True
        )
    text = f"data, {_MOST_BARS} with bars" if crowded and sds.any() else "data"

    def with_bars(at: Ints, sizes: Floats, **look: Any) -> None:
        ax.errorbar(
            points[at, 0],
            points[at, 1],
            sizes[at, 1],
            sizes[at, 0],
            elinewidth=0.6,
            zorder=2.1,
            **look,
        )

    with_bars(barred, sds, fmt="o", color="0.3", ms=3, label=text)
    if len(odd):
        few, text = len(odd) <= _MOST_BARS, f"outliers ({flagged.sum():,})"
        with_bars(odd, few * sds, fmt="x", color=style.RED, ms=6 if few else 3, label=text)
    style.mark_beyond(ax, *points.T)


def regression(
    fit: ErrorsInVariablesRegressor | MMDRegressor,
    X: Data,
    y: Data,
    *,
    x_err: Data = None,
    y_err: Data = None,
    err_cov: Data = None,
    column: int | str = 0,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The fitted line with its band and intrinsic scatter, over the data and flagged outliers.

    With several covariates, each y is moved along the fitted plane to where the other covariates
    are at their medians, and its error bar takes in theirs.

    Parameters
    ----------
    fit : ErrorsInVariablesRegressor, or MMDRegressor of the Gaussian family
    X, y, x_err, y_err, err_cov : array-like
        The data and their error bars, as for ``fit``.
    column : int or str, default 0
        The covariate on the horizontal axis.
    level : float, default 0.95
        Of the pointwise band.
    ax : matplotlib.axes.Axes, optional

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
    if isinstance(fit, MMDRegressor):
        rows = _judge_exact(fit, X, y, x_err, y_err, err_cov)
    else:
        style.check_type("fit", fit, ErrorsInVariablesRegressor, "a fitted mmdkit regressor")
        rows = _judge_noisy(fit, X, y, x_err, y_err, err_cov)
    p, level = fit.n_features_in_, check_number("level", level, 0, 1)
    at = style.position(column, fit._columns, p)
    centre = np.append(np.median(rows.values[:, :-1], axis=0), 0)
    onto = np.array([np.eye(p + 1)[at], np.append(-fit.coef_, 1)])  # from [X, y] to the axes
    centre[at] = onto[1, at] = 0
    points = (rows.values - centre) @ onto.T
    inliers = None if rows.flagged.all() else ~rows.flagged
    across, up = (style.limits(side, inliers=inliers) for side in points.T)
    grid = np.linspace(*across, 200)
    along = centre[:-1] + np.outer(grid, onto[0, :-1])
    line, band = fit.predict(along), np.clip(rows.band(along, level), *up)

    ax = style.axes(ax)
    ax.set(xlim=across, ylim=up)
    slope, stderr = fit.coef_[at], fit.coef_stderr_[at]
    look: dict[str, Any] = {"color": style.BLUE, "zorder": 3}
    text = f"slope {slope:#.{_digits(slope, stderr)}g} ± {stderr:#.2g}"
    ax.plot(grid, line, lw=2, label=text, **look)
    ax.fill_between(grid, *band.T, alpha=0.25, lw=0, label=f"{100 * level:g}% band", **look)
    ax.plot(grid, line + rows.scatter, "--", lw=1, label=f"± scatter, {rows.scatter:.2g}", **look)
    ax.plot(grid, line - rows.scatter, "--", lw=1, **look)
    _draw_rows(ax, points, np.broadcast_to(_sds(rows.bars, onto), points.shape), rows.flagged)
    xlabel = style.label(fit._columns, at, "x" if p == 1 else f"x{at}")
    ylabel = style.label([getattr(y, "name", None) or None], 0, "y")
    ylabel += ", at the other columns' medians" * (p > 1)
    return style.finish(ax, xlabel, ylabel, "upper left" if slope > 0 else "upper right")
