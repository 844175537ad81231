"""A user's simulator as the engine fits it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..._data.coordinates import FAR
from ..._data.dataset import Dataset
from ..._data.rows import PILOT_ROWS, Rows
from ..._engine.control import Control
from ..._engine.driver import NEAR, FitResult, Problem
from ..._engine.mmd import MMDLoss, Objective, simulated_objective
from ..._measurement.measurement import Measurement
from ..._resistant.scale import median
from ..._typing import Floats
from ...kernels import Kernel
from ...models import Simulator
from ..laws.model import gaussian_ladder
from .callbacks import PATHWISE, Callbacks, Unbounded
from .pilot import Pilot

_WITH_SIMULATION_ERROR = 1.01  # SGD stops at a tenth of a standard error
_EFFORTS = (6, 24)


def _objective(
    callbacks: Callbacks,
    kernel: Kernel,
    measurement: Measurement,
    seed: int,
    rows: Rows,
    effort: int = 2,
) -> Objective:
    model = replace(callbacks, covariates=rows.covariates).native()
    values = np.clip(rows.values - callbacks.centre, -(FAR**2), FAR**2)
    native, noise = kernel._native(values.shape[1]), measurement.draws(rows)
    return simulated_objective(model, native, values, rows.weights, noise, seed, effort)


@dataclass(frozen=True)
class SimulatorModel:
    pilot: Pilot
    u: Floats
    measurement: Measurement
    user_kernel: Kernel | None
    refinable = needs_mmd = False

    @cached_property
    def kernel(self) -> Kernel:
        """Joint structure, such as a curve, can be much finer than each column's spread."""
        d = self.pilot.simulator.d
        widths = {1.0: 1.0} if d == 1 else {0.25 * np.sqrt(d): 0.7, 0.7 * np.sqrt(d): 0.3}
        return self.user_kernel or gaussian_ladder(widths, self.pilot.spread(self.u))

    @cached_property
    def _callbacks(self) -> Callbacks:
        pilot, u = self.pilot, self.u
        basis, gradient = pilot.coordinates(u) if u.size else (np.empty((0, 0)), PATHWISE)
        return Callbacks(pilot.simulator, u, basis, gradient, pilot.centre, pilot.rows.covariates)

    def objective(self, rows: Rows, effort: int = 2) -> Objective:
        kernel = self.kernel  # first, as it sets the scale of the callbacks' steps
        return _objective(self._callbacks, kernel, self.measurement, self.pilot.seed, rows, effort)

    def mmd(self, data: Dataset, control: Control) -> Problem["SimulatorModel"]:
        u = self.u
        loss = MMDLoss.build(
            data, None, lambda rows: (self.objective(rows), rows.weights), control, 0 * u
        )
        basis = self._callbacks.basis
        if self._callbacks.gradient != PATHWISE:  # differences of these gradients need longer steps
            loss.units = 3 * loss.units
        return Problem(
            loss,
            self.pilot.simulator.quantities(u, basis),
            lambda theta: replace(self, u=u + basis @ theta),
            lambda theta: NEAR * float(np.abs(theta).max(initial=0)),
        )

    def likelihood(self, data: Dataset, control: Control) -> Problem["SimulatorModel"]:
        raise TypeError("a simulator has no density")


def simulator_pilot(
    model: Simulator, data: Dataset, kernel: Kernel | None, noise_pairing: str, control: Control
) -> SimulatorModel:
    control.use_exact(data, "the model is a simulator")
    rows = data.sample.evenly_weighted(1000 if model.conditional else PILOT_ROWS)
    pilot = Pilot(Unbounded(model, rows.values.shape[1]), rows, control.seed)
    u = pilot.approach() if pilot.simulator.start.size else pilot.simulator.start
    return SimulatorModel(pilot, u, Measurement.without_trend(data.sample, noise_pairing), kernel)


def with_settled_errors(result: FitResult[SimulatorModel]) -> FitResult[SimulatorModel]:
    """Measure the standard errors with ever more draws, until they settle. The curvature along a
    weakly determined direction can be lost in the noise of the usual number."""
    solution, loss = result.solution, result.loss
    assert isinstance(loss, MMDLoss)
    for effort in _EFFORTS if solution.theta.size and solution.converged else ():
        found = replace(loss, on_sample=result.pilot.objective(loss.sample, effort)).sandwich(
            solution.theta
        )
        covariance = _WITH_SIMULATION_ERROR * found.covariance
        before, after = np.abs(np.diag(solution.covariance)), np.abs(np.diag(covariance))
        solution = replace(solution, covariance=covariance, flat=found.flat)
        if np.allclose(before, after, rtol=0.4, atol=0):  # what is left is half of this change
            break
    return replace(result, solution=solution)


def simulator_objective(model: Simulator, rows: Rows, kernel: Kernel, seed: int) -> Objective:
    """For a model whose parameters are all fixed."""
    simulator, centre = Unbounded(model, rows.values.shape[1]), median(rows.values)
    callbacks = Callbacks(
        simulator, np.empty(0), np.empty((0, 0)), PATHWISE, centre, rows.covariates
    )
    return _objective(callbacks, kernel, Measurement(), seed, rows)
