"""Colours, axes and limits that all plots share."""

from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .._typing import Bools, Floats, Ints

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart. Lines and
# markers differ in shape too.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
BLACK, GREY = "#000000", "#777777"

Limits = tuple[float, float]
T = TypeVar("T")


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        return plt.subplots(figsize=(6.4, 4.2), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}")
    return ax


def finish(ax: Axes, xlabel: str, ylabel: str, where: Any = "best") -> Axes:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.legend(loc=where, fontsize="small", framealpha=0.85)
    return ax


def finish_above(ax: Axes, xlabel: str, ylabel: str) -> Axes:
    """Like `finish`, for curves that fill the axes: the legend gets room above them."""
    low, high = ax.get_ylim()
    rows = (len(ax.get_legend_handles_labels()[0]) + 1) // 2
    ax.set(xlabel=xlabel, ylabel=ylabel, ylim=(low, high + (0.04 + 0.07 * rows) * (high - low)))
    ax.legend(loc="upper center", ncols=2, fontsize="small", frameon=False, columnspacing=1)
    return ax


def second_axis(ax: Axes, scale: float, text: str) -> Any:
    """An axis on the right, for values that were multiplied by `scale` to share the plot."""
    side = ax.secondary_yaxis(
        "right", functions=(lambda v: np.divide(v, scale), lambda v: np.multiply(v, scale))
    )
    side.set_ylabel(text)
    return side


def check_type(name: str, value: object, kind: type[T], source: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be {source}, not {type(value).__name__}")
    return value


def label(names: Sequence[Hashable] | None, at: int, default: str) -> str:
    return str(names[at]) if names and isinstance(names[at], str) else default


def some_rows(n: int, most: int) -> Ints:
    """Up to `most` positions, the same at every call."""
    return np.arange(n) if n <= most else np.random.default_rng(0).choice(n, most, replace=False)


def _bulk(values: Floats, anchors: Floats, reach: float) -> Floats:
    """The values that are not far from most of the anchors."""
    for pool in (anchors, np.unique(anchors), np.unique(values)):
        low = np.quantile(pool, 0.1, method="higher")
        high = np.quantile(pool, 0.9, method="lower")
        if high > low:
            return values[within(values, (low - reach * (high - low), high + reach * (high - low)))]
    return values


def limits(*samples: Floats, inliers: Bools | None = None, reach: float = 3) -> Limits:
    """A range that shows the bulk of each sample, however far a few values lie.

    It ends within `reach` times the width of the middle 80% of that middle.
    """
    kept = [
        _bulk(values, values if inliers is None else values[inliers], reach) for values in samples
    ]
    low, high = min(map(np.min, kept)), max(map(np.max, kept))
    margin = 0.06 * (high - low) or max(1.0, 1e-6 * abs(low))
    return float(low - margin), float(high + margin)


def within(values: Floats, view: Limits) -> Bools:
    return (values >= view[0]) & (values <= view[1])


def mark_beyond(ax: Axes, x: Floats, y: Floats) -> None:
    """Put a marker on the frame for each row outside it, so that none vanishes unremarked."""
    across, up = ax.get_xlim(), ax.get_ylim()
    beyond = ~(within(x, across) & within(y, up))
    if count := int(beyond.sum()):
        text = f"{count:,} row{'s' * (count > 1)} beyond the axes"
        at = np.flatnonzero(beyond)[some_rows(count, 500)]
        edge = np.clip(x[at], *across), np.clip(y[at], *up)
        ax.plot(*edge, "D", color=RED, markerfacecolor="white", clip_on=False, label=text)


def histogram(values: Floats, view: Limits, n: int) -> tuple[Floats, Floats]:
    """The density of all values in bins that suit `n` rows, and the bins' edges."""
    bins = int(np.clip(2.5 * n ** (1 / 3), 8, 80))
    edges = np.linspace(*view, bins + 1)
    steps = np.diff(np.unique(values[within(values, view)]))
    if 0 < len(steps) < len(values) / 3 and (step := steps.min()) > (view[1] - view[0]) / 1000:
        # Rounded values would alias, unless every bin holds equally many of their steps.
        width = step * np.ceil((edges[1] - edges[0]) / step)
        first = values[within(values, view)].min() - step / 2
        edges = np.arange(first, view[1] + width, width)
    return np.histogram(values, edges)[0] / (len(values) * np.diff(edges)), edges
