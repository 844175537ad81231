"""The witness function over its samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from .._estimators.columns import position
from .._gram import Witness
from .._typing import Floats
from . import _style as style

_COLOURS = (style.BLUE, style.ORANGE)
_DIVERGING = LinearSegmentedColormap.from_list("witness", [style.ORANGE, "#F7F7F7", style.BLUE])
_MOST_POINTS = 300  # of each sample


def _on_line(ax: Axes, w: Witness, labels: Sequence[str]) -> Axes:
    samples = w.x[:, 0], w.y[:, 0]
    view = style.limits(*samples)
    # A narrow kernel has its peaks at the rows, which an even grid could step over.
    rows = np.concatenate([values[style.some_rows(len(values), 200)] for values in samples])
    grid = np.union1d(np.linspace(*view, 400), np.clip(rows, *view))
    curve = w(grid[:, None])
    edges = style.histogram(np.concatenate(samples), view, min(map(len, samples)))[1]
    heights = [np.histogram(s, edges)[0] / (len(s) * np.diff(edges)) for s in samples]
    peak = np.abs(curve).max() or 1.0
    scale = peak / np.max(heights)
    for height, colour, dashes, text in zip(heights, _COLOURS, ("-", "--"), labels, strict=True):
        ax.stairs(
            scale * height,
            edges,
            fill=True,
            facecolor=(colour, 0.3),
            edgecolor=colour,
            lw=1,
            ls=dashes,
            label=text,
        )
    ax.axhline(0, color=style.GREY, lw=0.8)
    ax.plot(grid, curve, color=style.BLACK, lw=2, label="witness")
    ax.set(xlim=view, ylim=(min(curve.min(), 0) - 0.1 * peak, 1.1 * peak))
    ticks = MaxNLocator(4).tick_values(0, peak / scale)
    style.second_axis(ax, scale, "density of the samples").set_yticks(ticks)
    style.mark_beyond(ax, np.concatenate(samples), np.zeros(len(w.x) + len(w.y)))
    return style.finish_above(
        ax, style.label(w.columns, 0, "value"), f"witness (positive: more {labels[0]})"
    )


def _on_plane(ax: Axes, w: Witness, at: list[int], labels: Sequence[str]) -> Axes:
    across, up = (style.limits(w.x[:, j], w.y[:, j]) for j in at)
    shown: list[Floats] = [rows[style.some_rows(len(rows), _MOST_POINTS)] for rows in (w.x, w.y)]
    if w.x.shape[1] == 2:
        mesh = np.meshgrid(np.linspace(*across, 64), np.linspace(*up, 64))
        field = w(np.column_stack([mesh[j].ravel() for j in at])).reshape(mesh[0].shape)
        peak = np.abs(field).max() or 1.0
        ax.contourf(*mesh, field, np.linspace(-peak, peak, 22), cmap=_DIVERGING)
        fills: list[Any] = ["#003A5C", "white"]
    else:
        values = [w(rows) for rows in shown]
        peak = np.abs(np.concatenate(values)).max() or 1.0
        fills = [_DIVERGING(0.5 + v / (2 * peak)) for v in values]
    size = 20 if w.x.shape[1] > 2 else 10
    for rows, fill, marker, text in zip(shown, fills, "o^", labels, strict=True):
        ax.scatter(
            rows[:, at[0]],
            rows[:, at[1]],
            s=size,
            marker=marker,
            edgecolors="0.2",
            lw=0.3,
            label=text,
            facecolors=fill,
        )
    ax.set(xlim=across, ylim=up)
    style.mark_beyond(ax, *np.vstack([w.x[:, at], w.y[:, at]]).T)
    colours = ScalarMappable(CenteredNorm(halfrange=peak), _DIVERGING)
    ax.figure.colorbar(colours, ax=ax, label=f"witness (positive: more {labels[0]})")
    xlabel, ylabel = (style.label(w.columns, j, f"column {j}") for j in at)
    return style.finish(ax, xlabel, ylabel)


def witness(
    w: Witness,
    *,
    labels: Sequence[str] = ("x", "y"),
    columns: Sequence[int | str] = (0, 1),
    ax: Axes | None = None,
) -> Axes:
    """A witness function over its two samples.

    One column gives a curve over histograms, and two a map under the rows. With more, the rows are
    shown in two of the columns and coloured by the witness. At most 300 rows a sample are drawn.

    Parameters
    ----------
    w : Witness
        From `mmdkit.witness`.
    labels : pair of str
        The samples' names.
    columns : pair of int or str
        The columns on the axes, if there are several.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 300))
    >>> ax = mk.plot.witness(mk.witness(x, 2 * y), labels=["before", "after"])
    """
    style.check_type("w", w, Witness, "a result of mk.witness(x, y)")
    for name, pair in (("labels", labels), ("columns", columns)):
        if np.ndim(pair) != 1 or len(pair) != 2:
            raise ValueError(f"{name} must be a pair, not {pair!r}")
    d = w.x.shape[1]
    if d == 1:
        return _on_line(style.axes(ax), w, labels)
    at = [position(column, w.columns, d) for column in columns]
    if at[0] == at[1]:
        raise ValueError(f"columns must be two different columns, not {columns!r}")
    return _on_plane(style.axes(ax), w, at, labels)
