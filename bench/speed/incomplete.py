"""What limits, gaps, asymmetric bars, a selection and noisy covariates add to the time of a fit."""

from functools import partial
from typing import Any

import numpy as np

import mmdkit as mk

from ..accuracy._incomplete import Threshold
from ..accuracy._noisy import line, mix
from ..harness import print_table, timed


def _variants(values: Any, err: Any, rng: Any) -> dict[str, tuple[Any, dict[str, Any]]]:
    """For one column."""
    limit = np.quantile(values, 0.4)
    return {
        "40% limits": (np.maximum(values, limit), {"upper": values < limit}),
        "40% gaps": (np.where(rng.random(len(values)) < 0.4, np.nan, values), {}),
        "asymmetric": (values, {"err_plus": 1.5 * err}),
    }


def _line(n: int, rng: Any) -> list[Any]:
    data, fit = line(0, n=n), mk.ErrorsInVariablesRegressor().fit
    jobs = [partial(fit, data.X, data.y, **data.bars)]
    for y, cells in _variants(data.y, data.bars["y_err"], rng).values():
        jobs.append(partial(fit, data.X, y, **data.bars, **{f"y_{k}": v for k, v in cells.items()}))
    return jobs


def _mixture(n: int, rng: Any) -> list[Any]:
    (X, err), fit = mix(0, n=n), mk.DeconvolutionMixture().fit
    X, err = np.column_stack([X, X[:, 0] / 2 + rng.normal(size=n)]), np.column_stack([err, err / 2])
    jobs = [partial(fit, X, err=err)]
    for values, cells in _variants(X[:, 1], err[:, 1], rng).values():
        first = {"upper": np.zeros(n, bool), "err_plus": err[:, 0]}
        cells = {name: np.column_stack([first[name], part]) for name, part in cells.items()}
        jobs.append(partial(fit, np.column_stack([X[:, 0], values]), err=err, **cells))
    return jobs


def run(quick: bool) -> None:
    rng, rows = np.random.default_rng(0), []
    for name, make in (("line", _line), ("mixture", _mixture)):
        for n in (1000, 30_000) if quick else (1000, 30_000, 1_000_000):
            jobs = make(n, rng)  # in rounds, so that a slow spell of the machine meets all alike
            complete, *others = np.min([[timed(job)[0] for job in jobs] for _ in range(3)], axis=0)
            rows.append([name, f"{n:,}", 1e3 * complete, *(each / complete for each in others)])
    print_table(["fit", "rows", "complete, ms", "× with limits", "× gaps", "× asymmetric"], rows)

    data = line(0, n=2000)
    seen = {
        name: part[data.y > 1] for name, part in {"X": data.X, "y": data.y, **data.bars}.items()
    }
    plain, selected = (
        timed(partial(mk.ErrorsInVariablesRegressor(selection=each).fit, **seen))[0]
        for each in (None, Threshold(1, 0))
    )
    print(f"A line through 1,000 selected rows takes {selected / plain:.0f} times as long.\n")

    X = rng.normal(size=(10_000, 6))
    X[:, 0] = rng.gamma(4, 0.5, 10_000)
    y, x_err = X @ np.full(6, 0.3) + rng.logistic(size=10_000) > 0.6, 0.7 * np.eye(1, 6)
    X += x_err * rng.normal(size=X.shape)
    exact, noisy = (
        timed(partial(mk.MMDClassifier().fit, X, y, x_err=each))[0] for each in (None, x_err)
    )
    print(f"A logistic fit of 10,000 rows takes {1e3 * exact:.0f} ms with six exact covariates,")
    print(f"and {noisy / exact:.1f} times that if one of them is noisy.")
