"""The sandwich covariance A⁻¹ B A⁻¹ of a minimum, and the curvature that the solvers borrow."""

from dataclasses import dataclass

import numpy as np

from .. import _core
from .._typing import Floats
from .problem import Problem, profile

# A direction whose curvature is below this share of the largest is flat.
_FLAT = 1e-7


@dataclass(frozen=True)
class Differences:
    """How to difference an objective, in the problem's units."""

    step: float
    central: bool
    # Gradients in a variance are those in the sd divided by 2 sd, so sds are kept this far from 0.
    smallest_sd: float


_SMOOTH = Differences(step=1e-6, central=False, smallest_sd=0.01)
_DRAWN = Differences(step=0.04, central=True, smallest_sd=0.3)


@dataclass(frozen=True)
class Sandwich:
    covariance: Floats  # of θ with its sds squared
    flat: Floats  # (p, k): directions there in which the objective does not change
    stretch: Floats  # (p,): the derivative of those parameters in θ
    inverse_root: Floats  # R, with R Rᵀ the inverse of a positive definite Hessian in θ
    stderr: Floats  # of θ, kept above zero, as a yardstick for convergence


def _inverse_root(matrix: Floats, units: Floats, floor: float) -> tuple[Floats, Floats]:
    """R with R Rᵀ = |matrix|⁻¹, and the eigenvalues as shares of the largest."""
    eigenvalues, vectors = np.linalg.eigh(matrix * np.outer(units, units))
    largest = max(np.abs(eigenvalues).max(), 1e-290)
    shares = np.abs(eigenvalues) / largest
    return units[:, None] * vectors / np.sqrt(np.maximum(shares, floor) * largest), shares


def _hessians(problem: Problem, phi: Floats, units: Floats, how: Differences) -> Floats:
    """(2, p, p): the Hessians of S and C in φ, from differences of their gradients."""

    def gradients(at: Floats) -> Floats:
        theta = at.copy()
        theta[problem.sds] = np.sqrt(at[problem.sds])
        slopes = problem.sample_objective.evaluate(theta)[:, 1:]
        slopes[:, problem.sds] /= 2 * theta[problem.sds]
        return slopes

    steps = how.step * units
    base = None if how.central else gradients(phi)
    columns = [
        (gradients(phi + move) - gradients(phi - move)) / (2 * step)
        if base is None
        else (gradients(phi + move) - base) / step
        for step, move in zip(steps, np.diag(steps), strict=True)
    ]
    hessians = np.stack(columns, axis=2)
    return np.asarray((hessians + hessians.transpose(0, 2, 1)) / 2)


def sandwich(problem: Problem, theta: Floats, inlier_fraction: float | None) -> Sandwich:
    how = _DRAWN if isinstance(problem.sample_objective, _core.fit.SimulatedObjective) else _SMOOTH
    sds, sample = problem.sds, problem.sample
    theta = theta.copy()
    theta[sds] = np.maximum(np.abs(theta[sds]), how.smallest_sd * problem.units[sds])
    stretch = np.ones_like(theta)
    stretch[sds] = 2 * theta[sds]
    units = problem.squared(problem.units)

    shares = sample.weights * (1.0 if problem.emphasis is None else problem.emphasis)
    shares /= shares.sum()
    # The product of two independent simulations leaves their noise out of B.
    objectives = [problem.sample_objective]
    if isinstance(objectives[0], _core.fit.StochasticObjective):
        objectives.append(objectives[0].twin())
    rows = [objective.row_terms(theta) for objective in objectives]
    terms = sum(shares @ part.reshape(len(part), -1) for part in rows) / len(rows)
    terms = np.reshape(terms, (2, -1))
    terms[:, 1 + sds] /= stretch[sds]
    _, gradient, pi = profile(terms, inlier_fraction)

    self_hessian, cross_hessian = _hessians(problem, problem.squared(theta), units, how)
    hessian = pi**2 * self_hessian - 2 * pi * cross_hessian
    # A row's score is linear in its terms. A free π is one more parameter, and is eliminated.
    coupling = np.zeros_like(theta)
    if inlier_fraction is None and terms[0, 0] > 0:
        coupling = (pi * terms[0, 1:] - terms[1, 1:]) / terms[0, 0]
        hessian -= 2 * terms[0, 0] * np.outer(coupling, coupling)
    to_score = np.vstack(
        [-2 * pi * coupling, np.diag(pi**2 / stretch), 2 * coupling, np.diag(-2 * pi / stretch)]
    )

    root, curvatures = _inverse_root(hessian, units, _FLAT)
    weights = (shares * np.sqrt(sample.unit_weights / sample.weights))[:, None]
    influences = [part.reshape(len(part), -1) @ (to_score @ root @ root.T) for part in rows]
    influences = [(influence - shares @ influence) * weights for influence in influences]
    covariance = influences[0].T @ influences[-1]
    covariance = (covariance + covariance.T) / 2
    covariance *= sample.size / max(sample.size - len(theta), 1)
    flat = root[:, curvatures < _FLAT]
    flat /= np.linalg.norm(flat / units[:, None], axis=0)

    # Within a standard error of zero, an sd moves on the scale of that error's square root.
    stderr = np.sqrt(np.abs(np.diag(covariance)))
    stretch[sds] = np.maximum(stretch[sds], np.sqrt(np.minimum(stderr[sds], units[sds])))
    hessian *= np.outer(stretch, stretch)
    hessian[sds, sds] += 2 * np.abs(gradient[sds])
    return Sandwich(
        covariance,
        flat,
        stretch,
        _inverse_root(hessian, problem.units, 1e-4 if how.central else _FLAT)[0],
        problem.slack * np.maximum(stderr / stretch, 0.02 * problem.units / np.sqrt(sample.size)),
    )
