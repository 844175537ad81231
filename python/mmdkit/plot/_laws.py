"""Plots of the distances between two laws on the line."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FixedLocator, FuncFormatter

from .._input import read_vector
from .._typing import Data, Floats
from ..distances import Judge, _gap, _judges, _population_mmd, _ratio
from ..distances._law import Law
from ..distances._read import read_laws
from ..kernels import Gaussian, Kernel
from . import _style as style

_LINES = {
    "total variation": (style.BLUE, "-"),
    "KL": (style.RED, ":"),
    "Wasserstein-1": (style.GREEN, "--"),
    "Dudley": (style.ORANGE, "-."),
    "MMD": (style.BLACK, (0, (5, 1, 1, 1, 1, 1))),
}


def view_of(*laws: Law) -> style.Limits:
    return style.limits(*(law.quantiles((np.arange(1000) + 0.5) / 1000) for law in laws))


@np.errstate(all="ignore")
def draw_judge(ax: Axes, h: Judge, p: Law, q: Law) -> Axes:
    view = view_of(p, q)
    # Each knot comes with the number before it, so that steps are upright.
    knots = np.concatenate([k[style.some_rows(len(k), 2000)] for k in (p.knots, q.knots, h.knots)])
    knots = np.clip([knots, np.nextafter(knots, -np.inf)], *view)
    grid = np.union1d(np.linspace(*view, 400), knots)
    gap, heights = _gap.cdf_gap(p, q, grid), h(grid)
    scale = np.abs(heights).max() / np.abs(gap).max()
    if 0 < scale < 0.1 or 10 < scale < np.inf:
        style.second_axis(ax, scale, "gap between the CDFs")
    else:
        scale = 1
    ax.axhline(0, color=style.GREY, lw=0.8)
    ax.fill_between(
        grid, scale * gap, color=style.ORANGE, alpha=0.5, lw=0, label="CDF of p − CDF of q"
    )
    ax.plot(grid, heights, color=style.BLUE, lw=2, label=f"judge, earning {h.gap:.4g}")
    ax.set_xlim(view)
    return style.finish_above(
        ax, "value", "judge, and gap between the CDFs" if scale == 1 else "judge"
    )


def judge(h: Judge, p: Any, q: Any, *, ax: Axes | None = None) -> Axes:
    """A judge above the gap between two distribution functions.

    A judge earns by falling where that gap is positive, and by rising where it is negative.

    Parameters
    ----------
    h : Judge
        From `mmdkit.distances.best_judge` or `mmdkit.distances.ramp`.
    p, q : scipy.stats distribution, (n,) array-like or float
        The laws that it judged.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from scipy.stats import norm
    >>> p, q = norm(0, 1), norm(0, 2)
    >>> ax = mk.plot.judge(mk.distances.best_judge(p, q), p, q)
    """
    style.check_type("h", h, Judge, "a result of mk.distances.best_judge or mk.distances.ramp")
    laws = read_laws(p, q)
    return draw_judge(style.axes(ax), h, *laws)


def five_distances(p: Law, q: Law, kernel: Kernel) -> dict[str, float]:
    """By name. Total variation and KL are left out where they have no meaning."""
    found = {}
    if _ratio.raw_sample(p, q) is None:
        found = {"total variation": _ratio.total_variation(p, q), "KL": _ratio.kl_divergence(p, q)}
    return found | {
        "Wasserstein-1": _gap.wasserstein1(p, q),
        "Dudley": _judges.best_judge(p, q, "dudley").gap,
        "MMD": _population_mmd.mmd(p, q, kernel),
    }


def spread_of(p: Law, q: Law) -> float:
    """The wider law's sd, if it is normal; one for point masses."""
    return float(max(np.ptp(law.quantiles(np.array([0.1587, 0.8413]))) for law in (p, q)) / 2 or 1)


def default_shifts(p: Law, q: Law) -> Floats:
    return np.asarray(6 * spread_of(p, q) * np.linspace(0, 1, 21) ** 1.5)


def draw_separation(ax: Axes, p: Law, q: Law, shifts: Floats, kernel: Kernel) -> Axes:
    found = [five_distances(p, q.shifted(shift), kernel) for shift in shifts]
    for name in found[0]:
        values = np.array([distances[name] for distances in found])
        colour, dashes = _LINES[name]
        text = name + " (∞ if not drawn)" * bool(np.isinf(values).any())
        ax.plot(shifts, values, color=colour, ls=dashes, lw=2, label=text)
    ax.set_yscale("symlog", linthresh=2, linscale=2)
    ax.yaxis.set_major_locator(FixedLocator([0, 0.5, 1, 1.5, 2, *10.0 ** np.arange(1, 30)]))
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.set_ylim(bottom=0)
    return style.finish(ax, "shift of q", "distance (log scale above 2)", "upper left")


def separation(
    p: Any,
    q: Any = None,
    shifts: Data = None,
    *,
    kernel: Kernel | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The five distances as two laws move apart.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float
        `q` defaults to `p`. Raw samples have no total variation or KL.
    shifts : (k,) array-like, optional
        Each is added to `q`. By default they run to six times the laws' spread.
    kernel : Kernel, optional
        For the MMD. By default a Gaussian as wide as the laws. It stays the same at all shifts.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from scipy.stats import norm
    >>> ax = mk.plot.separation(norm(0, 1), shifts=[0, 1, 2])
    """
    laws = read_laws(p, p if q is None else q)
    kernel = _population_mmd.resolve(
        Gaussian(spread_of(*laws)) if kernel is None else kernel, *laws
    )
    moves = default_shifts(*laws) if shifts is None else read_vector("shifts", shifts).values[:, 0]
    return draw_separation(style.axes(ax), *laws, np.sort(moves), kernel)
