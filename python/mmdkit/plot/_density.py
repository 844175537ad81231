"""The latent density over the noisy data."""

import numpy as np
from matplotlib.axes import Axes

from .._data.rows import Rows
from .._estimators import DeconvolutionMixture
from .._input import check_number
from .._models.mixture.search import simulation
from .._typing import Data, Floats
from . import _style as style

_SIMULATED_ROWS = 200_000


def _simulated_measurements(fit: DeconvolutionMixture, rows: Rows) -> Floats:
    simulate, rng = simulation(fit._law, rows, fit.noise_pairing_), np.random.default_rng(0)
    return simulate(rows.take(rng.integers(len(rows), size=_SIMULATED_ROWS)), rng).values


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
    latent, band = fit._density_band(grid[:, None], slice(at, at + 1), level)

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
