"""Bias, error and coverage of curves through a noisy x, beside the usual corrections."""

import itertools
import warnings
from functools import partial
from typing import Any

import numpy as np

from ..harness import SKIPPED, peer, print_table, repeat
from ._curves import COVARIATES, CURVES, calibrated, naive, orthogonal, sample, simex

_METHODS = ["mmdkit", "least squares", "calibration", "SIMEX", "odrpack"]


def trial(name: str, covariate: str, x_err: float, options: dict[str, Any], seed: int) -> Any:
    """Rows of relative errors, one for each method, and then whether our intervals cover."""
    warnings.simplefilter("ignore")
    data, odrpack = sample(seed, name, covariate, x_err, **options), peer("odrpack")
    fit, scatter = data.fit(), options.get("scatter", 0.2)
    found = [list(fit.params_.values()), naive(data), calibrated(data), simex(data, seed)]
    found.append(orthogonal(odrpack, data, scatter) if odrpack else np.nan * data.truth)
    low, high = np.array([fit.conf_int()[key] for key in fit.params_]).T
    return np.vstack([np.array(found) / data.truth - 1, (low <= data.truth) & (data.truth <= high)])


def cells(trials: Any) -> list[str]:
    """Our largest bias with its standard error, our coverage, and each method's typical error."""
    errors, covered = np.array(trials)[:, :-1], np.array(trials)[:, -1]
    biases, worst = errors[:, 0].mean(axis=0), np.abs(errors[:, 0].mean(axis=0)).argmax()
    noise = errors[:, 0, worst].std(ddof=1) / np.sqrt(len(errors))
    typical = np.median(np.sqrt(np.mean(errors**2, axis=2)), axis=0)
    return [
        f"{100 * biases[worst]:+.1f} ± {100 * noise:.1f}",
        f"{100 * covered.mean():.0f}",
        *(
            SKIPPED if np.isnan(e) else f"{100 * e:.1f}" if e < 10 else "over 1,000"
            for e in typical
        ),
    ]


GRID = [(*case, {}) for case in itertools.product(CURVES, COVARIATES, (0.3, 1.0))]
VARIANTS = {
    "plain": (0.5, {}),
    "10% outliers": (0.5, {"outliers": 0.1}),
    "y_err 0.01, no scatter": (0.5, {"y_err": 0.01, "scatter": 0.0}),
    "x_err 0.05": (0.05, {}),
    "50 rows": (0.5, {"n": 50}),
}


def run(quick: bool) -> None:
    repeats = 4 if quick else 200
    print(f"n = 1,000, {repeats} repeats. All figures are percentages. Errors are the median, over")
    print("repeats, of the root mean square of the parameters' relative errors.\n")
    header = ["largest bias", "95% cover", *_METHODS]
    print_table(
        ["curve", "covariate", "x_err", *header],
        ([*case[:3], *cells(repeat(partial(trial, *case), repeats))] for case in GRID),
    )
    print_table(
        ["curve", "variant", *header],
        (
            [name, label, *cells(repeat(partial(trial, name, "Gaussian", *variant), repeats))]
            for name in CURVES
            for label, variant in VARIANTS.items()
        ),
    )
