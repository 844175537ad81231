"""Climbs a curve's likelihood within bounds, by BFGS from the outer product of the row scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._typing import Bools, Floats
from .function import NO_EFFECT, Undefined
from .law import CurveLaw
from .likelihood import CurveLikelihood
from .valley import Valley

_HALVINGS = 12
_CAUTION = 0.1  # of the damping for each row at first, since a mixture is far from quadratic
_HOPE = 2.0  # times the rise along the gradient of one step: what all steps may add
# A direction whose scores are this much smaller than the others' is lost in their rounding.
_FLAT = 1e-7


class Summit(NamedTuple):
    law: CurveLaw
    log_likelihood: float
    log_densities: Floats  # (n,), with the background
    inliers: Floats  # (n,): probabilities
    scores: Floats  # (n, θ)


def damping(law: CurveLaw) -> Floats:
    """A curvature worth a small part of a row, for the parameters that are in standard units. It
    settles those that the data leave open, such as the mean of a component with no weight."""
    return np.where(np.arange(len(law.theta)) > law.n_params, 0.1, 0)


def inverse_root(scores: Floats, ridge: Floats) -> Floats:
    """R with Rᵀ (scoresᵀ scores + diag(ridge)) R = 1, but for directions that are flat."""
    stacked = np.vstack([scores, np.diag(np.sqrt(ridge))])
    sizes = np.abs(stacked).max(axis=0)
    sizes = np.where(sizes > NO_EFFECT, sizes, np.inf)
    _, singular, axes = np.linalg.svd(np.linalg.qr(stacked / sizes, "r"))
    kept = singular > _FLAT * singular[0]
    return np.asarray(axes[kept].T / singular[kept] / sizes[:, None])


def first_inverse(likelihood: CurveLikelihood, at: Summit, free: Bools) -> Floats:
    """The inverse of the scores' outer product, which stands for the curvature."""
    weights = likelihood.rows.weights / likelihood.rows.row_weight
    root = inverse_root(
        at.scores * np.sqrt(weights)[:, None] * free,
        (1 + _CAUTION * weights.sum()) * damping(at.law) * free,
    )
    return root @ root.T


def pressed(law: CurveLaw, direction: Floats) -> Bools:
    """The parameters that are at a bound which this direction would cross."""
    low, high = law.bounds
    return np.asarray(
        ((law.theta <= low) & (direction < 0)) | ((law.theta >= high) & (direction > 0))
    )


def _step(law: CurveLaw, inverse: Floats, gradient: Floats) -> Floats:
    """Newton's, with each parameter that would cross its bound put on it."""
    low, high = law.bounds
    free = step = inverse @ gradient
    held, ends = pressed(law, gradient) & (np.diag(inverse) > 0), law.theta.copy()
    for _ in range(len(step)):
        if held.any():
            block, sds = inverse[np.ix_(held, held)], np.sqrt(np.diag(inverse)[held])
            excess = (law.theta + free - ends)[held] / sds
            step = (
                free
                - inverse[:, held] / sds @ np.linalg.lstsq(block / np.outer(sds, sds), excess)[0]
            )
            step[held] = (ends - law.theta)[held]
        inside = np.clip(law.theta + step, low, high)
        crossing = (inside != law.theta + step) & ~held & (np.diag(inverse) > 0)

        if not crossing.any():
            break
        # The first to arrive is held. The step so far then still ascends.
        shares = np.where(crossing, (inside - law.theta) / np.where(crossing, step, 1), np.inf)
        j = shares.argmin()
        if shares[j] > 0.05:
            return np.asarray(np.where(np.arange(len(step)) == j, 1.001 * step, step) * shares[j])
        held[j], ends[j] = True, inside[j]
    return np.asarray(step)


def climb(
    likelihood: CurveLikelihood,
    law: CurveLaw,
    background: Floats,
    free: Bools,
    gain: float,
    most_steps: int,
    record: Callable[[Summit], bool | None] | None = None,
    goal: float | None = None,
) -> Summit:
    """Until a step promises less than `gain` in log likelihood, or `record` says to stop.

    With a `goal`, it only goes on while it is open whether the log likelihood can reach that.
    """
    weights = likelihood.rows.weights / likelihood.rows.row_weight

    def evaluate(at: CurveLaw) -> Summit:
        total, inliers, scores = likelihood.scores(at, background)
        return Summit(at, float(weights @ total), total, inliers, scores)

    def search(step: Floats) -> tuple[Summit | None, bool]:
        """Also says whether the step was bent."""
        valley = Valley.at(here.law, probes := likelihood.probes(here.law, here.inliers))
        for _ in range(_HALVINGS):
            theta, bent = valley.follow(step, free)
            try:
                there = evaluate(
                    here.law.at(theta).restepped(probes) if bent else here.law.at(theta)
                )
            except Undefined:
                step = step / 4
                continue
            promise, rise = gradient @ step, there.log_likelihood - here.log_likelihood
            if rise > 1e-4 * promise and np.isfinite(there.scores).all():
                return there, bent
            if promise < gain:
                break
            step = step * (
                np.clip(promise / (promise - rise) / 2, 0.1, 0.5) if rise < promise else 0.1
            )
        return None, False

    here, inverse = evaluate(law), None
    for _ in range(most_steps):
        if goal is not None and here.log_likelihood > goal:
            break
        gradient, fresh = weights @ here.scores * free, inverse is None
        if inverse is None:
            inverse = first_inverse(likelihood, here, free)
        step = _step(here.law, inverse, gradient)
        promise = gradient @ step
        if gradient @ inverse @ gradient < 2 * gain or 0 <= promise < gain / 10:
            break
        # The outer product cannot promise more than one a row, however far the top is.
        if goal is not None and _HOPE * promise < min(goal - here.log_likelihood, weights.sum()):
            break
        there, bent = search(step) if promise > 0 else (None, False)
        if there is None:
            if fresh:
                break
            inverse = None
            continue
        step, fall = there.law.theta - here.law.theta, gradient - weights @ there.scores * free
        if bent or gradient @ step <= 0:  # the curvature has turned with the valley
            inverse = None
        elif (bend := step @ fall) > 0.05 * (gradient @ step):
            turn = np.eye(len(step)) - np.outer(step, fall) / bend
            inverse = turn @ inverse @ turn.T + np.outer(step, step) / bend
        else:  # no sign yet of the top, so the next step is longer
            inverse = inverse + 3 * np.outer(step, step) / (gradient @ step)
        here, rise = there, there.log_likelihood - here.log_likelihood
        if (record is not None and record(here)) or (bent and rise < gain):
            break
    return here
