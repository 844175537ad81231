"""Bias, error and coverage of the errors-in-variables line, beside least squares and likelihood."""

import warnings
from functools import cache, partial
from typing import Any

import numpy as np

from ..harness import print_table, repeat
from ._baselines import least_squares_slope, likelihood_slope
from ._noisy import LINES, line

_OPTIONS = {"": {}, ", refine=False": {"refine": False}, ", SGD": {"solver": "sgd"}}


def _trial(variant: str, n: int, solver: str, seed: int) -> Any:
    """Rows of: errors in (intercept, coefficients, scatter), then whether intervals cover them."""
    warnings.simplefilter("ignore")
    data = line(seed, variant, n)
    fit = data.fit(**_OPTIONS[solver], random_state=seed)
    truth = np.hstack(list(data.truth.values()))
    low, high = np.vstack([fit.conf_int()[name] for name in data.truth]).T
    found = np.hstack([fit.intercept_, fit.coef_, fit.scatter_])
    return found - truth, (low <= truth) & (truth <= high), np.full(len(truth), fit.converged_)


@cache
def _others(variant: str, repeats: int) -> Any:
    return np.array(repeat(partial(_baselines, variant), repeats))


def _baselines(variant: str, seed: int) -> list[float]:
    data = line(seed, variant)
    return [
        least_squares_slope(data) - 2,
        np.nan if variant == "dummy" else likelihood_slope(data) - 2,
    ]


def _scores(variant: str, n: int, solver: str, repeats: int) -> tuple[Any, list[str]]:
    errors, covered, converged = np.moveaxis(
        repeat(partial(_trial, variant, n, solver), repeats), 1, 0
    )
    return errors, [
        ", ".join(f"{100 * c:.1f}" for c in covered.mean(axis=0)),
        f"{converged.mean():.1%}",
    ]


def _row(variant: str, solver: str, repeats: int) -> list[Any]:
    errors, coverage = _scores(variant, 1000, solver, repeats)
    others = _others(variant, repeats)
    rmse = np.sqrt([np.mean(errors[:, 1] ** 2), *np.mean(others**2, axis=0)])
    bias = ", ".join(f"{b:.2g}" if variant == "tight" else f"{b:.3f}" for b in errors.mean(axis=0))
    name = variant + solver
    return [name, *("–" if np.isnan(value) else value for value in rmse), bias, *coverage]


def run(quick: bool) -> None:
    repeats = 50 if quick else 300
    print(
        f"n = 1,000, {repeats} repeats. Lists run over the intercept, coefficients and scatter.\n"
    )
    cases = [
        *((variant, "") for variant in [*LINES, "near"]),
        *((variant, ", refine=False") for variant in ("plain", "near")),
        ("plain", ", SGD"),
    ]
    print_table(
        ["set-up", "slope RMSE", "least squares", "likelihood", "bias", "95% cover", "converged"],
        (_row(*case, repeats) for case in cases),
    )
    print(f"n = 30, {repeats} repeats.\n")
    print_table(
        ["set-up", "95% cover", "converged"],
        ([variant, *_scores(variant, 30, "", repeats)[1]] for variant in LINES),
    )
