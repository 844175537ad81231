"""What 50% of upper limits, each at its own level, add to the time of a law's fit."""

import time
from typing import Any

import numpy as np

import mmdkit as mk

from ..harness import print_table

M = mk.models
LAWS = M.StudentT(4, 0, 1), M.Gamma(3, 1), M.Poisson(20), M.Pareto(3, 1)


def _seconds(law: Any, X: Any, **cells: Any) -> float:
    times = []
    for _ in range(2):
        start = time.process_time()
        mk.MMDEstimator(type(law)()).fit(X, **cells)
        times.append(time.process_time() - start)
    return min(times)


def run(quick: bool) -> None:
    rng, rows = np.random.default_rng(0), []
    for law in LAWS:
        for noisy in (False, True):
            row = [type(law).__name__, "each row's own" if noisy else "none"]
            for n in (1000, 10_000, 100_000)[: 2 if quick else 3]:
                X = law.sample(n, rng)
                err = np.ptp(np.quantile(X, [0.3, 0.7])) * rng.uniform(0.3, 1, (n, 1))
                X, cells = (X + err * rng.normal(size=(n, 1)), {"err": err}) if noisy else (X, {})
                limits = np.quantile(X, rng.uniform(0.3, 0.7, (n, 1)))
                whole = _seconds(law, X, **cells)
                cut = _seconds(law, np.maximum(X, limits), upper=limits > X, **cells)
                row.append(f"{1e3 * cut:.0f} ms, {cut / whole:.1f}×")
            rows.append(row)
    print("CPU time with limits, and its ratio to that without.\n")
    print_table(["law", "error bars", "1,000 rows", "10,000", "100,000"][: len(rows[0])], rows)
