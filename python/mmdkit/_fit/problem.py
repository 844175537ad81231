"""The objective that every estimator minimises, L(θ, π) = π² S(θ) − 2π C(θ).

S is the mean of E k(Y, Y′) and C the mean of E k(Y, x), over rows x and model draws Y and Y′.
π is the inlier fraction.
"""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from .._typing import Floats, Ints
from .rows import Rows


class Objective(Protocol):
    def evaluate(self, theta: Floats, /) -> Floats:
        """(2, 1 + p): S and its gradient, then C and its gradient."""

    def row_terms(self, theta: Floats, /) -> Floats:
        """(n, 2, 1 + p): the same for each row, without its weight."""


@dataclass(frozen=True)
class Problem:
    """An objective in unconstrained parameters θ, ready for a solver."""

    objective: Objective
    # The objective on `sample` alone, for the Hessian and the sandwich. It is `objective` itself
    # unless rows are very many, or a closed form can stand in for a simulation.
    sample_objective: Objective
    sample: Rows  # only its weights and its size are used
    start: Floats
    units: Floats  # for each parameter, about √n standard errors
    # Standard deviations, whose sign does not matter and which may end at zero. Inference is done
    # on their squares, in which the objective stays regular there.
    sds: Ints = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    information: Floats | None = None  # one row's Fisher information, roughly; it speeds the solve
    emphasis: Floats | None = None  # (len(sample),): a factor that the objective puts on weights

    # Multiplies the solvers' tolerance, for parameters that are not reported.
    slack: Floats | float = 1.0

    def squared(self, theta: Floats) -> Floats:
        """θ with variances in place of standard deviations."""
        phi = theta.copy()
        phi[self.sds] **= 2
        return phi


def profile(terms: Floats, inlier_fraction: float | None) -> tuple[float, Floats, float]:
    """L, its gradient and π, which is at its best value unless one is given."""
    if inlier_fraction is None:
        ratio = terms[1, 0] / terms[0, 0] if terms[0, 0] > 0 else 1.0
        inlier_fraction = min(max(float(ratio), 1e-3), 1.0)
    loss = inlier_fraction**2 * terms[0] - 2 * inlier_fraction * terms[1]
    return float(loss[0]), loss[1:], inlier_fraction
