"""Reads a regression's arguments into rows whose columns are X and then y."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.rows import Rows, make_rows
from .._input import ErrorBars, Table, check_same_rows, read_error_bars, read_sds, with_response
from .._typing import Bools, Data
from ..noise._measurement import read_noise
from .base import read_covariates, read_response


def _error_bars(X: Table, y: Table, x_err: Data, y_err: Data, err_cov: Data) -> ErrorBars | None:
    if err_cov is not None:
        if x_err is not None or y_err is not None:
            raise ValueError("err_cov covers [X, y], so it cannot be given with x_err or y_err")
        return read_error_bars(with_response(X, y), None, err_cov)
    if x_err is None and y_err is None:
        return None
    index = y.index if X.index is None else X.index
    coded = X.coded and replace(X.coded, index=index)
    X, y = replace(X, index=index, coded=coded), replace(y, index=index)
    parts = [
        read_sds(name, 0.0 if err is None else err, sample)
        for name, err, sample in (("x_err", x_err, X), ("y_err", y_err, y))
    ]
    n = max(map(len, parts))
    return ErrorBars(np.hstack([np.broadcast_to(part, (n, part.shape[1])) for part in parts]))


def regression_rows(
    noise: Any,
    X: Table,
    y: Data,
    x_err: Data,
    y_err: Data,
    err_cov: Data,
    sample_weight: Data = None,
    y_unit: str | None = None,
) -> Rows:
    response = read_response(y, y_unit)
    check_same_rows(X, response)
    bars = _error_bars(X, response, x_err, y_err, err_cov)
    measurement = read_noise(noise, bars, X.d + 1, "x_err, y_err or err_cov")
    return make_rows(np.hstack([X.values, response.values]), measurement, sample_weight, X)


def read_regression(noise: Any, X: Data, **per_row: Data) -> tuple[Table, Rows]:
    table = read_covariates(X)
    return table, regression_rows(noise, table, **per_row)


def condition_on_exact(rows: Rows, drawn: Bools) -> Rows:
    """Make covariates of the columns that the model does not draw."""
    if drawn.all():
        return rows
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
