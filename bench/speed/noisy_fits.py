"""Whole default fits of noisy data, standard errors included, beside their peers."""

import contextlib
import io
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from joblib import Parallel, delayed

import mmdkit as mk

from ..accuracy._noisy import MIX_MEANS, line, mix
from ..harness import SKIPPED, peak_megabytes, peer, print_table, thread_speedup, timed


def _deconvolution(n: int) -> Callable[[], Any]:
    X, err = mix(0, n=n)
    return lambda: mk.DeconvolutionMixture(3).fit(X, err=err)


def _regression(n: int) -> Callable[[], Any]:
    return line(0, n=n).fit


def _pygmmis(module: Any, X: Any, covariances: Any) -> Any:
    np.random.seed(0)  # noqa: NPY002 (its k-means start uses the global generator)
    mixture = module.GMM(K=3, D=1)
    module.fit(mixture, X, covar=covariances, init_method="kmeans", tol=1e-6)
    return mixture.mean


def _astroml(module: Any, X: Any, covariances: Any) -> Any:
    # Its tolerance is on the summed log likelihood; this is pygmmis's in the same terms.
    return module.XDGMM(3, max_iter=1000, tol=2e-6 * len(X), random_state=0).fit(X, covariances).mu


def _beside_deconvolution(name: str, fit: Any, n: int) -> list[Any]:
    seconds, ours = timed(_deconvolution(n))
    row = [f"three components, n = {n:,}", name.split(".")[0], seconds]
    if (module := peer(name)) is None:
        return [*row, SKIPPED, ""]
    X, err = mix(0, n=n)
    others, means = timed(lambda: fit(module, X, err[:, None, None] ** 2))
    for found in (ours.means_, means):
        np.testing.assert_allclose(np.sort(found.ravel()), MIX_MEANS, atol=0.15)
    return [*row, others, others / seconds]


def _beside_bces() -> list[Any]:
    data = line(0)
    seconds, ours = timed(data.fit)
    row = ["line, n = 1,000", "bces, 1,000 bootstrap draws", seconds]
    if (module := peer("bces.bces")) is None:
        return [*row, SKIPPED, ""]
    arguments = data.X[:, 0], data.bars["x_err"], data.y, data.bars["y_err"], np.zeros(1000)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        others, (slopes, _, stderrs, *_) = timed(lambda: module.bcesboot(*arguments, nsim=1000))
    assert abs(slopes[0] - ours.coef_[0]) < 3 * stderrs[0]
    return [*row, others, others / seconds]


def _growth(sizes: tuple[int, int]) -> Iterator[list[Any]]:
    for name, prepare in (("three components", _deconvolution), ("line", _regression)):
        for n in sizes:
            job = prepare(n)
            yield [name, f"{n:,}", timed(job)[0], peak_megabytes(prepare, n), thread_speedup(job)]


def _small_fits(first: int, count: int) -> None:
    warnings.simplefilter("ignore")
    for seed in range(first, first + count):
        line(seed, n=100).fit()


def _fits_per_second(n_jobs: int, count: int) -> float:
    with Parallel(n_jobs) as parallel:
        parallel(delayed(_small_fits)(0, 5) for _ in range(4 * n_jobs))  # starts the workers
        start = time.perf_counter()
        parallel(delayed(_small_fits)(first, 10) for first in range(0, count, 10))
        return count / (time.perf_counter() - start)


def run(quick: bool) -> None:
    rows = [
        _beside_deconvolution("pygmmis", _pygmmis, 10_000),
        _beside_deconvolution("pygmmis", _pygmmis, 30_000 if quick else 1_000_000),
        _beside_deconvolution("astroML.density_estimation", _astroml, 10_000),
        _beside_bces(),
    ]
    print_table(["fit", "peer", "mmdkit, s", "peer, s", "ratio"], rows)
    sizes = (30_000, 300_000) if quick else (400_000, 4_000_000)
    print_table(["fit", "rows", "seconds", "extra MB", "two threads over one"], _growth(sizes))
    print("Default line fits of 100 rows, each with its own simulated data.\n")
    rates = ([jobs, _fits_per_second(jobs, 40 if quick else 600)] for jobs in (1, 2))
    print_table(["joblib workers", "fits a second"], rates)
