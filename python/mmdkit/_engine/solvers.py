"""The two solvers. Both stop when what is left of their error is small beside a standard error."""

from dataclasses import dataclass

import numpy as np

from .._typing import Floats
from .control import Control
from .losses import NEWTON_TOLERANCE, Loss, descend
from .mmd import MMDLoss

_SIMULATION_TOLERANCE = 0.1  # SGD's simulation error, in standard errors
_RESTARTS = 6
# Within this many units of where a curvature was measured, it still holds. Plain Newton steps then
# need the fewest passes over the rows.
_SAME_CURVATURE, _FURTHEST = 0.1, 2.5  # the second for parameters that are not reported


@dataclass(frozen=True)
class Solution:
    solver: str
    theta: Floats
    inlier_fraction: float
    converged: bool
    covariance: Floats  # of θ with its sds squared, simulation error included
    flat: Floats  # (p, k): directions there that the data do not determine


def _solve_exact(loss: Loss, control: Control) -> Solution:
    """Minimise on the sample, and then on all rows until a Newton step confirms the minimum."""
    theta = loss.approach(control)
    for attempt in range(_RESTARTS):
        found = loss.sandwich(theta)
        root, measured_at, before = found.inverse_root, theta, np.inf
        while True:
            value = loss.evaluate(theta)
            step = root @ (value.gradient @ root)
            left = np.max(np.abs(step) / (loss.tolerances * found.stderr))
            near = (
                np.abs(theta - step - measured_at)
                < np.minimum(_SAME_CURVATURE * loss.tolerances, _FURTHEST) * loss.units
            )
            if not (near.all() and control.remaining > 0 and NEWTON_TOLERANCE < left < before / 2):
                break
            control.record(theta, value.loss, value.inlier_fraction)
            theta, before = theta - step, left
        converged = bool(left <= NEWTON_TOLERANCE)
        if converged or control.remaining <= 0 or attempt == _RESTARTS - 1:
            break
        scale = float(np.min(found.stderr**2 / (root**2).sum(axis=1)))
        theta = descend(loss.evaluate, theta, root * np.sqrt(scale), scale, control)
    if converged and control.remaining > 0:
        if (np.abs(step) < 0.01 * loss.units).all():
            theta = theta - step
        control.record(theta, value.loss, value.inlier_fraction)
    return Solution("exact", theta, value.inlier_fraction, converged, found.covariance, found.flat)


def _solve_sgd(loss: MMDLoss, control: Control) -> Solution:
    """Minimise a simulated objective by SGD, preconditioned with its Hessian.

    A run counts only if it ends near where that Hessian was measured. Runs double in length.
    """
    assert loss.drawn is not None
    theta, found, units = loss.start, loss.sandwich(loss.start), loss.squared(loss.units)
    for attempt in range(control.max_iter):
        start = theta
        theta, simulation, pi, converged, _, _ = loss.drawn.sgd(
            start,
            preconditioner=found.inverse_root @ found.inverse_root.T,
            metric=np.diag((loss.tolerances * found.stderr) ** -2),
            longest_step=0.25 * loss.units,
            unsigned_params=loss.sds,
            inlier_fraction=loss.evaluate_sample(start).inlier_fraction,
            free_inlier_fraction=loss.inlier_fraction is None,
            tolerance=_SIMULATION_TOLERANCE,
            first_step=attempt << 40,
            max_rounds=min(control.remaining, 250 << min(attempt, 20)),
            callback=control.record,
        )
        moved = np.abs(loss.squared(theta) - loss.squared(start))
        if (moved / units).max() > 0.02 or not converged:
            found = loss.sandwich(theta)
        near = np.maximum(0.5 * units, 2 * loss.tolerances * found.stderr * found.stretch)
        converged = converged and bool((moved <= near).all())
        if converged or control.remaining <= 0:
            break
    covariance = found.covariance + simulation * np.outer(found.stretch, found.stretch)
    return Solution("sgd", theta, pi, converged, covariance, found.flat)


def solve(loss: Loss, control: Control) -> Solution:
    drawn = loss if isinstance(loss, MMDLoss) and loss.drawn is not None else None
    if not loss.start.size:
        pi, nothing = loss.evaluate(loss.start).inlier_fraction, np.empty((0, 0))
        return Solution("sgd" if drawn else "exact", loss.start, pi, True, nothing, nothing)
    return _solve_sgd(drawn, control) if drawn else _solve_exact(loss, control)
