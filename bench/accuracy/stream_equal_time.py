"""The stream against the permutation test, when rows are plentiful and time is not."""

from functools import partial

import numpy as np

import mmdkit as mk

from ..harness import print_table, repeat, timed
from ._samples import blobs

KERNEL = mk.kernels.Gaussian(1.0)
draw = partial(blobs, ratio=2)


def permutation(x: np.ndarray, y: np.ndarray, seed: int = 0) -> float:
    return mk.mmd_test(x, y, KERNEL, random_state=seed).pvalue


def stream(x: np.ndarray, y: np.ndarray, seed: int = 0) -> float:
    return mk.StreamingMMD(KERNEL).update(x, y).result().pvalue


def run(quick: bool) -> None:
    repeats, rows = (20 if quick else 200), 700
    x, y = draw(np.random.default_rng(0), 4_000_000)

    def seconds(test, n: int) -> float:
        return timed(lambda: test(x[:n], y[:n]), 0.1)[0]

    allowed, affordable = seconds(permutation, rows), len(x)
    while (taken := seconds(stream, affordable)) > allowed:
        affordable = int(affordable * 0.95 * allowed / taken)
    cases = [
        (permutation, rows, allowed),
        (stream, affordable, taken),
        (stream, rows, seconds(stream, rows)),
    ]

    def row(test, n: int, time: float) -> list[object]:
        pvalues = repeat(lambda seed: test(*draw(np.random.default_rng(seed), n), seed), repeats)
        return [test.__name__, f"{n:,}", 1e3 * time, np.mean(np.array(pvalues) <= 0.05)]

    header = ["Blobs with eigenvalues 2 and 1", "Rows", "ms", "Power"]
    print_table(header, (row(*case) for case in cases))
