"""The MMD as a loss: L(θ, π) = π² S(θ) − 2π C(θ).

S is the mean of E k(Y, Y′) and C the mean of E k(Y, x), over rows x and model draws Y and Y′.
π is the inlier fraction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import _core
from .._data.dataset import Dataset, RowMean
from .._data.rows import Rows
from .._typing import Floats
from .control import Control
from .losses import Loss, Value, descend, inverse_root
from .sandwich import Curvature

# Draws behind one evaluation and one row's gradient. They serve the Hessian and the sandwich,
# and leave an error of a few percent in a standard error.
_EVALUATION_DRAWS = 100_000
_ROW_DRAWS = 32


class Objective(Protocol):
    def evaluate(self, theta: Floats, /) -> Floats:
        """(2, 1 + p): S and its gradient, then C and its gradient."""

    def row_terms(self, theta: Floats, /) -> Floats:
        """(n, 2, 1 + p): the same for each row, without its weight."""


# Makes the objective of some rows, and gives the weights that they have in it.
Builder = Callable[[Rows], tuple[Objective, Floats]]


def simulated_objective(
    model: _core.fit.Model,
    kernel: _core.kernel.Kernel,
    values: Floats,
    weights: Floats,
    noise: _core.fit.NoisyDraws | None,
    seed: int,
    effort: int = 1,
) -> _core.fit.SimulatedObjective:
    """`effort` multiplies the draws behind the standard errors, for noisy gradients."""
    draws = max(effort * _EVALUATION_DRAWS, 4 * len(values))
    row_draws = max(_ROW_DRAWS, min(effort, 8) * _EVALUATION_DRAWS // len(values))
    return _core.fit.SimulatedObjective(
        model, kernel, values, weights, noise, seed, draws, row_draws
    )


def profile(terms: Floats, inlier_fraction: float | None) -> Value:
    """L and its gradient, with π at its best value C / S unless one is given."""
    if inlier_fraction is None:
        ratio = terms[1, 0] / terms[0, 0] if terms[0, 0] > 0 else 1.0
        inlier_fraction = min(max(float(ratio), 1e-3), 1.0)
    loss = inlier_fraction**2 * terms[0] - 2 * inlier_fraction * terms[1]
    return Value(float(loss[0]), loss[1:], inlier_fraction)


class _Differences(NamedTuple):
    """How to difference a gradient, in the loss's units."""

    step: float
    central: bool
    least_sd: float
    accuracy: float


_SMOOTH = _Differences(step=1e-6, central=False, least_sd=0.01, accuracy=1e-7)
_DRAWN = _Differences(step=0.04, central=True, least_sd=0.3, accuracy=1e-4)


@dataclass(kw_only=True)
class MMDLoss(Loss):
    terms: RowMean  # S and C with their gradients, on all rows
    drawn: _core.fit.StochasticObjective | None  # their objective, if it is simulated
    # The objective on the sample. A closed form may stand in for a simulation here.
    on_sample: Objective
    weights: Floats  # of the sample's rows in it
    inlier_fraction: float | None  # None if it is estimated
    information: Floats | None = None  # one row's Fisher information, roughly; it speeds the solve
    score_factors: Floats | None = None  # multiply the rows' gradients in the sandwich

    @classmethod
    def build(
        cls,
        data: Dataset,
        exact: Builder | None,
        simulated: Builder | None,
        control: Control,
        start: Floats,
        **fields: Any,
    ) -> "MMDLoss":
        """With a `simulated` objective for SGD, which takes its curvature from an `exact` one."""
        sample_builder = exact or simulated
        assert sample_builder is not None
        on_sample, weights = sample_builder(data.sample)
        drawn: Any = None
        fields.setdefault("units", np.ones_like(start))
        if simulated is None:
            terms = data.mean(partial(_part, sample_builder)) or on_sample.evaluate
        else:
            assert data.tidy is not None
            same = exact is None and data.sample is data.tidy
            drawn = on_sample if same else simulated(data.tidy)[0]
            terms = drawn.evaluate
        return cls(
            sample=data.sample,
            start=start,
            terms=terms,
            drawn=drawn,
            on_sample=on_sample,
            weights=weights,
            inlier_fraction=control.inlier_fraction,
            **fields,
        )

    def evaluate(self, theta: Floats) -> Value:
        return profile(self.terms(theta), self.inlier_fraction)

    def evaluate_sample(self, theta: Floats) -> Value:
        return profile(self.on_sample.evaluate(theta), self.inlier_fraction)

    def approach(self, control: Control) -> Floats:
        units, size = self.units, self.sample.size
        root = np.diag(units) / np.sqrt(size)
        if self.information is not None:
            root = root @ inverse_root(self.information, units)
        # A kernel as wide as the model gives L a curvature of about S / 4 per unit of information.
        scale = max(self.on_sample.evaluate(self.start)[0, 0], 1e-290) / (4 * size)
        return descend(self.evaluate_sample, self.start, root, scale, control)

    def _hessians(self, phi: Floats, how: _Differences) -> Floats:
        """(2, p, p): the Hessians of S and C in φ, from differences of their gradients."""

        def gradients(at: Floats) -> Floats:
            theta = at.copy()
            theta[self.sds] = np.sqrt(at[self.sds])
            slopes = self.on_sample.evaluate(theta)[:, 1:]
            slopes[:, self.sds] /= 2 * theta[self.sds]
            return slopes

        steps = how.step * self.squared(self.units)
        base = None if how.central else gradients(phi)
        columns = [
            (gradients(phi + move) - gradients(phi - move)) / (2 * step)
            if base is None
            else (gradients(phi + move) - base) / step
            for step, move in zip(steps, np.diag(steps), strict=True)
        ]
        hessians = np.stack(columns, axis=2)
        return np.asarray((hessians + hessians.transpose(0, 2, 1)) / 2)

    def curvature(self, theta: Floats) -> Curvature:
        native = getattr(self.on_sample, "inner", self.on_sample)  # see `CompletedObjective`
        how = _DRAWN if isinstance(native, _core.fit.SimulatedObjective) else _SMOOTH
        theta, stretch = self.off_zero(theta, how.least_sd)
        shares = self.weights / self.weights.sum()
        # The product of two independent simulations leaves their noise out of B.
        objectives: list[Any] = [self.on_sample]
        if isinstance(native, _core.fit.StochasticObjective):
            objectives.append(objectives[0].twin())
        rows = [objective.row_terms(theta) for objective in objectives]
        terms = np.mean([np.tensordot(shares, part, 1) for part in rows], axis=0)
        terms[:, 1:] /= stretch
        _, gradient, pi = profile(terms, self.inlier_fraction)

        self_hessian, cross_hessian = self._hessians(self.squared(theta), how)
        hessian = pi**2 * self_hessian - 2 * pi * cross_hessian
        # A row's score is linear in its terms. A free π is one more parameter, and is eliminated.
        coupling = np.zeros_like(theta)
        if self.inlier_fraction is None and terms[0, 0] > 0:
            coupling = (pi * terms[0, 1:] - terms[1, 1:]) / terms[0, 0]
            hessian -= 2 * terms[0, 0] * np.outer(coupling, coupling)

        def scores(part: Floats) -> Floats:
            mixed = pi * part[:, 0] - part[:, 1]
            own = (pi * (mixed - part[:, 1]))[:, 1:] / stretch
            if self.score_factors is not None:
                own *= self.score_factors[:, None]
            own -= 2 * np.outer(mixed[:, 0], coupling)
            return np.asarray(own - shares @ own)

        first, *others = map(scores, rows)
        variability = self.sample.score_covariance(first, self.weights, *others)
        units = self.squared(self.units)
        return Curvature(hessian, variability, gradient, stretch, units, accuracy=how.accuracy)


def _part(build: Builder, rows: Rows) -> tuple[RowMean, float]:
    objective, weights = build(rows)
    return objective.evaluate, float(weights.sum())
