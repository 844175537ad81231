"""The one-kernel permutation test, beside NumPy, hyppo and eummd."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import mmdkit as mk
from mmdkit._typing import Floats

from ..harness import SKIPPED, peer, print_table, timed
from ._gram_peers import gram_matrix, samples

PERMUTATIONS = 999
FEW = 3


def extrapolated(test: Callable[[int], Any]) -> tuple[float, Any]:
    """For peers that would take minutes: the line through the times of 1 and FEW permutations."""
    (one, _), (few, answer) = timed(lambda: test(1), 0), timed(lambda: test(FEW), 0)
    return one + (few - one) * (PERMUTATIONS - 1) / (FEW - 1), answer


def numpy_statistics(x: Floats, y: Floats, bandwidth: float) -> Floats:
    """The Gram matrix times a matrix of ±1 labels, for samples of equal size."""
    n, pooled = len(x), np.concatenate([x, y]) / bandwidth
    signs = np.tile(np.repeat([1.0, -1.0], n), (PERMUTATIONS + 1, 1))
    np.random.default_rng(0).permuted(signs[1:], axis=1, out=signs[1:])
    gram = gram_matrix(pooled, pooled)
    np.fill_diagonal(gram, 0)
    contrast, total = np.einsum("pi,pi->p", signs @ gram, signs), gram.sum()
    return (total + contrast) / (2 * n * (n - 1)) - (total - contrast) / (2 * n * n)


def tiled_rows(n: int, budget: float) -> list[list[Any]]:
    x, y = samples(n, 10)
    ours, result = timed(lambda: mk.mmd_test(x, y, mk.kernels.Gaussian(), random_state=0), budget)
    gamma = 0.5 / result.kernel.bandwidth**2
    seconds, statistics = timed(lambda: numpy_statistics(x, y, result.kernel.bandwidth), budget)
    np.testing.assert_allclose(statistics[0], result.statistic, rtol=1e-9)
    np.testing.assert_allclose(statistics[1:].std(), result.null_distribution.std(), rtol=0.2)
    times = {
        "mmdkit, one kernel": ours,
        "NumPy": seconds,
        "hyppo (extrapolated)": None,
        "eummd (extrapolated)": None,
    }

    if hyppo := peer("hyppo.ksample"):
        test = partial(hyppo.MMD(gamma=gamma).test, auto=False)
        with warnings.catch_warnings(action="ignore"):  # of so few permutations
            test(x[:30], y[:30], reps=1)  # compiles
            seconds, answer = extrapolated(lambda count: test(x, y, reps=count))
        # Its statistic is a normalised one, so only the verdict can be compared.
        np.testing.assert_equal([answer.pvalue, result.pvalue], [1 / (FEW + 1), 0.001])
        times["hyppo (extrapolated)"] = seconds
    if eummd := peer("eummd"):
        seconds, answer = extrapolated(
            lambda count: eummd.mmd(x, y, gamma, kernel="Gaussian", numperm=count)
        )
        np.testing.assert_allclose(answer["stat"], result.statistic, rtol=1e-7)
        times["eummd (extrapolated)"] = seconds
    seconds, default = timed(lambda: mk.mmd_test(x, y, random_state=0), budget)
    times[f"mmdkit, default ({len(default.kernels)} kernels)"] = seconds
    return [[name, t, t / ours] if t else [name, SKIPPED, ""] for name, t in times.items()]


def sorted_rows(n: int, budget: float) -> list[list[Any]]:
    x, y = (sample[:, 0] for sample in samples(n, 1))
    ours, result = timed(lambda: mk.mmd_test(x, y, mk.kernels.Laplace(1.0), random_state=0), budget)
    if not (eummd := peer("eummd")):
        return [["mmdkit", ours, 1.0], ["eummd", SKIPPED, ""]]
    seconds, answer = timed(lambda: eummd.eummd(x, y, 1.0, numperm=PERMUTATIONS), budget)
    np.testing.assert_allclose(answer["stat"], result.statistic, rtol=1e-7)
    return [["mmdkit", ours, 1.0], ["eummd", seconds, seconds / ours]]


def run(quick: bool) -> None:
    n, budget = (200, 0.0) if quick else (2000, 1.0)
    header = ["Tool", "Seconds", "Relative"]
    print(f"Gaussian kernel, n = m = {n:,}, d = 10, {PERMUTATIONS} permutations\n")
    print_table(header, tiled_rows(n, budget))
    print(f"Laplace kernel, n = m = {25 * n:,}, d = 1, {PERMUTATIONS} permutations\n")
    print_table(header, sorted_rows(25 * n, budget))
