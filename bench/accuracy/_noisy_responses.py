"""Random regressions of every family on noisy covariates, some in clusters."""

from dataclasses import replace
from typing import Any

import numpy as np

from . import _problems as exact
from ._problems import Problem


def _with_noise(rng: Any, problem: Problem) -> Problem:
    """Outliers keep their places, and get the error bars of other rows."""
    given, factors = dict(problem.arguments), problem.factors
    X, (bars, size) = given["X"].copy(), exact._bars(rng)
    clean, x_err = np.arange(len(X)) >= round(factors["share"] * len(X)), np.zeros(X.shape)
    size, continuous = min(size, 1.0), np.array([len(np.unique(x)) > 2 for x in X[clean].T])
    for j in np.flatnonzero(continuous & (rng.random(X.shape[1]) < 0.7)):
        X[clean, j], x_err[clean, j] = exact._measure(rng, X[clean, j], bars, size)
        x_err[~clean, j] = rng.choice(x_err[clean, j], np.sum(~clean))
    given |= {"X": X, "x_err": x_err}
    if rng.random() < 0.2 and len(X) > 200:
        given["groups"] = rng.integers(len(X) // 5, size=len(X))
    factors = factors | {"bars": bars, "size": size}
    return replace(problem, arguments=given, factors=factors, likeliest=exact.without_background)


def regression(rng: Any, largest: int) -> Problem:
    return _with_noise(rng, exact.regression(rng, largest))


def classification(rng: Any, largest: int) -> Problem:
    return _with_noise(rng, exact.classification(rng, largest))
