"""Reads the arguments of a fit to the columns of one table."""

from typing import Any

from .._data.read import measured_rows
from .._data.rows import Rows
from .._input import Table, read_columns
from .._typing import Data
from .base import check_names

ROUTED = dict.fromkeys(("err", "err_cov", "err_plus", "upper", "lower"), True)


def density_rows(
    noise: Any,
    X: Table,
    sample_weight: Data = None,
    counts: Data = None,
    groups: Data = None,
    **cells: Data,
) -> Rows:
    """`cells` holds the error bars and the limits."""
    check_names(cells, ROUTED)
    weights = {"sample_weight": sample_weight, "counts": counts, "groups": groups}
    return measured_rows(read_columns(X, **cells), noise, X, "err or err_cov", **weights)
