"""Bias, error and coverage of curves through a noisy x, beside the usual corrections."""

import itertools
import warnings
import zlib
from functools import partial
from typing import Any

import numpy as np

from ..harness import SKIPPED, peer, print_table, repeat
from ._curves import COVARIATES, CURVES, calibrated, naive, orthogonal, sample, simex

_METHODS = ["mmdkit", "least squares", "calibration", "SIMEX", "odrpack"]


def own(name: str, covariate: str, x_err: float, options: dict[str, Any], seed: int) -> Any:
    """Our relative errors, and whether our intervals cover. Each set-up has its own draws."""
    warnings.simplefilter("ignore")
    seed += 1000 * zlib.crc32(f"{name} {covariate} {x_err}".encode())
    data = sample(seed, name, covariate, x_err, **options)
    fit = data.fit()
    low, high = np.array([fit.conf_int()[key] for key in fit.params_]).T
    errors = np.array(list(fit.params_.values())) / data.truth - 1
    return np.array([errors, (low <= data.truth) & (data.truth <= high)])


def summarise(trials: Any) -> list[str]:
    errors, covered = np.moveaxis(trials, 1, 0)
    biases, noise = 100 * errors.mean(axis=0), 100 * errors.std(axis=0, ddof=1) / len(errors) ** 0.5
    return [
        ", ".join(f"{bias:+.1f} ± {sd:.1f}" for bias, sd in zip(biases, noise, strict=True)),
        f"{100 * np.sqrt(np.mean(errors**2)):.1f}",
        f"{100 * covered.mean():.0f}",
    ]


def beside(name: str, covariate: str, x_err: float, options: dict[str, Any], seed: int) -> Any:
    """Each method's root mean square relative error."""
    warnings.simplefilter("ignore")
    data, odrpack = sample(seed, name, covariate, x_err, **options), peer("odrpack")
    found = [list(data.fit().params_.values()), naive(data), calibrated(data), simex(data, seed)]
    scatter = options.get("scatter", 0.2)
    found.append(orthogonal(odrpack, data, scatter) if odrpack else np.nan * data.truth)
    return np.sqrt(np.mean((np.array(found) / data.truth - 1) ** 2, axis=1))


def medians(trials: Any) -> list[str]:
    return [
        SKIPPED if np.isnan(error) else f"{100 * error:.1f}" if error < 10 else "over 1,000"
        for error in np.median(trials, axis=0)
    ]


GRID = [(*case, {}) for case in itertools.product(CURVES, COVARIATES, (0.3, 1.0))]
SPOILED = [(name, "Gaussian", 0.5, {"outliers": share}) for name in CURVES for share in (0, 0.1)]
VARIANTS = {
    "plain": (0.5, {}),
    "10% outliers": (0.5, {"outliers": 0.1}),
    "y_err 0.01, no scatter": (0.5, {"y_err": 0.01, "scatter": 0.0}),
    "x_err 0.05": (0.05, {}),
    "50 rows": (0.5, {"n": 50}),
}


def run(quick: bool) -> None:
    repeats = 4 if quick else 20
    print(f"n = 1,000, {repeats} repeats, and three times as many at an x_err of 0.5.")
    print("All figures are percentages.\n")
    print_table(
        ["curve", "covariate", "x_err", "outliers", "bias", "error", "95% cover"],
        (
            [
                *case[:3],
                f"{case[3].get('outliers', 0):.0%}",
                *summarise(repeat(partial(own, *case), repeats * (3 if case in SPOILED else 1))),
            ]
            for case in GRID + SPOILED
        ),
    )
    print(f"Median errors of {repeats // 2} repeats.\n")
    cases = [(f"{case[1]}, x_err {case[2]:g}", case) for case in GRID]
    cases += [(label, (name, "Gaussian", *v)) for name in CURVES for label, v in VARIANTS.items()]
    print_table(
        ["curve", "set-up", *_METHODS],
        (
            [case[0], label, *medians(repeat(partial(beside, *case), repeats // 2))]
            for label, case in cases
        ),
    )
