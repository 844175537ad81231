"""The error of a line's slope on incomplete rows, beside maximum likelihood's and with outliers."""

import warnings
from functools import partial
from typing import Any

import numpy as np

import mmdkit as mk

from ..harness import print_table, repeat
from ._incomplete import Threshold
from ._noisy import line

_KINDS = ["60% limits", "70% gaps in x", "bars of 3 to 1", "half unseen"]


def _table(kind: str, seed: int, raised: float) -> tuple[Any, dict[str, Any]]:
    data, rng = (
        line(seed, n=2000 if kind == "half unseen" else 1000),
        np.random.default_rng([seed, 1]),
    )
    n, selection = len(data.y), None
    table = {"X": data.X, "y": data.y + raised * (np.arange(n) < 0.08 * n), **data.bars}
    if kind == "60% limits":
        table |= {"y": np.maximum(table["y"], 2), "y_upper": table["y"] < 2}
    elif kind == "70% gaps in x":
        table["X"] = np.where(rng.random((n, 1)) < 0.7, np.nan, data.X)
    elif kind == "bars of 3 to 1":
        x, bars = rng.choice([-1, 1], n) + rng.normal(0, 0.6, n), data.bars["x_err"].ravel()
        errors = np.where(rng.random(n) < 0.75, -1.5, 0.5) * bars * np.abs(rng.normal(size=n))
        y = rng.normal(1 + 2 * x, np.hypot(0.5, data.bars["y_err"])) + table["y"] - data.y
        table |= {"X": (x + errors)[:, None], "y": y, "x_err": bars / 2, "x_err_plus": 1.5 * bars}
    else:
        selection, table = (
            Threshold(1, 0),
            {name: part[table["y"] > 1] for name, part in table.items()},
        )
    return selection, table


def _trial(kind: str, seed: int) -> list[float]:
    found = []
    for raised, options in ((0, {"contamination": 0, "scatter": "constant"}), (0, {}), (12, {})):
        selection, table = _table(kind, seed, raised)
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            fit = mk.ErrorsInVariablesRegressor(selection=selection, **options).fit(**table)
        low, high = fit.conf_int()["coef"][0]
        found += [(fit.coef_[0] - 2) ** 2, low <= 2 <= high]
    return found


def run(quick: bool) -> None:
    repeats, rows = 20 if quick else 200, []
    for kind in _KINDS:
        likeliest, _, clean, covered, spoiled, still = np.mean(
            repeat(partial(_trial, kind), repeats), axis=0
        )
        ratios = np.sqrt([clean / likeliest, spoiled / clean])
        rows.append(
            [
                kind,
                float(np.sqrt(clean)),
                *(f"{r:.2f}" for r in ratios),
                f"{covered:.0%}, {still:.0%}",
            ]
        )
    print(f"LINE with 1,000 rows, {repeats} repeats. The outliers are 8% of y, raised by 12.\n")
    print_table(["rows", "slope RMSE", "over ML's", "with outliers, over clean", "95% cover"], rows)
