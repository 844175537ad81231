"""The plot of `column_tests`."""

import numpy as np
from matplotlib.axes import Axes

from .._input import check_count, check_number
from .._two_sample.columns import DEPENDENCE, ColumnTestsResult
from . import _style as style


def column_tests(
    result: ColumnTestsResult, *, alpha: float = 0.05, most: int = 20, ax: Axes | None = None
) -> Axes:
    """The evidence for a change in each column, strongest first, with its adjusted p-value.

    Parameters
    ----------
    result : ColumnTestsResult
    alpha : float, default 0.05
        Columns whose p-value is at most this get a filled bar.
    most : int, default 20
        With more columns than this, only those with the most evidence are shown.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> ax = mk.plot.column_tests(mk.column_tests(x, y + [0, 0.5, 0], random_state=0))
    """
    style.check_type("result", result, ColumnTestsResult, "a result of mk.column_tests")
    alpha = check_number("alpha", alpha, 0, 1)
    shown = np.argsort(-result.scores, kind="stable")[: check_count("most", most)]
    rows = [(str(result.labels[j]), result.scores[j], result.pvalues[j]) for j in shown]
    if not np.isnan(result.dependence_score):
        rows.append((DEPENDENCE, result.dependence_score, result.dependence_pvalue))
    labels, scores, pvalues = map(np.array, zip(*rows, strict=True))

    ax = style.axes(ax)
    for chosen, fill, edge, text in (
        (pvalues <= alpha, style.RED, style.RED, f"changed (adjusted p ≤ {alpha:g})"),
        (pvalues > alpha, "white", style.GREY, "no change found"),
    ):
        if chosen.any():
            ax.barh(np.flatnonzero(chosen), scores[chosen], color=fill, edgecolor=edge, label=text)
    ticks = [f"{label}, p = {p:.2g}" for label, p in zip(labels, pvalues, strict=True)]
    ax.set_yticks(range(len(rows)), ticks, fontsize="small", parse_math=False)
    ax.set_xscale("symlog", linthresh=10)
    ax.set(xlim=(min(scores.min(), 0) - 1, 2 * max(scores.max(), 5)), ylim=(len(rows) - 0.5, -0.5))
    ax.axvline(0, color=style.GREY, lw=0.8)
    d = len(result.labels)
    subset = f" (the strongest {len(shown)} of {d:,})" * (len(shown) < d)
    return style.finish(ax, "score (log Bayes factor)", f"column{subset}")
