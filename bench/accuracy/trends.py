"""Coverage and cost when error bars follow the true or the measured value."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np

import mmdkit as mk

from ..harness import print_table, repeat

# Bars are size · exp(slope · value + 0.2 z), with true values and z both N(0, 1).
CASES = [("true", 0.3, -0.3), ("true", 1.2, 0.5), ("measured", 0.3, -0.3), ("measured", 1.2, 0.3)]


def following(
    seed: int, kind: str, size: float, slope: float, n: int = 1000
) -> tuple[Any, Any, Any]:
    """X, its error bars, and y = 1 + 2x + N(0, 0.5²) with error bars of 0.5."""
    rng = np.random.default_rng(seed)
    true, factors = rng.normal(size=n), size * np.exp(0.2 * rng.normal(size=n))
    x = true + factors * np.exp(slope * true) * rng.normal(size=n)
    y = rng.normal(1 + 2 * true, 0.5**0.5)
    return x[:, None], factors * np.exp(slope * (x if kind == "measured" else true)), y


def _trial(case: tuple[str, float, float], seed: int) -> list[float]:
    warnings.simplefilter("ignore")
    (X, err, y), seconds, fits = following(seed, *case), [], []
    for pairing in ("paired", "auto"):
        start = time.process_time()
        fits = [
            mk.DeconvolutionMixture(1, noise_pairing=pairing).fit(X, err=err),
            mk.ErrorsInVariablesRegressor(noise_pairing=pairing).fit(X, y, x_err=err, y_err=0.5),
        ]
        seconds.append(time.process_time() - start)
    limits = fits[0].conf_int() | fits[1].conf_int()
    truth = {"means": 0, "covariances": 1, "intercept": 1, "coef": 2}
    return [
        *(limits[name].min() <= value <= limits[name].max() for name, value in truth.items()),
        *seconds,
    ]


def run(quick: bool) -> None:
    repeats, rows = 20 if quick else 300, []
    for case in CASES:
        *covered, paired, own = np.mean(repeat(partial(_trial, case), repeats), axis=0)
        rows.append([*case, *(f"{100 * share:.1f}" for share in covered), own / paired])
    print(f"n = 1,000, {repeats} repeats. The percentage of 95% intervals that cover.\n")
    print_table(
        [
            "bars follow",
            "size",
            "slope",
            "mean",
            "variance",
            "intercept",
            "line's slope",
            "time over paired",
        ],
        rows,
    )
