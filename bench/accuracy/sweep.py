"""Default fits of random problems. A miss is an error of over four of the fit's standard errors."""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ..harness import print_table, repeat
from ._problems import KINDS, Problem, draw

_FIRST_SEED = 7_000_000  # the tests take lower seeds
# The number of problems and their most rows, for the kinds whose fits take seconds.
_SLOW = {
    "CurveRegressor": (1000, 2000),
    "DeconvolutionMixture, incomplete": (1000, 2000),
    "ErrorsInVariablesRegressor, incomplete": (1000, 2000),
    "ErrorsInVariablesRegressor, restricted": (500, 5000),
    "MMDRegressor, noisy": (1000, 5000),
    "MMDClassifier, noisy": (500, 5000),
}
_USUAL = (1000, 20_000)


def _error_ratio(problem: Problem, values: Any, errors: Any) -> float:
    """The length of a fit's error over maximum likelihood's, both in the fit's standard errors."""
    known = np.isfinite(errors) & (errors > 0)
    if problem.likeliest is None or problem.factors["outliers"] != "none" or not known.any():
        return np.nan
    gaps = (np.array([values, problem.likeliest(problem)]) - problem.truth)[:, known]
    ours, theirs = np.linalg.norm(gaps / errors[known], axis=1)
    return float(ours / theirs) if theirs else np.nan


def trial(
    estimator: str, seed: int, largest: int = 20_000, baseline: bool = False
) -> dict[str, Any]:
    problem, start = draw(estimator, seed, largest), time.process_time()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        fit = problem.fit()
        seconds, (values, errors, limits) = time.process_time() - start, problem.read(fit)
        ratio = _error_ratio(problem, values, errors) if baseline else np.nan
    return problem.factors | {
        "miss": bool((~(np.abs(values - problem.truth) <= 4 * errors + 1e-9)).any()),
        "covered": float(
            np.mean((limits[:, 0] <= problem.truth) & (problem.truth <= limits[:, 1]))
        ),
        "converged": fit.converged_,
        "seconds": seconds,
        "ratio": ratio,
    }


def _seeded(estimator: str, index: int) -> dict[str, Any]:
    return trial(estimator, _FIRST_SEED + index, _SLOW.get(estimator, _USUAL)[1], baseline=True)


def _row(estimator: str, found: list[dict[str, Any]]) -> list[str]:
    miss, covered, converged, seconds, n, ratios = (
        np.array([one[key] for one in found])
        for key in ("miss", "covered", "converged", "seconds", "n", "ratio")
    )
    clean, sizes = np.array([one["outliers"] == "none" for one in found]), np.log2(n).astype(int)
    slow = seconds > 20 * np.array([np.median(seconds[sizes == size]) for size in sizes])
    return [
        estimator,
        f"{len(found):,}",
        *(f"{part.mean():.1%}" for part in (miss, miss[clean], covered, converged, slow)),
        "" if np.isnan(ratios).all() else f"{np.nanmedian(ratios):.2f}",
    ]


def _rows(estimator: str, found: list[dict[str, Any]]) -> Iterator[list[str]]:
    """For incomplete tables, also apart by whether limits or a selection cut off any rows."""
    yield _row(estimator, found)
    parts: dict[str, list[dict[str, Any]]] = {}
    for one in found if "incomplete" in found[0] else ():
        cut = "limits" in one["incomplete"] or "selection" in one["incomplete"]
        bars = "follow" if one["bars"] in ("true", "measured") else "ignore"
        name = "a component hidden" if one.get("hidden") else f"bars {bars} the value"
        parts.setdefault(f"cut, {name}" if cut else "uncut", []).append(one)
    yield from (_row(f"… {name}", part) for name, part in sorted(parts.items()))


def run(quick: bool) -> None:
    print("A slow fit takes over 20 times the median for its size.")
    print("The error over maximum likelihood's is the median of the problems without outliers.\n")
    header = [
        "estimator",
        "problems",
        "misses",
        "without outliers",
        "95% cover",
        "converged",
        "slow",
    ]
    counts = {name: 40 if quick else _SLOW.get(name, _USUAL)[0] for name in KINDS}
    found = ((name, repeat(partial(_seeded, name), count)) for name, count in counts.items())
    rows = (row for name, trials in found for row in _rows(name, trials))
    print_table([*header, "error / ML's"], rows)
