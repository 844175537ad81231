"""Draws rows as points, with their error bars or ellipses."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .._input.marks import UPPER, Marks
from .._typing import Bools, Floats, Ints
from . import _style as style

_MOST_BARS = 3000
_MOST_POINTS = 20_000
_LEAST_CORRELATION = 0.01  # that is drawn as an ellipse


def ellipses(centres: Floats, covariances: Floats, **look: Any) -> LineCollection:
    """The curves at Mahalanobis distance 1, from (n, 2) and (n, 2, 2)."""
    sds = np.sqrt(np.einsum("njj->nj", covariances))
    phases = np.arccos(np.clip(_correlations(covariances), -1, 1))[:, None, None] * [0, 1]
    angles = np.linspace(0, 2 * np.pi, 49)[:, None]
    return LineCollection(list(centres[:, None] + sds[:, None] * np.cos(angles + phases)), **look)


def _correlations(covariances: Floats) -> Floats:
    product = np.sqrt(covariances[:, 0, 0]) * np.sqrt(covariances[:, 1, 1])
    return np.asarray(covariances[:, 0, 1] / np.where(product > 0, product, np.inf))


def point_look(n: int) -> dict[str, Any]:
    """Smaller and fainter, the more points there are."""
    size, alpha = np.clip([60, 25] / np.sqrt(max(n, 1)), [1.5, 0.15], [3, 1])
    return {"ms": size, "mew": 0, "alpha": alpha, "rasterized": n > _MOST_BARS}


def draw_limits(ax: Axes, points: Floats, marks: Marks) -> None:
    """An arrow from each limit, towards the values that it allows. `marks` are of the two axes."""
    at, axis = np.nonzero(marks.limits)
    at, axis = (part[style.some_rows(len(at), _MOST_BARS)] for part in (at, axis))
    if at.size:
        arrows = np.eye(2)[axis] * np.where(marks.kinds[at, axis] == UPPER, -1, 1)[:, None]
        look: dict[str, Any] = {
            "scale": 7,
            "scale_units": "inches",
            "units": "inches",
            "width": 0.008,
            "headwidth": 5,
        }
        ax.quiver(*points[at].T, *arrows.T, color="0.4", alpha=point_look(len(at))["alpha"], **look)
        ax.plot([], [], ls="", marker=r"$\downarrow$", color="0.4", label="limits")


def draw_rows(
    ax: Axes, points: Floats, covariances: Floats | None, flagged: Bools, marks: Marks | None = None
) -> None:
    """`points` are (n, 2), and their errors' `covariances` (n, 2, 2). The axes' limits are set."""
    sides = np.ones((len(points), 2, 2))  # by axis, then downwards and upwards
    if marks is not None:
        if marks.gaps.any():
            at = np.flatnonzero(~marks.gaps.any(axis=1))
            return draw_rows(
                ax,
                points[at],
                None if covariances is None else covariances[at],
                flagged[at],
                marks.take(at),
            )
        draw_limits(ax, points, marks)
        sides = ~marks.limits[:, :, None] * (
            sides if marks.skews is None else 1 + marks.skews[:, :, None] * [-1, 1]
        )
    shown = style.within(points[:, 0], ax.get_xlim()) & style.within(points[:, 1], ax.get_ylim())
    kept, odd = (np.flatnonzero(shown & mask) for mask in (~flagged, flagged))
    kept, odd = (at[style.some_rows(len(at), _MOST_POINTS)] for at in (kept, odd))
    tilted = covariances is not None and np.abs(_correlations(covariances)).max() > (
        _LEAST_CORRELATION
    )

    def errors(at: Ints, colour: str) -> None:
        if covariances is None or not len(at):
            return
        look = {"colors": colour, "lw": 0.6, "alpha": np.clip(6 / np.sqrt(len(at)), 0.08, 0.8)}
        if tilted:
            ax.add_collection(ellipses(points[at], covariances[at], **look), autolim=False)
            return
        arms = np.sqrt(np.einsum("njj->nj", covariances[at]))[:, :, None] * np.eye(2)
        ends = points[at, None, None] + arms[:, :, None] * (sides[at] * [-1, 1])[..., None]
        ax.add_collection(LineCollection(list(ends.reshape(-1, 2, 2)), **look), autolim=False)

    text = "data"
    if len(kept) <= _MOST_BARS:
        errors(kept, "0.3")
        text += ", with 1σ ellipses" * bool(tilted)
    elif covariances is not None:
        text += ", without their error bars"
    ax.plot(*points[kept].T, "o", color="0.25", label=text, **point_look(len(kept)))
    if len(odd):
        errors(odd[: len(odd) * (len(kept) + len(odd) <= _MOST_BARS)], style.RED)
        size, text = np.clip(60 / np.sqrt(len(odd)), 2, 6), f"outliers ({flagged.sum():,})"
        ax.plot(*points[odd].T, "x", color=style.RED, ms=size, label=text)
    style.mark_beyond(ax, *points.T)
