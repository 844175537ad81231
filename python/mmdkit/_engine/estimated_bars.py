"""Adds the uncertainty of error bars that were themselves estimated to a fit's covariance."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import Rows
from .._measurement.measurement import with_bars_times
from .losses import Loss
from .solvers import Solution

_STEP = 0.01  # in the logarithm of the error bars


def with_bar_errors(
    solution: Solution, loss: Loss, sample: Rows, loss_of: Callable[[Dataset], Loss]
) -> Solution:
    """A common factor on the bars changes the gradient, and a Newton step gives its effect.

    Columns share that factor if their laws came from the same replicates.
    """
    errors = np.array([law._bar_error for law in sample.noise.laws] if sample.noise else [])
    if not errors.any() or not solution.theta.size:
        return solution
    data, found, covariance = Dataset.of(sample), loss.sandwich(solution.theta), solution.covariance
    theta = loss.off_zero(solution.theta, 0.01)[0]
    base = loss_of(data).evaluate(theta).gradient
    for error in set(errors) - {0}:
        wider = data.map(partial(with_bars_times, factors=np.exp(_STEP * (errors == error))[None]))
        change = (loss_of(wider).evaluate(theta).gradient - base) / _STEP
        move = error * found.stretch * (found.inverse_root @ (change @ found.inverse_root))
        covariance = covariance + np.outer(move, move)
    return replace(solution, covariance=covariance)
