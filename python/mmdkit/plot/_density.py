"""The latent density over the noisy data."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import gaussian_filter1d

from .._data.rows import Rows
from .._estimators import DeconvolutionMixture
from .._estimators.base import has_error_bars
from .._estimators.columns import position
from .._input import Marks, check_number
from .._models.mixture.completion import completed
from .._models.mixture.pairing import simulation
from .._models.mixture.unseen import draw_until_seen
from .._typing import Data, Floats
from . import _style as style
from ._rows import draw_limits

_SIMULATED_ROWS = 200_000
_STEPS = 10  # of the curve of the fit with noise, in each bin


class Measurements(NamedTuple):
    rows: Rows  # as they were given
    values: Floats  # with draws from the fit in their limits and gaps
    simulated: Floats | None  # draws of the fit with noise and selection, if there are error bars


def measurements(fit: DeconvolutionMixture, X: Data, cells: dict[str, Data]) -> Measurements:
    rows, rng = fit._rows(X, cells, measured=False), np.random.default_rng(0)
    whole, selection = completed(fit._law.law, rows, 1, rng), fit._selection(rows)
    if not has_error_bars(cells) and selection is None:
        return Measurements(rows, whole.values, None)
    if selection is not None:
        count = 1 + _SIMULATED_ROWS // len(rows)
        return Measurements(
            rows,
            whole.values,
            draw_until_seen(fit._law.law, whole, selection, min(count, 100))[0].rows.values,
        )
    simulate = simulation(fit._law, whole, fit.noise_pairing_)
    return Measurements(
        rows,
        whole.values,
        simulate(whole.take(rng.integers(len(rows), size=_SIMULATED_ROWS)), rng).values,
    )


def _smooth_density(draws: Floats, edges: Floats) -> tuple[Floats, Floats]:
    """A grid and the draws' density on it, blurred as much as these bins blur a histogram."""
    width = edges[1] - edges[0]
    fine = np.linspace(edges[0] - 2 * width, edges[-1] + 2 * width, _STEPS * (len(edges) + 3) + 1)
    heights = np.histogram(draws, fine)[0] * _STEPS / (len(draws) * width)
    inside = slice(2 * _STEPS, -2 * _STEPS)
    smooth = gaussian_filter1d(heights, _STEPS / np.sqrt(12))
    return ((fine[1:] + fine[:-1]) / 2)[inside], smooth[inside]


def draw_density(
    ax: Axes, fit: DeconvolutionMixture, data: Measurements, at: int, level: float
) -> None:
    values, means, simulated, marks = (
        data.values[:, at],
        fit.means_[:, at],
        data.simulated,
        data.rows.marks,
    )
    filled = marks is not None and marks.kinds[:, at].any()
    view = style.limits(values, means, reach=1)  # long tails would crowd the peaks together
    sds = np.sqrt(fit.covariances_[:, at, at])
    around_peaks = means + np.linspace(-4, 4, 41)[:, None] * sds
    grid = np.union1d(np.linspace(*view, 300), np.clip(around_peaks, *view))
    latent, band = (fit if fit.n_features_in_ == 1 else fit.marginal(at))._density_band(
        grid[:, None], level
    )

    heights, edges = style.histogram(values, view, len(values))
    ax.stairs(
        heights,
        edges,
        fill=True,
        color=style.GREY,
        alpha=0.35,
        label="measured" + ", or filled in" * bool(filled),
    )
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
    if marks is not None:
        feet = np.column_stack([data.rows.values[:, at], np.full(len(values), 0.02 * top)])
        draw_limits(ax, feet, Marks(marks.kinds[:, [at, at]] * np.array([1, 0], np.int8)))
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
    **cells: Data,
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
    **cells : array-like
        Limits and asymmetric error bars, as for ``fit``. Limits are drawn as arrows.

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
    data, level = (
        measurements(fit, X, cells | {"err": err, "err_cov": err_cov}),
        check_number("level", level, 0, 1),
    )
    at, ax = position(column, fit._columns, data.values.shape[1]), style.axes(ax)
    draw_density(ax, fit, data, at, level)
    return style.finish_above(ax, style.label(fit._columns, at, "value"), "density")
