"""Robust fits: beside regmmd, by model, and as the rows grow."""

import warnings
from functools import partial

import numpy as np

import mmdkit as mk

from ..harness import SKIPPED, peak_megabytes, peer, print_table, simd_times, thread_speedup, timed

M = mk.models
SOLVER = {"burnin": 500, "n_step": 1000, "stepsize": 1.0, "epsilon": 1e-4}  # as in its examples


def linear(n, d):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, d))
    return X, 1 + X @ np.linspace(0.5, 1, d) + rng.normal(size=n)


def checked(found, truth, tolerance):
    error = np.abs(np.asarray(found) - truth).max()
    return f"{error:.2g}" + ("" if error < tolerance else " (wrong)")


def beside_regmmd(quick):
    regmmd, shrink = peer("regmmd"), 10 if quick else 1
    x = np.random.default_rng(0).normal(2, 1.5, 1000 // shrink)
    X, y = linear(10_000 // shrink, 3)

    def their_gaussian():
        found = regmmd.MMDEstimator("gaussian", solver=SOLVER, random_state=0).fit(x)
        return found["estimator"]

    def their_line():
        fit = regmmd.MMDRegressor("linear-gaussian", bandwidth_X=0, solver=SOLVER, random_state=0)
        return fit.fit(X, y)["estimator"][:3]

    def row(name, ours, theirs, truth, n):
        seconds, found = timed(ours, 0.5)
        cells = [name, 1e3 * seconds, checked(found, truth, 6 / np.sqrt(n))]
        if regmmd is None:
            return [*cells, SKIPPED, "", ""]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            other, found = timed(theirs, 0)
        return [*cells, 1e3 * other, checked(found, truth, 6 / np.sqrt(n)), other / seconds]

    def our_gaussian():
        return list(mk.MMDEstimator(M.Gaussian()).fit(x[:, None]).params_.values())

    def our_line():
        return mk.MMDRegressor().fit(X, y).coef_

    print_table(
        ["job", "ms", "largest error", "regmmd, ms", "its largest error", "times as fast"],
        [
            row(f"Gaussian, n = {len(x):,}", our_gaussian, their_gaussian, [2, 1.5], len(x)),
            row(f"linear, n = {len(y):,}", our_line, their_line, [0.5, 0.75, 1], len(y)),
        ],
    )


def regression_job(family, n, d=10, kernel_x=None):
    X, y = linear(n, d)
    rng, eta = np.random.default_rng(1), 0.3 * X[:, :3].sum(axis=1)
    if family == "logistic":
        return partial(mk.MMDClassifier().fit, X, y > 1)
    if family != "gaussian":
        y = rng.poisson(np.exp(1 + eta)) if family == "poisson" else rng.gamma(3, np.exp(eta))
    return partial(mk.MMDRegressor(family, kernel_x=kernel_x).fit, X, y)


def model_job(truth, n):
    return partial(mk.MMDEstimator(type(truth)()).fit, truth.sample(n, 0))


def growth(quick):
    large = 50_000 if quick else 1_000_000
    jobs = {
        "Gaussian model": (partial(model_job, M.Gaussian(0, 1)), large),
        "gamma model": (partial(model_job, M.Gamma(2, 1)), large),
        **{
            f"{family} regression": (partial(regression_job, family), large)
            for family in ("gaussian", "logistic", "poisson", "gamma")
        },
        "gaussian, kernel_x": (
            partial(regression_job, "gaussian", d=3, kernel_x=mk.kernels.Laplace(0.1)),
            large // 20,
        ),
    }

    def row(name, job, n):
        small, tenth, whole = (timed(job(size), 0.1)[0] for size in (1000, n // 10, n))
        return [name, 1e3 * small, f"{n:,}", whole, whole / tenth]

    header = ["fit", "ms at 1,000 rows", "rows", "seconds", "time over that for a tenth"]
    print_table(header, (row(name, *job) for name, job in jobs.items()))

    job = regression_job("poisson", large // 10)
    paths = simd_times(job, 0.1)
    print_table(
        ["measure", "value"],
        [
            ["extra MB, gaussian regression", peak_megabytes(regression_job, "gaussian", large)],
            ["poisson regression, two threads over one", thread_speedup(job, 0.1)],
            *([f"poisson regression on {path}, seconds", time] for path, time in paths.items()),
        ],
    )


def run(quick):
    beside_regmmd(quick)
    growth(quick)
