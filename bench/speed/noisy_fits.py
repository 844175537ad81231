"""Whole default fits of noisy data, standard errors included: growth, threads, and small fits."""

import contextlib
import io
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from joblib import Parallel, delayed

import mmdkit as mk

from ..accuracy._noisy import line, mix
from ..harness import SKIPPED, peak_megabytes, peer, print_table, thread_speedup, timed


def _deconvolution(n: int) -> Callable[[], Any]:
    X, err = mix(0, n=n)
    return lambda: mk.DeconvolutionMixture(3).fit(X, err=err)


def _regression(n: int) -> Callable[[], Any]:
    return line(0, n=n).fit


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
    print_table(["fit", "peer", "mmdkit, s", "peer, s", "ratio"], [_beside_bces()])
    sizes = (30_000, 300_000) if quick else (400_000, 4_000_000)
    print_table(["fit", "rows", "seconds", "extra MB", "two threads over one"], _growth(sizes))
    print("Default line fits of 100 rows, each with its own simulated data.\n")
    rates = ([jobs, _fits_per_second(jobs, 40 if quick else 600)] for jobs in (1, 2))
    print_table(["joblib workers", "fits a second"], rates)
