"""Exact data at and beyond the edge of a law's support."""

from dataclasses import replace

import numpy as np

from ..._data.dataset import Dataset
from ..._data.rows import PILOT_ROWS, Rows
from ..._resistant.scale import grid_step
from ..._typing import Floats
from ...models._univariate import Univariate


def check_support(model: Univariate, values: Floats, name: str, what: str) -> None:
    """Values outside the support are outliers, but some must be inside it."""
    if model._possible(values).sum() < min(3, len(values)):
        low, high = model._support
        kind = "whole numbers from" if model._discrete else "values strictly between"
        raise ValueError(
            f"{name} has too few values that {what} can describe: it needs {kind} {low:g} "
            f"{'to' if model._discrete else 'and'} {high:g}"
        )


def rounding(rows: Rows) -> float:
    """The step of the grid that the values are on, or zero."""
    return grid_step(rows.values[rows.spread(PILOT_ROWS), 0])


def step_inside(model: Univariate, values: Floats, grid: float) -> Floats:
    """Move values that were rounded onto an edge of the support back into it."""
    low, high = model._support
    if model._discrete or low == -np.inf:
        return values
    values = np.where(values == low, low + max(grid / 4, 1e-250), values)
    return np.where(values == high, high - max(grid / 4, 1e-16), values)


def into_support(
    model: Univariate, data: Dataset, name: str, what: str, move: bool
) -> tuple[Dataset, float]:
    """Checks the data, and gives them with their `rounding`. A transform needs `move`."""
    sample = data.sample
    check_support(model, sample.values[sample.spread(PILOT_ROWS), 0], name, what)
    grid = rounding(sample)
    if move:
        data = data.map(lambda rows: replace(rows, values=step_inside(model, rows.values, grid)))
    return data, grid
