"""Plots of fitted estimators."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy import stats
from sklearn.utils.validation import check_is_fitted

from .._fit.base import MinimumMMD
from .._fit.rows import Rows
from .._fit.summary import _digits
from .._input import check_number
from .._latent import DeconvolutionMixture, ErrorsInVariablesRegressor
from .._latent.fit import search_rows
from .._latent.goodness import fitted_pairing, simulate
from .._latent.regression_rows import undo_conditioning
from .._typing import Bools, Data, Floats, Ints
from . import _style as style

_MOST_BARS = 100
_MOST_POINTS = 20_000
_SIMULATED_ROWS = 200_000


def _marginal(
    fit: DeconvolutionMixture, at: int, grid: Floats, level: float
) -> tuple[Floats, Floats]:
    """One column's latent density, and its band as `confidence_band` makes it."""
    variances = fit.covariances_[:, at, at]
    offsets = grid[:, None] - fit.means_[:, at]
    parts = stats.norm.pdf(offsets, scale=np.sqrt(variances))  # (grid, K)
    latent = parts @ fit.weights_
    if fit.n_features_in_ == 1:
        return latent, fit.confidence_band(grid[:, None], level)
    in_means = np.zeros((len(grid), *fit.means_.shape))
    in_covariances = np.zeros((len(grid), *fit.covariances_.shape))
    weighted = fit.weights_ * parts / variances
    in_means[..., at] = weighted * offsets
    in_covariances[..., at, at] = weighted * (offsets**2 / variances - 1) / 2
    gradient = np.hstack([g.reshape(len(grid), -1) for g in (parts, in_means, in_covariances)])
    estimates = fit._estimates
    errors = np.sqrt(np.abs(np.sum(gradient @ estimates.covariance * gradient, axis=1)))
    root = np.sqrt(latent)
    reach = estimates.multiplier(level) * errors / (2 * np.maximum(root, 1e-300))
    return latent, np.maximum(root[:, None] + np.outer(reach, [-1, 1]), 0) ** 2


def _simulated_measurements(fit: DeconvolutionMixture, rows: Rows) -> Floats:
    law, rng = fit._law, np.random.default_rng(0)
    pairing = fitted_pairing(law, rows, fit.noise_pairing_)
    return simulate(
        law, rows.take(rng.integers(len(rows), size=_SIMULATED_ROWS)), pairing, rng
    ).values


def density(
    fit: DeconvolutionMixture,
    X: Data,
    *,
    err: Data = None,
    err_cov: Data = None,
    column: int | str = 0,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The latent density with its confidence band, over the histogram of the noisy data.

    Parameters
    ----------
    fit : DeconvolutionMixture
    X : (n, d) array-like
        The measurements.
    err, err_cov : array-like, optional
        Their error bars, as for ``fit``. With them the plot adds the fit with noise, which should
        follow the histogram.
    column : int or str, default 0
        The column whose marginal is shown.
    level : float, default 0.95
        Of the pointwise band.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 1))
    >>> fit = mk.DeconvolutionMixture(1).fit(X, err=0.6)
    >>> ax = mk.plot.density(fit, X, err=0.6)
    """
    style.check_type("fit", fit, DeconvolutionMixture, "a fitted DeconvolutionMixture")
    table, level = fit._read_new(X), check_number("level", level, 0, 1)
    at = style.position(column, fit._columns, table.d)
    noisy = None if err is None and err_cov is None else fit._noisy_rows(X, err, err_cov)
    values, means = table.values[:, at], fit.means_[:, at]
    view = style.limits(values, means)
    sds = np.sqrt(fit.covariances_[:, at, at])
    around_peaks = means + np.linspace(-4, 4, 41)[:, None] * sds
    grid = np.union1d(np.linspace(*view, 300), np.clip(around_peaks, *view))
    latent, band = _marginal(fit, at, grid, level)

    ax = style.axes(ax)
    heights, edges = style.histogram(values, view, len(values))
    ax.stairs(heights, edges, fill=True, color=style.GREY, alpha=0.35, label="measured")
    if noisy is not None:
        counts = np.histogram(_simulated_measurements(fit, noisy)[:, at], edges)[0]
        expected = fit.inlier_fraction_ * counts / (_SIMULATED_ROWS * np.diff(edges))
        centres = (edges[1:] + edges[:-1]) / 2
        ax.plot(centres, expected, "--", color=style.BLACK, lw=1.2, label="fit with noise")
    ax.plot(grid, latent, color=style.BLUE, lw=2, label="latent density")
    ax.fill_between(
        grid, *band.T, color=style.BLUE, alpha=0.25, lw=0, label=f"{100 * level:g}% band"
    )
    # A component of almost no width would otherwise flatten everything else.
    top = max(heights.max(), min(np.minimum(band[:, 1], 1.3 * latent).max(), 8 * heights.max()))
    ax.set(xlim=view, ylim=(0, 1.02 * top))
    style.mark_beyond(ax, values, np.zeros(len(values)))
    return style.finish_above(ax, style.label(fit._columns, at, "value"), "density")


def _flagged(fit: ErrorsInVariablesRegressor, rows: Rows) -> Bools:
    """Judged afresh, so that the rows need not be those of the fit."""
    return fit._law.outlier_scores(rows, search_rows(rows)) > 0.5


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
    fit: ErrorsInVariablesRegressor,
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
    fit : ErrorsInVariablesRegressor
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
    style.check_type("fit", fit, ErrorsInVariablesRegressor, "a fitted ErrorsInVariablesRegressor")
    rows = fit._rows(X, y, x_err, y_err, err_cov)
    p = fit.n_features_in_
    at = style.position(column, fit._columns, p)
    values, bars = undo_conditioning(rows, fit._drawn)
    centre = np.append(np.median(values[:, :-1], axis=0), 0)
    centre[at] = 0
    onto = np.array([np.eye(p + 1)[at], np.append(-fit.coef_, 1)])  # from [X, y] to the axes
    onto[1, at] = 0
    points = (values - centre) @ onto.T
    if bars is None:
        variances = np.zeros(2)
    elif bars.ndim == 3:
        variances = np.abs(np.einsum("ai,nij,aj->na", onto, bars, onto))
    else:
        variances = bars**2 @ onto.T**2
    flagged = _flagged(fit, rows)
    inliers = None if flagged.all() else ~flagged
    across, up = (style.limits(side, inliers=inliers) for side in points.T)
    grid = np.linspace(*across, 200)
    along = centre[:-1] + np.outer(grid, onto[0, :-1])
    line, band = fit.predict(along), fit.confidence_band(along, level)

    ax = style.axes(ax)
    ax.set(xlim=across, ylim=up)
    slope, stderr = fit.coef_[at], fit.coef_stderr_[at]
    text = f"slope {slope:#.{_digits(slope, stderr)}g} ± {stderr:#.2g}"
    ax.plot(grid, line, color=style.BLUE, lw=2, zorder=3, label=text)
    text = f"{100 * level:g}% band"
    ax.fill_between(
        grid, *np.clip(band, *up).T, color=style.BLUE, alpha=0.25, lw=0, zorder=2.5, label=text
    )
    for side, text in ((1, f"± scatter, {fit.scatter_:.2g}"), (-1, "")):
        ax.plot(
            grid, line + side * fit.scatter_, "--", color=style.BLUE, lw=1, zorder=3, label=text
        )
    _draw_rows(ax, points, np.broadcast_to(np.sqrt(variances), points.shape), flagged)
    name = getattr(y, "name", None)
    ylabel = (
        name if isinstance(name, str) and name else "y"
    ) + ", at the other columns' medians" * (p > 1)
    xlabel = style.label(fit._columns, at, "x" if p == 1 else f"x{at}")
    return style.finish(ax, xlabel, ylabel, "upper left" if slope > 0 else "upper right")


def convergence(fit: Any, *, ax: Axes | None = None) -> Axes:
    """A fit's loss at each iteration.

    A fit may solve more than once, each time under its own kernel, so the loss can jump.

    Parameters
    ----------
    fit : estimator
        Any fitted estimator of this package.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 1))
    >>> ax = mk.plot.convergence(mk.DeconvolutionMixture(1).fit(X, err=0.6))
    """
    style.check_type("fit", fit, MinimumMMD, "a fitted mmdkit estimator")
    check_is_fitted(fit)
    losses = fit.loss_curve_
    outcome = "converged" if fit.converged_ else "NOT converged"
    ax = style.axes(ax)
    text = f"{fit.solver_} solver, {outcome}"
    ax.plot(np.arange(1, len(losses) + 1), losses, "o-", color=style.BLUE, ms=3, lw=1, label=text)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return style.finish(ax, "iteration", "loss (MMD², less a constant)")
