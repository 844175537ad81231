"""A fit's progress."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from .._estimators.base import MinimumMMD
from . import _style as style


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
