"""What the solvers minimise, in unconstrained parameters θ, and the loss of a likelihood."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .._data.dataset import RowMean
from .._data.rows import Rows
from .._typing import Floats, Ints
from .control import Control
from .sandwich import Curvature, Sandwich, sandwich

NEWTON_TOLERANCE = 0.02  # in standard errors: the step that a solver may leave untaken

# A solver cannot leave an sd of zero, where the gradient vanishes, so none starts below this.
SMALLEST_START = 0.1
_CREEP_STEPS = 10  # in a row, that gain less than the Newton tolerance, end a descent
_FEW_PARAMETERS = 3  # whose curvature L-BFGS learns as fast as it could be worked out


class Value(NamedTuple):
    loss: float
    gradient: Floats
    inlier_fraction: float


def inverse_root(information: Floats, units: Floats) -> Floats:
    """An inverse root of one row's information in `units`, which may be indefinite or flat."""
    values, vectors = np.linalg.eigh(information * np.outer(units, units))
    return np.asarray(vectors / np.sqrt(np.abs(values) + 0.01))


def descend(
    evaluate: Callable[[Floats], Value], theta: Floats, root: Floats, scale: float, control: Control
) -> Floats:
    """SciPy's L-BFGS on loss / scale at θ + root z, which has about unit curvature in z."""
    latest, history = Value(0.0, theta, 1.0), deque([np.inf] * _CREEP_STEPS, _CREEP_STEPS)

    def loss_and_gradient(z: Floats) -> tuple[float, Floats]:
        nonlocal latest
        value = evaluate(theta + root @ z)
        if not np.isfinite(value.loss + value.gradient.sum()):
            return (1 + abs(latest.loss)) / scale, np.zeros_like(z)
        latest = value
        return value.loss / scale, value.gradient @ root / scale

    def after_iteration(intermediate_result: Any) -> None:
        if control.record(
            theta + root @ intermediate_result.x, latest.loss, latest.inlier_fraction
        ):
            raise StopIteration
        if history[0] - intermediate_result.fun < _CREEP_STEPS * NEWTON_TOLERANCE**2 / 2:
            raise StopIteration
        history.append(intermediate_result.fun)

    if control.remaining <= 0:
        return theta
    options: Any = {
        "maxiter": control.remaining,
        "maxcor": 30,
        "ftol": 1e-15,
        "gtol": NEWTON_TOLERANCE / 8,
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


@dataclass(kw_only=True)
class Loss(ABC):
    """A weighted mean over all rows. A sample of them gives its curvature."""

    sample: Rows  # only its weights and its size are used
    start: Floats
    units: Floats  # for each parameter, about √n standard errors
    # Standard deviations, whose sign does not matter and which may end at zero.
    sds: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    # Multiplies the solvers' tolerance, for parameters that are not reported.
    tolerances: Floats | float = 1.0
    n_fitted: int | None = None  # the degrees of freedom that the fit uses, if not one a parameter
    measured: float = 1.0  # the share of rows that have such degrees to give

    @abstractmethod
    def evaluate(self, theta: Floats) -> Value:
        """On all rows."""

    @abstractmethod
    def approach(self, control: Control) -> Floats:
        """The minimum on the sample, from the start."""

    @abstractmethod
    def curvature(self, theta: Floats) -> Curvature: ...

    @property
    def _spare_rows(self) -> float:
        used = len(self.start) if self.n_fitted is None else self.n_fitted
        return max(self.measured * self.sample.size - used, 1)

    @property
    def dof(self) -> float:
        return min(self._spare_rows, (self.sample.n_groups or np.inf) - 1)

    def squared(self, theta: Floats) -> Floats:
        """φ: θ with variances in place of standard deviations."""
        phi = theta.copy()
        phi[self.sds] **= 2
        return phi

    def off_zero(self, theta: Floats, least: float) -> tuple[Floats, Floats]:
        """θ with its sds at `least` units or more, and dφ/dθ there, which gradients divide by."""
        theta, stretch = theta.copy(), np.ones_like(theta)
        theta[self.sds] = np.maximum(np.abs(theta[self.sds]), least * self.units[self.sds])
        stretch[self.sds] = 2 * theta[self.sds]
        return theta, stretch

    def sandwich(self, theta: Floats) -> Sandwich:
        size = self.sample.size
        least = 0.02 * self.units / np.sqrt(size)
        inflation = max(self.measured * size / self._spare_rows, 1)
        return sandwich(self.curvature(theta), self.sds, inflation, least, self.sample.n_groups)


def _regular(information: Floats, score_variances: Floats) -> Floats:
    """No two parameters correlate beyond one at a regular summit. Where they do, as in a collapsed
    component, the one whose information is further from its score's variance is set apart. Its
    curvature would otherwise pass for knowledge of the rest."""
    own = np.diag(information)
    roots = np.sqrt(np.maximum(own, 0))
    oddness = np.abs(np.log((roots + 1e-150) / np.sqrt(np.abs(score_variances) + 1e-300)))
    impossible = np.abs(information) > 1.001 * np.outer(roots, roots)
    apart = (impossible & (oddness[:, None] >= oddness)).any(axis=1)
    least = np.minimum(np.abs(own), np.abs(score_variances))
    return np.where(apart[:, None] | apart, np.diag(np.where(apart, least, own)), information)


@dataclass(kw_only=True)
class LikelihoodLoss(Loss):
    """−mean log(p_θ(row) + background(row)).

    Its gradient is −mean w s, with s a row's score and w its probability of being an inlier. So
    its minimum is also that of the MMD under the Fisher kernel w(a) s(a)ᵀ I⁻¹ s(b) w(b).
    """

    # From θ to the mean log likelihood, its gradient, and the background's share of the rows.
    on_sample: RowMean
    on_all: Callable[[], RowMean | None]  # which is set up once the sample has been climbed
    # From θ to the mean information in φ, and the covariance of the mean score.
    information: Callable[[Floats], tuple[Floats, Floats]]
    climb: Callable[[Control], Floats] | None = None  # a quicker way to the sample's minimum
    _whole: RowMean | None = None

    @staticmethod
    def _value(means: Floats) -> Value:
        return Value(-float(means[0]), -means[1:-1], 1 - float(means[-1]))

    def evaluate(self, theta: Floats) -> Value:
        self._whole = self._whole or self.on_all() or self.on_sample
        return self._value(self._whole(theta))

    def approach(self, control: Control) -> Floats:
        if self.climb is not None:
            return self.climb(control)
        size, (start, stretch) = self.sample.size, self.off_zero(self.start, SMALLEST_START)
        root = np.diag(self.units / np.sqrt(size))
        if len(start) > _FEW_PARAMETERS:
            root = root @ inverse_root(self.information(start)[0], stretch * self.units)
        return descend(lambda at: self._value(self.on_sample(at)), start, root, 1 / size, control)

    def curvature(self, theta: Floats) -> Curvature:
        theta, stretch = self.off_zero(theta, 1e-3)
        hessian, variability = self.information(theta)
        hessian = _regular(hessian, self.sample.size * np.diag(variability))
        gradient = self._value(self.on_sample(theta)).gradient / stretch
        # A parameter's own information is the better yardstick, but for one that has none.
        units = 1 / np.sqrt(np.abs(np.diag(hessian)) + 1e-20 / self.squared(self.units) ** 2)
        return Curvature(hessian, variability, gradient, stretch, units, self.sample.size)
