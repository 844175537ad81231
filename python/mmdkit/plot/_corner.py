"""A mixture over its data, in every pair of columns."""

from collections.abc import Sequence
from itertools import combinations, combinations_with_replacement
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.lines import Line2D
from scipy.stats import rankdata

from .._estimators import DeconvolutionMixture
from .._estimators.columns import positions
from .._input import Marks, check_number
from .._typing import Data
from . import _style as style
from ._density import draw_density, measurements
from ._rows import draw_limits, ellipses, point_look

_MOST_COLUMNS = 10
_MOST_POINTS = 20_000


def corner(
    fit: DeconvolutionMixture,
    X: Data,
    *,
    err: Data = None,
    err_cov: Data = None,
    columns: Sequence[int | str] | None = None,
    level: float = 0.95,
    axes: Any = None,
    **cells: Data,
) -> Any:
    """Each column's `density` on the diagonal, and below it the components over the measurements.

    Ellipses are those of the true values, so they are narrower than the noisy points. The denser
    a component is at its centre, the darker its ellipse.

    Parameters
    ----------
    fit : DeconvolutionMixture
    X, err, err_cov : array-like
        The measurements and, optionally, their error bars, as for `density`.
    columns : list of int or str, optional
        Up to ten columns to show. By default, all.
    level : float, default 0.95
        The share of a component inside its ellipse, and the level of the bands.
    axes : (m, m) array of matplotlib.axes.Axes, optional
    **cells : array-like
        Limits and asymmetric error bars, as for `density`.

    Returns
    -------
    (m, m) array of matplotlib.axes.Axes

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(500, 2))
    >>> mk.plot.corner(mk.DeconvolutionMixture(1).fit(X, err=0.6), X, err=0.6).shape
    (2, 2)
    """
    style.check_type("fit", fit, DeconvolutionMixture, "a fitted DeconvolutionMixture")
    table, level = fit._read_new(X, gaps=True), check_number("level", level, 0, 1)
    chosen = range(table.d) if columns is None else columns
    shown = positions("columns", chosen, fit._columns, table.d)
    if (m := len(shown)) > _MOST_COLUMNS:
        raise ValueError(f"{m} columns are too many; choose up to {_MOST_COLUMNS} with columns=")
    if axes is not None and np.shape(axes) != (m, m):
        raise ValueError(f"axes has shape {np.shape(axes)}, but {m} columns need {(m, m)}")
    data = measurements(fit, X, cells | {"err": err, "err_cov": err_cov})
    if axes is None:
        side = max(2.6 * m, 6.4)
        axes = plt.subplots(m, m, figsize=(side, side), layout="constrained", squeeze=False)[1]
    axes, names = np.asarray(axes), [style.label(fit._columns, at, f"x{at}") for at in shown]
    for i, at in enumerate(shown):
        draw_density(style.axes(axes[i, i]), fit, data, at, level)
        axes[i, i].set_yticks([])

    picked = style.some_rows(table.n, _MOST_POINTS)
    points, marks = table.values[picked], data.rows.marks and data.rows.marks.take(picked)
    for j, i in combinations(range(m), 2):
        ax, pair = axes[i, j], [shown[j], shown[i]]
        ax.set(xlim=axes[j, j].get_xlim(), ylim=axes[i, i].get_xlim())
        ax.plot(*points[:, pair].T, "o", color=style.GREY, zorder=1, **point_look(len(points)))
        if marks is not None:
            draw_limits(ax, points[:, pair], Marks(marks.kinds[:, pair]))
        means, covariances = fit.means_[:, pair], fit.covariances_[:, pair][:, :, pair]
        peaks = fit.weights_**2 / (np.abs(np.linalg.det(covariances)) + np.finfo(float).tiny)
        look = {
            "colors": style.BLUE,
            "lw": 1.2,
            "alpha": 0.15 + 0.85 * rankdata(peaks) / len(peaks),
        }
        outlines = ellipses(means, -2 * np.log1p(-level) * covariances, **look)
        ax.add_collection(outlines, autolim=False)
        ax.plot(*means.T, "+", color=style.BLACK, ms=4, mew=0.6)
        ax.set_ylabel("" if j else names[i])
        ax.tick_params(labelleft=j == 0)
        axes[j, i].set_axis_off()
    for j, i in combinations_with_replacement(range(m), 2):
        axes[i, j].set_xlabel(names[j] * (i == m - 1))
        axes[i, j].tick_params(labelbottom=i == m - 1)

    entries = {}
    for ax in axes.diagonal():
        for handle, text in zip(*ax.get_legend_handles_labels(), strict=True):
            entries["rows beyond the axes" if "beyond" in text else text] = handle
    if m > 1:
        key = Line2D([], [], color=style.BLUE, lw=1, marker="+", markeredgecolor=style.BLACK)
        entries[f"components, {100 * level:g}% ellipses"] = key
    axes[0, -1].legend(entries.values(), entries, loc="upper right", fontsize="small")
    return axes
