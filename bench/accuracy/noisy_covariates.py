"""Bias and coverage of a slope on a noisy covariate, for each family."""

import warnings
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import special

import mmdkit as mk

from ..harness import print_table, repeat

FAMILIES = ["logistic", "poisson", "negative_binomial", "gamma", "exponential", "beta", "gaussian"]
_SLOPE, _ROWS = 0.6, 2000
_COVARIATES = {
    "Gaussian": lambda rng: rng.normal(size=_ROWS),
    "skewed": lambda rng: (rng.gamma(4, size=_ROWS) - 4) / 2,
    "bimodal": lambda rng: rng.choice([-0.9, 0.9], _ROWS) + rng.normal(0, 0.19**0.5, _ROWS),
}


def estimator(family: str) -> Any:
    return mk.MMDClassifier() if family == "logistic" else mk.MMDRegressor(family)


def responses(family: str, eta: Any, rng: Any) -> Any:
    """Gamma and negative binomial laws have a dispersion of 0.25."""
    mean, share, frailty = np.exp(eta), special.expit(eta), rng.gamma(4, 0.25, len(eta))
    return {
        "logistic": lambda: rng.random(len(eta)) < share,
        "poisson": lambda: rng.poisson(mean),
        "negative_binomial": lambda: rng.poisson(mean * frailty),
        "gamma": lambda: mean * frailty,
        "exponential": lambda: rng.exponential(mean),
        "beta": lambda: rng.beta(10 * share, 10 * (1 - share)),
        "gaussian": lambda: rng.normal(eta),
    }[family]()


def trial(family: str, covariate: str, noise: float, seed: int) -> list[float]:
    """The slope's relative error, and whether it is covered."""
    rng = np.random.default_rng([seed, len(covariate), round(10 * noise)])
    x = _COVARIATES[covariate](rng)
    X, y = rng.normal(x, noise)[:, None], responses(family, 0.3 + _SLOPE * x, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        fit = estimator(family).fit(X, y, x_err=noise)
    low, high = fit.conf_int()["coef"][0]
    return [fit.coef_[0] / _SLOPE - 1, low <= _SLOPE <= high]


def run(quick: bool) -> None:
    repeats, rows = 10 if quick else 100, []
    for family, noise in product(FAMILIES[:4], (0.3, 1.0)):
        found = np.array(
            [repeat(partial(trial, family, name, noise), repeats) for name in _COVARIATES]
        )
        biases = (
            f"{errors.mean():+.1%} ± {errors.std() / repeats**0.5:.1%}" for errors in found[..., 0]
        )
        rows.append([family, noise, *biases, f"{found[..., 1].mean():.1%}"])
    print(f"{_ROWS:,} rows, {repeats} repeats a cell: the slope's bias, and its coverage.\n")
    print_table(["family", "noise / sd of x", *_COVARIATES, "95% cover"], rows)
