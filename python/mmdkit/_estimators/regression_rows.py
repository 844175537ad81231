"""Reads a regression's arguments into rows whose columns are X and then y."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.read import check_measured, column_names, measured_rows
from .._data.rows import Rows
from .._input import (
    Measured,
    Table,
    check_same_rows,
    read_measured,
    reject_rows,
    with_covariances,
    with_response,
)
from .._typing import Bools, Data
from .base import check_names, read_covariates, read_response

_CELLS = ("err", "err_plus", "upper", "lower")
X_ROUTED = dict.fromkeys((f"x_{name}" for name in _CELLS), True)
ROUTED = X_ROUTED | dict.fromkeys((*(f"y_{name}" for name in _CELLS), "err_cov"), True)


def _side(table: Table, prefix: str, cells: dict[str, Data]) -> Measured:
    return read_measured(table, *(cells.get(prefix + name) for name in _CELLS), prefix=prefix)


def covariate_rows(noise: Any, X: Table, measured: bool = False, **cells: Data) -> Rows:
    """Of X alone, which holds true values if it has no error bars, unless it is `measured`."""
    check_names(cells, X_ROUTED)
    laws = noise[: X.d] if isinstance(noise, list | tuple) else noise
    laws = laws if measured or cells.get("x_err") is not None else "gaussian"
    return measured_rows(_side(X, "x_", cells), laws, X, "x_err")


def regression_rows(
    noise: Any,
    X: Table,
    y: Data,
    y_unit: str | None = None,
    sample_weight: Data = None,
    counts: Data = None,
    groups: Data = None,
    **cells: Data,
) -> Rows:
    """`cells` holds the error bars and the limits."""
    check_names(cells, ROUTED)
    response = read_response(y, y_unit, gaps=True)
    check_same_rows(X, response)
    index = response.index if X.index is None else X.index
    X = replace(X, index=index, coded=X.coded and replace(X.coded, index=index))
    measured = _side(X, "x_", cells).beside(_side(replace(response, index=index), "y_", cells))
    if (err_cov := cells.get("err_cov")) is not None:
        if measured.bars is not None:
            raise ValueError("err_cov covers [X, y], so it cannot be given with x_err or y_err")
        measured = with_covariances(measured, with_response(X, response), err_cov)
    weights = {"sample_weight": sample_weight, "counts": counts, "groups": groups}
    return measured_rows(measured, noise, X, "x_err, y_err or err_cov", **weights)


def read_regression(noise: Any, X: Data, **per_row: Data) -> tuple[Table, Rows]:
    table = read_covariates(X, gaps=True)
    return table, regression_rows(noise, table, **per_row)


def check_regression(X: Table, rows: Rows) -> None:
    """Refuse to fit a column in which nothing was measured."""
    check_measured(rows, [*column_names(X, "x_"), ("y", "y_", "")])


def condition_on_exact(rows: Rows, drawn: Bools) -> Rows:
    """Make covariates of the columns that the model does not draw."""
    if drawn.all():
        return rows
    if rows.marks is not None:
        counted = ~drawn & (rows.weights > 0)[:, None]
        cure = "that column is exact, and has no law to fill it; give it an x_err, or drop the row"
        reject_rows("X", rows.marks.gaps & counted, "a gap (NaN, missing or masked)", cure)
        reject_rows("X", rows.marks.limits & counted, "a limit", "that column was exact in the fit")
    if rows.noise is not None and rows.noise.bars.sds[:, ~drawn].any():
        row, column = np.argwhere(rows.noise.bars.sds * ~drawn)[0]
        if rows.weights[row] > 0:
            raise ValueError(
                f"x_err is not zero at row {row}, column {column}, but that column was exact in "
                "the fit, which therefore has no latent law for it"
            )
    return replace(rows.select(np.flatnonzero(drawn)), covariates=rows.values[:, ~drawn])


def undo_conditioning(rows: Rows, drawn: Bools) -> tuple[Any, Any]:
    """The values of all columns, and their error bars or None."""
    values = np.empty((len(rows), len(drawn)))
    values[:, drawn], values[:, ~drawn] = rows.values, rows.covariates
    if rows.noise is None:
        return values, None
    bars, spread = rows.noise.bars, np.eye(len(drawn))[drawn]
    return values, spread.T @ bars.values @ spread if bars.correlated else bars.values @ spread
