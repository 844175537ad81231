"""The one loop of all fits: convMMD, and then the refinement under the Fisher kernel.

A model sets its kernel, its quadrature and its outlier background at a pilot estimate. If a solve
ends far from the pilot, its solution becomes the pilot of another.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Protocol, Self, TypeVar

import numpy as np

from .._data.dataset import Dataset
from .._data.rows import PILOT_ROWS
from .._typing import Floats
from .control import Control
from .estimated_bars import with_bar_errors
from .estimates import Estimates, Quantities
from .losses import Loss
from .solvers import Solution, solve

NEAR = 0.35  # in units of about √n standard errors
_PASSES = 10

M = TypeVar("M", bound="Model")


@dataclass(frozen=True)
class Problem(Generic[M]):
    """One solve."""

    loss: Loss
    quantities: Quantities
    moved: Callable[[Floats], M]  # the model with θ as its pilot
    distance: Callable[[Floats], float] | None = None  # of θ from the pilot, if not in `loss.units`
    finish: Callable[[Solution], Solution] = lambda solution: solution

    def settled(self, theta: Floats) -> bool:
        if self.distance is not None:
            return self.distance(theta) < NEAR
        gaps = np.abs(self.loss.off_zero(theta, 0)[0] - self.loss.start)
        return bool((gaps < NEAR * self.loss.units).all())


class Model(Protocol):
    """A model at a pilot estimate."""

    @property
    def refinable(self) -> bool:
        """Whether the model and its noise have a density that is smooth in the parameters."""

    @property
    def needs_mmd(self) -> bool:
        """Whether the refinement should start from convMMD, and not from the pilot as it is."""

    def mmd(self, data: Dataset, control: Control) -> Problem[Self]: ...

    def likelihood(self, data: Dataset, control: Control) -> Problem[Self]:
        """Only if the model is `refinable`."""


@dataclass(frozen=True)
class FitResult(Generic[M]):
    pilot: M  # of the last solve
    model: M  # at the estimate
    solution: Solution
    refined: bool
    loss: Loss
    quantities: Quantities

    @cached_property
    def estimates(self) -> Estimates:
        return self.quantities.estimates(self.loss, self.solution)


def approach(model: M, data: Dataset, control: Control) -> M:
    """The model at a quick convMMD estimate, from some of the rows."""
    rows = Dataset.of(data.sample.evenly_weighted(PILOT_ROWS))
    for _ in range(_PASSES):
        problem = model.mmd(rows, aside := control.aside())
        theta = problem.loss.approach(aside) if problem.loss.start.size else problem.loss.start
        model = problem.moved(theta)
        if problem.settled(theta):
            break
    return model


def fit(model: M, data: Dataset, control: Control) -> FitResult[M]:
    refined = control.refine and model.refinable
    if refined and model.needs_mmd:
        model = approach(model, data, control)
    for _ in range(_PASSES):
        problem = model.likelihood(data, control) if refined else model.mmd(data, control)
        loss, quantities = problem.loss, problem.quantities
        control.describe = lambda theta: quantities.describe(loss.squared(theta))  # noqa: B023
        solution = problem.finish(solve(loss, control))
        pilot, model = model, problem.moved(solution.theta)
        if (settled := problem.settled(solution.theta)) or control.remaining <= 0:
            break
    solution = replace(solution, converged=solution.converged and settled and not control.stopped)
    pose = pilot.likelihood if refined else pilot.mmd
    solution = with_bar_errors(solution, loss, data.sample, lambda rows: pose(rows, control).loss)
    if control.inlier_fraction is not None:
        solution = replace(solution, inlier_fraction=control.inlier_fraction)
    return FitResult(pilot, model, solution, refined, loss, quantities)
