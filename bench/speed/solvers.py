"""The solvers' C++ beside the same algorithms in NumPy, on a three-component deconvolution."""

from typing import Any

import numpy as np

from mmdkit._data.coordinates import Coordinates
from mmdkit._data.dataset import Dataset
from mmdkit._data.rows import Rows
from mmdkit._engine.control import Control
from mmdkit._engine.mmd import MMDLoss
from mmdkit._engine.solvers import solve
from mmdkit._input import ErrorBars
from mmdkit._measurement.measurement import Measurement
from mmdkit._models.mixture.kernel import FitKernel
from mmdkit._models.mixture.mmd import MixtureMMD
from mmdkit._models.mixture.parameters import Parametrisation
from mmdkit.kernels import Gaussian
from mmdkit.noise._measurement import read_noise

from ..accuracy._noisy import mix
from ..harness import print_table, simd_times, thread_speedup, timed
from . import _numpy_fits as pure

_BANDWIDTH = 1.0
_START = np.array([0.3, 0.0, -4, 0.7, 0, 0.5, 3, 1])
_SHAPE = Parametrisation(3, 1, 1, 0)


def _mmd(n: int) -> tuple[MixtureMMD, Any, Any]:
    X, err = mix(0, n=n)
    noise = read_noise("gaussian", ErrorBars(err[:, None]), 1, "err")
    rows = Rows(X, np.empty((n, 0)), noise, np.ones(n), np.ones(n))
    coordinates = Coordinates.without_covariates(np.zeros(1), np.eye(1), np.zeros(1))
    kernel = FitKernel(Gaussian(_BANDWIDTH)._terms(1), Gaussian(_BANDWIDTH))
    return MixtureMMD(coordinates, _SHAPE.unpack(_START), kernel, Measurement(), rows), X[:, 0], err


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
    mmd, x, err = _mmd(n)
    objective = mmd.exact_objective(mmd.sample, n)
    theirs = lambda: pure.bump_terms(_START, x, 0.0, err**2, _BANDWIDTH)  # noqa: E731
    np.testing.assert_allclose(objective.evaluate(_START), theirs(), atol=1e-5)
    return _row(
        f"closed form and gradient, n = {n:,}", lambda: objective.evaluate(_START), theirs, budget
    )


def _step(n: int, drawn: bool, budget: float) -> list[Any]:
    """One step over all n rows."""
    (mmd, x, err), rng = _mmd(n), np.random.default_rng(0)
    rows, objective = mmd.sample, mmd.simulated_objective(mmd.sample, 0)
    if drawn:
        objective = mmd.drawn_objective(_SHAPE.native(rows.covariates), rows, 0)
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
    mmd, x, err = _mmd(n)
    exact = mmd.exact_objective(mmd.sample, n)
    control, rows = Control("exact", 1.0, 1000), mmd.sample
    loss = MMDLoss.build(
        Dataset.of(rows), lambda _: (exact, rows.weights), None, control, _START, sds=_SHAPE.sds
    )
    minimum = solve(loss, control).theta
    curvature = loss.sandwich(minimum)
    inverse, stderr = curvature.inverse_root @ curvature.inverse_root.T, curvature.stderr
    objective = mmd.simulated_objective(mmd.sample, 0)

    def ours() -> Any:
        metric = np.diag(stderr**-2)
        return objective.sgd(
            _START, inverse, metric, np.ones(8), _SHAPE.sds, 1.0, False, 0.1, 0, 1000, None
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
