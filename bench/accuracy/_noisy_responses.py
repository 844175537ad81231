"""Random regressions on noisy covariates: every family, offsets, clusters, error bars from
replicates, a known scatter and no intercept."""

from dataclasses import replace
from typing import Any

import numpy as np

import mmdkit as mk

from . import _problems as exact
from ._problems import Problem


def _with_noise(rng: Any, problem: Problem) -> Problem:
    """Outliers keep their places, and get the error bars of other rows."""
    given, factors = dict(problem.arguments), problem.factors
    X, (bars, size) = given["X"].copy(), exact._bars(rng)
    clean, x_err = np.arange(len(X)) >= round(factors["share"] * len(X)), np.zeros(X.shape)
    size, continuous = min(size, 1.0), np.array([len(np.unique(x)) > 2 for x in X[clean].T])
    laws, truth = ["gaussian"] * X.shape[1], problem.truth
    for j in np.flatnonzero(continuous & (rng.random(X.shape[1]) < 0.7)):
        if bars == "equal" and rng.random() < 0.5:  # a third of the rows are read twice
            readings = rng.normal(X[:, [j, j]], size * X[clean, j].std())
            readings[np.arange(len(X)) % 3 > 0, 1] = np.nan
            found = mk.noise.from_replicates(readings)
            X[:, j], x_err[:, j], laws[j] = found.mean, found.err, found.noise
            continue
        X[clean, j], x_err[clean, j] = exact._measure(rng, X[clean, j], bars, size)
        x_err[~clean, j] = rng.choice(x_err[clean, j], np.sum(~clean))
    if X.shape[1] > 1 and not continuous[-1]:  # the last covariate's effect is known
        given["offset"], truth = X[:, -1] * truth[-1], truth[:-1]
    given |= {"X": X[:, : len(truth)], "x_err": x_err[:, : len(truth)]}
    problem.estimator.set_params(noise=laws[: len(truth)])
    if rng.random() < 0.2 and len(X) > 200:
        given["groups"] = rng.integers(len(X) // 5, size=len(X))
    factors = factors | {"bars": bars, "size": size}
    return replace(
        problem, arguments=given, truth=truth, factors=factors, likeliest=exact.without_background
    )


def regression(rng: Any, largest: int) -> Problem:
    return _with_noise(rng, exact.regression(rng, largest))


def classification(rng: Any, largest: int) -> Problem:
    return _with_noise(rng, exact.classification(rng, largest))


def restricted_line(rng: Any, largest: int) -> Problem:
    """Without an intercept, or with no scatter where there is none, or both."""
    problem = exact.noisy_line(rng, largest)
    straight = np.allclose(problem.true_values[:, :-1] @ problem.truth, problem.true_values[:, -1])
    intercept = bool(straight and rng.random() < 0.7)
    problem.estimator.set_params(scatter=0 if straight else "auto", fit_intercept=intercept)
    return problem
