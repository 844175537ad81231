"""One job for each threaded routine of the core. `job(n)` makes the data, and returns the call."""

import numpy as np

import mmdkit as mk

GAUSSIAN, LAPLACE = mk.kernels.Gaussian(1.0), mk.kernels.Laplace(1.0)


def normal(n, d):
    return np.random.default_rng(0).standard_normal((2, n, d))


def two_sample(function, d, *options, read=lambda result: result, **keywords):
    def job(n):
        x, y = normal(n, d)
        return lambda: read(function(x, y, *options, **keywords))

    return job


def fit(make, arguments, **options):
    def job(n):
        data = arguments(*normal(n, 1))

        def call():
            found = make(random_state=0, **options).fit(**data)
            return np.concatenate([v.ravel() for v in found.conf_int().values()])

        return call

    return job


def noisy(x, e):
    return {"X": x + 4 * (e > 0), "err": 0.2 + 0.1 * np.abs(e[::-1, 0])}


def line(x, e):
    return {"X": x, "y": (2 * x + e)[:, 0]}


def noisy_line(x, e):
    return line(x, e) | {"x_err": 0.2 + 0.1 * np.abs(e[::-1, 0]), "y_err": 0.3}


def null(result):
    return result.null_distribution


def statistic(result):
    return result.statistic


def stream(x, y):
    return mk.StreamingMMD(GAUSSIAN, block_size=64).update(x, y).result().statistic


def sequential(x, y):
    return mk.SequentialMMDTest(random_state=0).update(x, y + 0.05).pvalue


JOBS = {
    "mmd2": two_sample(mk.mmd2, 3),
    "mmd2 in many columns": two_sample(mk.mmd2, 100),
    "conv_mmd2": two_sample(mk.conv_mmd2, 2, err=0.3, noise="laplace", random_state=0),
    "witness": two_sample(lambda x, y: mk.witness(x, y)(x), 2),
    "mmd_test": two_sample(mk.mmd_test, 2, read=null, n_permutations=99, random_state=0),
    "mmd_test by landmarks": two_sample(
        mk.mmd_test, 2, read=null, method="landmarks", random_state=0
    ),
    "column_tests": two_sample(mk.column_tests, 3, read=lambda r: r.scores, random_state=0),
    "mmd_test on a line": two_sample(mk.mmd_test, 1, LAPLACE, read=null, random_state=0),
    "linear_mmd_test": two_sample(
        mk.linear_mmd_test, 3, read=statistic, block_size=16, random_state=0
    ),
    "StreamingMMD": two_sample(stream, 3),
    "SequentialMMDTest": two_sample(sequential, 3),
    "dudley": two_sample(mk.distances.dudley, 1),
    "DeconvolutionMixture": fit(mk.DeconvolutionMixture, noisy, n_components=2),
    "DeconvolutionMixture by SGD": fit(
        mk.DeconvolutionMixture, noisy, n_components=2, solver="sgd"
    ),
    "ErrorsInVariablesRegressor": fit(mk.ErrorsInVariablesRegressor, noisy_line, n_components=1),
    "MMDEstimator": fit(
        mk.MMDEstimator, lambda x, e: {"X": np.exp(x / 2)}, model=mk.models.Gamma()
    ),
    "MMDEstimator by SGD": fit(
        mk.MMDEstimator, lambda x, e: {"X": x}, model=mk.models.Gaussian(), solver="sgd"
    ),
    "MMDRegressor": fit(mk.MMDRegressor, line),
    "MMDClassifier": fit(mk.MMDClassifier, lambda x, e: {"X": x, "y": (x + e)[:, 0] > 0}),
}
