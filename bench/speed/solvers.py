"""The solvers' C++ beside the same algorithms in NumPy, on a three-component deconvolution."""

from typing import Any

import numpy as np

from mmdkit import _core
from mmdkit._fit.control import Control
from mmdkit._fit.pairing import Pairing
from mmdkit._fit.problem import Problem
from mmdkit._fit.rows import Rows
from mmdkit._fit.sandwich import sandwich
from mmdkit._fit.simulated import simulated_objective
from mmdkit._fit.solvers import solve_exact
from mmdkit._input import ErrorBars
from mmdkit._latent.frame import Frame
from mmdkit._latent.kernel import FitKernel
from mmdkit._latent.plan import Plan
from mmdkit._latent.state import Layout
from mmdkit.kernels import Gaussian
from mmdkit.noise._measurement import read_noise

from ..accuracy._noisy import mix
from ..harness import print_table, simd_times, thread_speedup, timed
from . import _numpy_fits as pure

_BANDWIDTH = 1.0
_START = np.array([0.3, 0.0, -4, 0.7, 0, 0.5, 3, 1])
_LAYOUT = Layout(3, 1, 1, 0)


def _plan(n: int) -> tuple[Plan, Any, Any]:
    X, err = mix(0, n=n)
    noise = read_noise("gaussian", ErrorBars(err[:, None]), 1, "err")
    rows = Rows(X, np.empty((n, 0)), noise, np.ones(n), np.ones(n))
    frame = Frame(
        np.zeros(1), np.eye(1), np.zeros((1, 0)), np.zeros(0), np.zeros((0, 0)), np.zeros(1)
    )
    kernel = FitKernel(Gaussian(_BANDWIDTH)._terms(1), Gaussian(_BANDWIDTH))
    return Plan(frame, _LAYOUT.unpack(_START), kernel, Pairing(), None, rows), X[:, 0], err


def _row(name: str, ours: Any, theirs: Any, budget: float) -> list[Any]:
    seconds, others = timed(ours, budget)[0], timed(theirs, budget)[0]
    paths = ", ".join(
        f"{path} {others / t:.3g}" for path, t in simd_times(ours, budget / 2).items()
    )
    return [
        name,
        1e3 * seconds,
        1e3 * others,
        others / seconds,
        thread_speedup(ours, budget / 2),
        paths,
    ]


def _exact(n: int, budget: float) -> list[Any]:
    plan, x, err = _plan(n)
    objective = plan.exact_objective(plan.sample, n)
    theirs = lambda: pure.bump_terms(_START, x, 0.0, err**2, _BANDWIDTH)  # noqa: E731
    np.testing.assert_allclose(objective.evaluate(_START), theirs(), atol=1e-5)
    return _row(
        f"closed form and gradient, n = {n:,}", lambda: objective.evaluate(_START), theirs, budget
    )


def _step(n: int, drawn: bool, budget: float) -> list[Any]:
    """One step over all n rows."""
    (plan, x, err), rng = _plan(n), np.random.default_rng(0)
    rows, objective = plan.sample, plan.simulated_objective(plan.sample, 0)
    if drawn:
        model, kernel = _LAYOUT.native(rows.covariates), _core.kernel.Kernel(plan.kernel.terms)
        objective = simulated_objective(
            model, kernel, rows.values, rows.weights, Pairing().native(rows), 0
        )
    step = pure.drawn_step if drawn else pure.integrated_step
    theirs = lambda: step(_START, x, err, _BANDWIDTH, rng)  # noqa: E731
    ours = np.array([objective.step(_START, 1.0, index)[2:] for index in range(200)])
    others = np.array([theirs() for _ in range(200)])
    assert (abs(ours.mean(0) - others.mean(0)) < 0.5 * others.std(0)).all()
    np.testing.assert_allclose(ours.std(0), others.std(0), rtol=0.3)  # the same work
    name = f"SGD step, {'latent value and noise' if drawn else 'noise'} drawn, {n:,} rows"
    return _row(name, lambda: objective.step(_START, 1.0, 0), theirs, budget)


def _whole_fit(n: int, budget: float) -> list[Any]:
    """Both get the start and the preconditioner, and take as many steps as the core needs."""
    plan, x, err = _plan(n)
    exact = plan.exact_objective(plan.sample, n)
    problem = Problem(exact, exact, plan.sample, _START, np.ones(8), _LAYOUT.sds)
    minimum = solve_exact(problem, Control("exact", 1.0, 1000)).theta
    curvature = sandwich(problem, minimum, 1.0)
    inverse, stderr = curvature.inverse_root @ curvature.inverse_root.T, curvature.stderr
    objective = plan.simulated_objective(plan.sample, 0)

    def ours() -> Any:
        metric = np.diag(stderr**-2)
        return objective.sgd(
            _START, inverse, metric, np.ones(8), _LAYOUT.sds, 1.0, False, 0.1, 0, 1000, None
        )

    steps = ours()[4]

    def theirs() -> Any:
        rng = np.random.default_rng(0)
        return pure.sgd(
            lambda at: pure.integrated_step(at, x, err, _BANDWIDTH, rng),
            _START,
            inverse,
            stderr,
            steps,
        )

    for found in (ours()[0], theirs()):
        assert np.sqrt(np.mean(((found - minimum) / stderr) ** 2)) < 0.3
    return _row(f"SGD fit, n = {n:,}, {steps} steps", ours, theirs, budget)


def run(quick: bool) -> None:
    budget = 0.1 if quick else 1.0
    print_table(
        ["job", "mmdkit, ms", "NumPy, ms", "ratio", "two threads over one", "ratio by SIMD path"],
        [
            _exact(100_000, budget),
            _step(1024, True, budget),
            _step(4096, False, budget),
            _whole_fit(2000, budget),
        ],
    )
