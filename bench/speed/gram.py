"""mmd2 with default settings, beside KeOps, scikit-learn and blocked NumPy."""

from functools import partial
from typing import Any

import numpy as np

import mmdkit as mk

from ..harness import SKIPPED, peer, print_table, timed
from ._fma_peak import fma_peak
from ._gram_peers import keops_mmd2, numpy_mmd2, samples, sklearn_mmd2

EXP_FMAS = 13  # in the core's exponential and its sum


def compare(n: int, d: int, keops: Any, peak: float, budget: float) -> list[Any]:
    x, y = samples(n, d)
    bandwidth = mk.witness(x, y).kernel.bandwidth  # the peers are spared the median
    ours, expected = timed(lambda: mk.mmd2(x, y), budget)

    def ratio(other: Any) -> float:
        other(x[:9], y[:9], bandwidth)  # KeOps compiles on first use
        seconds, value = timed(lambda: other(x, y, bandwidth), budget)
        np.testing.assert_allclose(value, expected, rtol=0, atol=1e-11)
        return seconds / ours

    if d > 10:
        beside_keops: Any = "not run"  # it has no matrix product
    else:
        beside_keops = ratio(partial(keops_mmd2, keops)) if keops else SKIPPED
    share = "sorted" if d == 1 else 100 * n * (2 * n - 1) * (d + EXP_FMAS) / ours / peak
    return [d, 1e3 * ours, beside_keops, ratio(sklearn_mmd2), ratio(numpy_mmd2), share]


def run(quick: bool) -> None:
    n, budget = (600, 0.0) if quick else (5000, 1.5)
    keops, peak = peer("pykeops.numpy"), fma_peak()
    rows = [compare(n, d, keops, peak, budget) for d in (1, 2, 10, 100, 1000)]
    print(f"n = m = {n:,}. Measured peak: {2 * peak / 1e9:.0f} GFLOP/s\n")
    print_table(
        ["d", "mmd2 (ms)", "× KeOps", "× scikit-learn", "× NumPy", "Share of peak (%)"], rows
    )
