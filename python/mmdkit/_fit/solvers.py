"""The two solvers. Both stop when what is left of their error is small beside a standard error."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize

from .. import _core
from .._typing import Floats
from .control import Control
from .problem import Objective, Problem, profile
from .sandwich import Sandwich, sandwich

# In standard errors: the Newton step left to the exact solver, and SGD's simulation error.
_NEWTON_TOLERANCE = 0.02
_SIMULATION_TOLERANCE = 0.1
_RESTARTS = 6
# A large sample's minimum is so near that of all rows, in the problem's units, that its curvature
# holds there. Plain Newton steps then need the fewest passes over the rows.
_LARGE_SAMPLE, _SAME_CURVATURE = 10_000, 0.05


@dataclass(frozen=True)
class Solution:
    solver: str
    theta: Floats
    inlier_fraction: float
    converged: bool
    covariance: Floats  # of θ with its sds squared, simulation error included
    flat: Floats  # (p, k): directions there that the data do not determine


def _descend(
    objective: Objective, theta: Floats, root: Floats, scale: float, control: Control
) -> Floats:
    """L-BFGS on L / scale at θ + root z, which has about unit curvature in z."""
    latest = (0.0, 1.0)

    def loss_and_gradient(z: Floats) -> tuple[float, Floats]:
        nonlocal latest
        loss, gradient, pi = profile(objective.evaluate(theta + root @ z), control.inlier_fraction)
        if not np.isfinite(loss + gradient.sum()):
            return 1 / scale + abs(latest[0]) / scale, np.zeros_like(z)
        latest = (loss, pi)
        return loss / scale, gradient @ root / scale

    def after_iteration(intermediate_result: Any) -> None:
        if control.record(theta + root @ intermediate_result.x, *latest):
            raise StopIteration

    if control.remaining <= 0:
        return theta
    options: Any = {
        "maxiter": control.remaining,
        "maxcor": 30,
        "ftol": 1e-15,
        "gtol": _NEWTON_TOLERANCE / 8,
    }
    start = np.zeros_like(theta)
    result = minimize(
        loss_and_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        callback=after_iteration,
        options=options,
    )
    return np.asarray(theta + root @ result.x)


def approach(problem: Problem, control: Control) -> Floats:
    """Minimise the exact objective on the problem's sample, before its curvature is known."""
    units, size = problem.units, problem.sample.size
    information = np.eye(len(units))
    if problem.information is not None:
        information = problem.information * np.outer(units, units) + 0.01 * information
    root = units[:, None] * np.linalg.inv(np.linalg.cholesky(information * size)).T
    # A kernel as wide as the model gives L a curvature of about S / 4 per unit of information.
    scale = max(problem.sample_objective.evaluate(problem.start)[0, 0], 1e-290) / (4 * size)
    return _descend(problem.sample_objective, problem.start, root, scale, control)


def solve_exact(problem: Problem, control: Control) -> Solution:
    """Minimise a deterministic objective with SciPy's L-BFGS, and confirm it by a Newton step."""
    theta = approach(problem, control)
    for attempt in range(_RESTARTS):
        curvature = sandwich(problem, theta, control.inlier_fraction)
        root, measured_at, before = curvature.inverse_root, theta, np.inf
        while True:
            loss, gradient, pi = profile(problem.objective.evaluate(theta), control.inlier_fraction)
            step = root @ (gradient @ root)
            left = np.max(np.abs(step) / curvature.stderr)
            near = (np.abs(theta - step - measured_at) < _SAME_CURVATURE * problem.units).all()
            worthwhile = len(problem.sample) >= _LARGE_SAMPLE and control.remaining > 0
            if not (worthwhile and near and _NEWTON_TOLERANCE < left < before / 3):
                break
            control.record(theta, loss, pi)
            theta, before = theta - step, left
        converged = bool(left <= _NEWTON_TOLERANCE)
        if converged or control.remaining <= 0 or attempt == _RESTARTS - 1:
            break
        scale = float(np.min(curvature.stderr**2 / (root**2).sum(axis=1)))
        theta = _descend(problem.objective, theta, root * np.sqrt(scale), scale, control)
    if converged and control.remaining > 0:
        if (np.abs(step) < 0.01 * problem.units).all():
            theta = theta - step
        control.record(theta, loss, pi)
    return Solution("exact", theta, pi, converged, curvature.covariance, curvature.flat)


def _run_sgd(
    problem: Problem,
    theta: Floats,
    curvature: Sandwich,
    control: Control,
    attempt: int,
    rounds: int,
) -> tuple[Floats, Floats, float, bool]:
    objective = problem.objective
    assert isinstance(objective, _core.fit.StochasticObjective)
    pi = profile(problem.sample_objective.evaluate(theta), control.inlier_fraction)[2]
    theta, simulation, pi, converged, _, losses = objective.sgd(
        theta,
        preconditioner=curvature.inverse_root @ curvature.inverse_root.T,
        metric=np.diag(curvature.stderr**-2),
        longest_step=0.25 * problem.units,
        unsigned_params=problem.sds,
        inlier_fraction=pi,
        free_inlier_fraction=control.inlier_fraction is None,
        tolerance=_SIMULATION_TOLERANCE,
        first_step=attempt << 40,
        max_rounds=min(control.remaining, rounds),
        callback=control.record if control.watched else None,
    )
    if not control.watched:
        control.losses.extend(losses)
    return theta, simulation, pi, converged


def solve_sgd(problem: Problem, control: Control) -> Solution:
    """Minimise a simulated objective by SGD, preconditioned with its Hessian.

    A run counts only if it ends near where that Hessian was measured. Runs double in length.
    """
    theta = problem.start
    curvature = sandwich(problem, theta, control.inlier_fraction)
    for attempt in range(control.max_iter):
        start = theta
        theta, simulation, pi, converged = _run_sgd(
            problem, start, curvature, control, attempt, 250 << min(attempt, 20)
        )
        moved = np.abs(problem.squared(theta) - problem.squared(start))
        shift = (moved / problem.squared(problem.units)).max()
        if shift > 0.02 or not converged:
            curvature = sandwich(problem, theta, control.inlier_fraction)
        near = np.maximum(
            0.5 * problem.squared(problem.units), 2 * curvature.stderr * curvature.stretch
        )
        converged = converged and bool((moved <= near).all())
        if converged or control.remaining <= 0:
            break
    covariance = curvature.covariance + simulation * np.outer(curvature.stretch, curvature.stretch)
    return Solution("sgd", theta, pi, converged, covariance, curvature.flat)
