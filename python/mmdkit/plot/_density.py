"""The latent density over the noisy data."""

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from .._estimators import DeconvolutionMixture
from .._estimators.columns import position
from .._input import check_number
from .._models.mixture.search import simulation
from .._typing import Data, Floats
from . import _style as style

_SIMULATED_ROWS = 200_000
_STEPS = 10  # of the curve of the fit with noise, in each bin


def simulated_measurements(
    fit: DeconvolutionMixture, X: Data, err: Data, err_cov: Data
) -> Floats | None:
    """Draws of the fit with noise, if there are error bars."""
    if err is None and err_cov is None:
        return None
    rows, rng = (
        fit._rows(X, {"err": err, "err_cov": err_cov}, measured=True),
        np.random.default_rng(0),
    )
    simulate = simulation(fit._law, rows, fit.noise_pairing_)
    return simulate(rows.take(rng.integers(len(rows), size=_SIMULATED_ROWS)), rng).values


def _smooth_density(draws: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """A grid and the draws' density on it, blurred as much as these bins blur a histogram."""
    width = edges[1] - edges[0]
    fine = np.linspace(edges[0] - 2 * width, edges[-1] + 2 * width, _STEPS * (len(edges) + 3) + 1)
    heights = np.histogram(draws, fine)[0] * _STEPS / (len(draws) * width)
    inside = slice(2 * _STEPS, -2 * _STEPS)
    smooth = gaussian_filter1d(heights, _STEPS / np.sqrt(12))
    return ((fine[1:] + fine[:-1]) / 2)[inside], smooth[inside]


def draw_density(
    ax: Axes, fit: DeconvolutionMixture, X: Floats, simulated: Floats | None, at: int, level: float
) -> None:
    values, means = X[:, at], fit.means_[:, at]
    view = style.limits(values, means, reach=1)  # long tails would crowd the peaks together
    sds = np.sqrt(fit.covariances_[:, at, at])
    around_peaks = means + np.linspace(-4, 4, 41)[:, None] * sds
    grid = np.union1d(np.linspace(*view, 300), np.clip(around_peaks, *view))
    latent, band = fit.marginal(at)._density_band(grid[:, None], level)

    heights, edges = style.histogram(values, view, len(values))
    ax.stairs(heights, edges, fill=True, color=style.GREY, alpha=0.35, label="measured")
    if simulated is not None:
        points, noisy = _smooth_density(simulated[:, at], edges)
        noisy *= fit.inlier_fraction_
        ax.plot(points, noisy, "--", color=style.BLACK, lw=1.2, zorder=3, label="fit with noise")
    ax.plot(grid, latent, color=style.BLUE, lw=1.6, label="latent density")
    ax.fill_between(
        grid, *band.T, color=style.BLUE, alpha=0.25, lw=0, label=f"{100 * level:g}% band"
    )
    # A component of almost no width would otherwise flatten everything else.
    top = max(heights.max(), min(np.minimum(band[:, 1], 1.3 * latent).max(), 3 * heights.max()))
    ax.set(xlim=view, ylim=(0, 1.02 * top))
    style.mark_beyond(ax, values, np.zeros(len(values)))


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
    at = position(column, fit._columns, table.d)
    simulated = simulated_measurements(fit, X, err, err_cov)
    ax = style.axes(ax)
    draw_density(ax, fit, table.values, simulated, at, level)
    return style.finish_above(ax, style.label(fit._columns, at, "value"), "density")
