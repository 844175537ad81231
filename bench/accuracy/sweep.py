"""Default fits of random problems. A miss is an error of over four of the fit's standard errors."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np

from ..harness import print_table, repeat
from ._problems import KINDS, draw

_FIRST_SEED = 1_000_000  # the tests take the seeds from zero


def trial(estimator: str, seed: int, largest: int = 20_000) -> dict[str, Any]:
    problem, start = draw(estimator, seed, largest), time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        fit = problem.fit()
    seconds, (values, errors, limits) = time.process_time() - start, problem.read(fit)
    return problem.factors | {
        "miss": bool((~(np.abs(values - problem.truth) <= 4 * errors + 1e-9)).any()),
        "covered": float(
            np.mean((limits[:, 0] <= problem.truth) & (problem.truth <= limits[:, 1]))
        ),
        "converged": fit.converged_,
        "seconds": seconds,
    }


def _seeded(estimator: str, index: int) -> dict[str, Any]:
    return trial(estimator, _FIRST_SEED + index)


def _row(estimator: str, repeats: int) -> list[str]:
    found = repeat(partial(_seeded, estimator), repeats)
    miss, covered, converged, seconds, n = (
        np.array([one[key] for one in found])
        for key in ("miss", "covered", "converged", "seconds", "n")
    )
    clean, sizes = np.array([one["outliers"] == "none" for one in found]), np.log2(n).astype(int)
    slow = seconds > 20 * np.array([np.median(seconds[sizes == size]) for size in sizes])
    return [
        estimator,
        *(f"{part.mean():.1%}" for part in (miss, miss[clean], covered, converged, slow)),
    ]


def run(quick: bool) -> None:
    repeats = 40 if quick else 400
    print(f"{repeats} problems each. A slow fit takes over 20 times the median for its size.\n")
    header = ["estimator", "misses", "without outliers", "95% cover", "converged", "slow"]
    print_table(header, (_row(estimator, repeats) for estimator in KINDS))
