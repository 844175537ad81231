"""The fit of a user's simulator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._fit.control import Control
from .._fit.pairing import Pairing
from .._fit.problem import Objective, Problem
from .._fit.robust import median
from .._fit.rows import Rows
from .._fit.sandwich import sandwich
from .._fit.simulated import simulated_objective
from .._fit.solvers import Solution
from .._fit.source import Source, use_exact
from ..kernels import Kernel
from ..models import Simulator
from .callbacks import PATHWISE, Callbacks, Unbounded
from .common import Outcome, Settings, gaussian_ladder, make_problem, solve
from .law_view import FAR
from .simulator_pilot import Pilot

_PASSES = 3
_NEAR = 1.0
_WITH_SIMULATION_ERROR = 1.01  # SGD stops at a tenth of a standard error
_EFFORTS = (6, 24)


def _objective(
    callbacks: Callbacks, kernel: Kernel, pairing: Pairing, seed: int, rows: Rows, effort: int = 2
) -> Objective:
    model = replace(callbacks, covariates=rows.covariates).native()
    values = np.clip(rows.values - callbacks.centre, -FAR, FAR)
    native = kernel._native(values.shape[1])
    noise = pairing.native(rows)
    return simulated_objective(model, native, values, rows.weights, noise, seed, effort)


def _ladder(d: int) -> dict[float, float]:
    """Bandwidths in each column's spread. Joint structure, such as a curve, can be much finer."""
    return {1.0: 1.0} if d == 1 else {0.25 * np.sqrt(d): 0.7, 0.7 * np.sqrt(d): 0.3}


def _refined(
    solution: Solution, problem: Problem, build: Callable[..., Objective], control: Control
) -> Solution:
    """Measure the standard errors with ever more draws, until they settle. The curvature along a
    weakly determined direction can be lost in the noise of the usual number."""
    for effort in _EFFORTS:
        finer = replace(problem, sample_objective=build(problem.sample, effort))
        found = sandwich(finer, solution.theta, control.inlier_fraction)
        covariance = _WITH_SIMULATION_ERROR * found.covariance
        before, after = np.abs(np.diag(solution.covariance)), np.abs(np.diag(covariance))
        solution = replace(solution, covariance=covariance, flat=found.flat)
        if np.allclose(before, after, rtol=0.4, atol=0):  # what is left is half of this change
            break
    return solution


def fit_simulator(
    model: Simulator, source: Source, settings: Settings, control: Control
) -> Outcome:
    use_exact("the model is a simulator", source, control.solver)
    some = source.sample.evenly_weighted(1000 if model.conditional else 4000)
    simulator = Unbounded(model, some.values.shape[1])
    pilot = Pilot(simulator, some, settings.seed)
    pairing = Pairing(pooled=some.varied_noise and settings.noise_pairing == "pooled")
    u = pilot.approach() if simulator.start.size else simulator.start
    for _ in range(_PASSES):
        kernel = settings.kernel or gaussian_ladder(_ladder(simulator.d), pilot.spread(u))
        basis, gradient = pilot.coordinates(u) if u.size else (np.empty((0, 0)), PATHWISE)
        callbacks = Callbacks(simulator, u, basis, gradient, pilot.centre, some.covariates)
        build = partial(_objective, callbacks, kernel, pairing, settings.seed)
        problem, report = make_problem(source, build, np.zeros_like(u)), simulator.report(u, basis)
        if gradient != PATHWISE:  # differences of these gradients need longer steps
            problem = replace(problem, units=3 * problem.units)
        solution = solve(problem, report, False, control)
        if control.remaining <= 0 or (np.abs(solution.theta) < _NEAR).all():
            break
        u = u + basis @ solution.theta
    if u.size and solution.converged:
        solution = _refined(solution, problem, build, control)
    return Outcome(solution, report.estimates(problem, solution), kernel, "raw", pairing.name)


def simulator_objective(model: Simulator, rows: Rows, kernel: Kernel, seed: int) -> Objective:
    """For a model whose parameters are all fixed."""
    simulator, centre = Unbounded(model, rows.values.shape[1]), median(rows.values)
    nothing = np.empty((0, 0))
    callbacks = Callbacks(simulator, np.empty(0), nothing, PATHWISE, centre, rows.covariates)
    return _objective(callbacks, kernel, Pairing(), seed, rows)
