"""The search over a law's whole-number parameters, which no gradient reaches."""

import functools
from collections.abc import Callable

import numpy as np

from ..._typing import Floats
from ...models._base import Params
from ...models._univariate import Univariate

_MOST_TRIALS = 200
_LONGEST_STEP = 2**20
_FARTHEST = 2**10  # an integer that can move this far at no cost is not determined


def search_integers(
    model: Univariate, start: Params, loss: Callable[[Univariate], float]
) -> Params:
    """A local minimum of `loss`, which takes the model with its integers fixed."""
    names = [name for name in model._integers if name not in model._fixed]

    @functools.cache
    def at(point: tuple[int, ...]) -> float:
        try:
            candidate = model._at(dict(zip(names, point, strict=True)))
        except ValueError:  # out of range
            return np.inf
        return loss(candidate)

    best, step = tuple(int(start[name]) for name in names), 1
    for _ in range(_MOST_TRIALS):
        trials = [
            (*best[:j], best[j] + move, *best[j + 1 :])
            for j in range(len(best))
            for move in (-step, step)
        ]
        if at(trial := min(trials, key=at)) < at(best):
            best, step = trial, min(2 * step, _LONGEST_STEP)
        elif step > 1:
            step //= 2
        else:
            break
    return dict(zip(names, best, strict=True))


def robust_deviance(x: Floats) -> Callable[[Univariate], float]:
    """For sorted counts. A floor on probabilities makes all gross outliers cost the same.

    One row at the edge of the support decides an integer there, and no kernel is that sharp.
    """
    values, counts = np.unique(x, return_counts=True)

    def loss(model: Univariate) -> float:
        below, upper = model._levels(model._start(x), values)
        typical = np.sort(np.repeat(upper - below, counts))[len(x) // 2]
        return float(-counts @ np.log(upper - below + 1e-3 * typical / len(x) + 1e-300))

    return loss


def profile_errors(
    model: Univariate, best: Params, deviance: Callable[[Univariate], float]
) -> Params:
    """For each free integer, an error from the first move that adds 4 to the deviance."""
    least, errors = deviance(model._at(best)), {}

    def rise(name: str, move: int) -> float:
        try:
            return deviance(model._at(best | {name: best[name] + move})) - least
        except ValueError:  # out of range
            return np.inf

    for name in model._integers.keys() - model._fixed.keys():
        move = 1
        while (gain := min(rise(name, move), rise(name, -move))) < 4 and move < _FARTHEST:
            move *= 2
        errors[name] = np.inf if gain < 4 else move / np.sqrt(min(gain, 16 if move > 1 else np.inf))
    return errors
