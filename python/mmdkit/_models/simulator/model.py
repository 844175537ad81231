"""A user's simulator as the engine fits it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..._data.coordinates import FAR
from ..._data.dataset import Dataset
from ..._data.rows import PILOT_ROWS, Rows
from ..._engine.completed import CompletedLoss, joined
from ..._engine.control import Control
from ..._engine.driver import NEAR, FitResult, Problem
from ..._engine.mmd import Builder, MMDLoss, Objective, simulated_objective
from ..._engine.pseudo_rows import Completion, Draws, is_incomplete, roughly_filled
from ..._measurement.measurement import Measurement
from ..._measurement.selection import Selection
from ..._resistant.scale import median
from ..._typing import Floats
from ...kernels import Kernel
from ...models import Model, Simulator
from ...models._base import Params
from ..laws.model import gaussian_ladder
from .callbacks import PATHWISE, Callbacks, Unbounded
from .pilot import Pilot

_WITH_SIMULATION_ERROR = 1.01  # SGD stops at a tenth of a standard error
_EFFORTS = (6, 24)
_MOST_UNSEEN = 3.0  # rows that a pilot adds for each that was seen
_FILLINGS = 3  # pilots, each on rows that the one before filled in


def _draw(model: Model, params: Params, rows: Rows, copies: int, seed: int) -> Floats:
    rng, (n, d) = np.random.default_rng(seed), rows.values.shape
    if not isinstance(model, Simulator):
        return np.reshape(model._draw(params, n * copies, rng), (n, copies, d))
    given = np.repeat(rows.covariates, copies, axis=0) if model.conditional else n * copies
    return model._simulate(params, given, rng, d).reshape(n, copies, d)


def model_draws(model: Model, params: Params) -> Draws:
    return partial(_draw, model, params)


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
    selection: Selection | None = None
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

    def builder(self, effort: int = 2) -> Builder:
        kernel = self.kernel  # first, as it sets the scale of the callbacks' steps
        settings = (self._callbacks, kernel, self.measurement, self.pilot.seed)
        return lambda rows: (_objective(*settings, rows, effort), rows.weights)

    def completion(self, u: Floats) -> Completion:
        simulator, pooled = self.pilot.simulator, self.measurement.pool is not None
        draws = model_draws(simulator.model, simulator.params(u))
        return Completion(draws, self.selection, pooled, self.pilot.seed)

    def mmd(self, data: Dataset, control: Control) -> Problem["SimulatorModel"]:
        arguments = (data, None, self.builder(), control, 0 * self.u)
        u, basis = self.u, self._callbacks.basis
        if is_incomplete(data.sample, self.selection):
            loss: MMDLoss = CompletedLoss.complete(
                *arguments,
                lambda theta: self.completion(u + basis @ theta),
                builder=self.builder(_EFFORTS[0]),
            )
        else:
            loss = MMDLoss.build(*arguments)
        if self._callbacks.gradient != PATHWISE:  # differences of these gradients need longer steps
            loss.units = 3 * loss.units
        problem = Problem(
            loss,
            self.pilot.simulator.quantities(u, basis),
            lambda theta: replace(self, u=u + basis @ theta),
            lambda theta: NEAR * float(np.abs(theta).max(initial=0)),
        )
        if isinstance(loss, CompletedLoss):
            return replace(problem, distance=loss.distance, finish=loss.finish)
        return problem

    def likelihood(self, data: Dataset, control: Control) -> Problem["SimulatorModel"]:
        raise TypeError("a simulator has no density")


def _filled_in(model: SimulatorModel, rows: Rows) -> Rows:
    """Equally weighted whole rows that stand for the population, under the model so far."""
    completion = model.completion(model.u)
    if model.selection is None:
        return completion.one_each(rows)
    seen, unseen = completion(rows, 1)
    assert unseen is not None
    # Far from the data, a model may put nearly all of its rows out of sight.
    odds = unseen.rows.weights.sum() / seen.rows.weights.sum()
    whole = joined(seen.rows, unseen.rows, min(_MOST_UNSEEN / (odds + 1e-300), 1))
    return whole.take(whole.spread(len(rows)))


def simulator_pilot(
    model: Simulator,
    data: Dataset,
    kernel: Kernel | None,
    noise_pairing: str,
    selection: Selection | None,
    control: Control,
) -> SimulatorModel:
    control.use_exact(data, "the model is a simulator")
    rows = data.sample.evenly_weighted(1000 if model.conditional else PILOT_ROWS)
    simulator = Unbounded(model, rows.values.shape[1])
    measurement = Measurement.without_trend(data.sample, noise_pairing)

    def fitted(whole: Rows, u: Floats) -> SimulatorModel:
        pilot = Pilot(simulator, whole, control.seed)
        u = pilot.approach(u) if u.size else u
        return SimulatorModel(pilot, u, measurement, kernel, selection)

    if not is_incomplete(rows, selection):
        return fitted(rows, simulator.start)
    # Rows that were cut short can be narrower than their noise, and a scale would then collapse.
    found = fitted(replace(roughly_filled(rows), noise=None), simulator.start)
    for _ in range(_FILLINGS):
        found = fitted(_filled_in(found, rows), found.u)
    return found


def with_settled_errors(result: FitResult[SimulatorModel]) -> FitResult[SimulatorModel]:
    """Measure the standard errors with ever more draws, until they settle. The curvature along a
    weakly determined direction can be lost in the noise of the usual number."""
    solution, loss = result.solution, result.loss
    assert isinstance(loss, MMDLoss)
    if isinstance(loss, CompletedLoss):  # whose own curvature had more draws
        return result
    for effort in _EFFORTS if solution.theta.size and solution.converged else ():
        on_sample = result.pilot.builder(effort)(loss.sample)[0]
        found = replace(loss, on_sample=on_sample).sandwich(solution.theta)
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
