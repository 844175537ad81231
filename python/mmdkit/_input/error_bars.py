"""Reads standard deviations and error covariances."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._typing import Bools, Data, Floats, Ints
from .alignment import align_columns, check_same_rows, check_same_units
from .categories import numeric_part
from .containers import Contents, unpack
from .table import Table, array_of, read_scalar_or_table, reject_non_finite, reject_rows

# Slack for asymmetry and negative eigenvalues of a correlation matrix, wide enough for float32.
_ROUNDING = 1e-6
_CHECKED_VALUES = 2**15  # of covariances at a time, so that the temporaries stay in cache


@dataclass(frozen=True)
class ErrorBars:
    """Standard deviations, (rows, d), or covariances, (rows, d, d). One row stands for all."""

    values: Floats

    @property
    def correlated(self) -> bool:
        return self.values.ndim == 3

    @property
    def sds(self) -> Floats:
        """(rows, d)."""
        return np.sqrt(np.einsum("ijj->ij", self.values)) if self.correlated else self.values

    @property
    def covariances(self) -> Floats:
        """(rows, d, d)."""
        if self.correlated:
            return self.values
        return self.values[:, :, None] ** 2 * np.eye(self.values.shape[1])

    @property
    def roots(self) -> Floats:
        """What multiplies standard draws: the sds, or the covariances' symmetric square roots."""
        if not self.correlated:
            return self.values
        eigenvalues, vectors = np.linalg.eigh(self.values)
        scaled = vectors * np.sqrt(np.maximum(eigenvalues, 0))[:, None, :]
        return np.asarray(scaled @ vectors.transpose(0, 2, 1))

    def take(self, rows: Ints | Bools | slice) -> "ErrorBars":
        return self if len(self.values) == 1 else ErrorBars(self.values[rows])

    def select(self, columns: Ints) -> "ErrorBars":
        values = self.values[:, columns]
        return ErrorBars(values[:, :, columns] if self.correlated else values)


def read_sds(name: str, err: Data, sample: Table) -> Floats:
    """Checked standard deviations for `sample`, as (n, d) or (1, d)."""
    table, scalar = read_scalar_or_table(name, err)
    sds = arranged_sds(table, scalar, sample)
    reject_rows(name, table.values < 0, "a negative value", "error bars are standard deviations")
    return sds


def arranged_sds(table: Table, scalar: bool, sample: Table) -> Floats:
    """In the columns of `sample`, whatever their values.

    Columns that carry the sample's names are matched by name, and others by position. Indicators
    are exact: `table` is for the numeric columns, or for all that the user gave, with zeros.
    """
    if sample.coded is None:
        return _sds(table, scalar, sample)
    numeric, before, after = numeric_part(sample)
    if table.d == sample.coded.d > 1 or numeric.d == 0:
        sds = _sds(table, scalar, sample.coded)
        _check_exact(table.name, sds, sample.coded)
        sds = sds[:, before]
    else:
        sds = _sds(table, scalar, replace(numeric, name=f"the numeric part of {sample.name}"))
    spread = np.zeros((len(sds), sample.d))
    spread[:, after] = sds
    return spread


def _check_exact(name: str, spreads: Floats, coded: Table) -> None:
    for j, levels in enumerate(coded.levels):
        if levels:
            what = f"an error for the categorical column {(coded.columns or range(coded.d))[j]!r}"
            reject_rows(name, spreads[:, j] > 0, what, "such columns are exact, so make it 0")


def _sds(table: Table, scalar: bool, sample: Table) -> Floats:
    name = table.name
    if table.d not in (1, sample.d):
        raise ValueError(
            f"{name} has shape {table.values.shape} but {sample.name} has {sample.d} column(s); "
            "give a scalar, (n,), (n, d) or (1, d)"
        )
    if table.flat and not scalar and table.n != sample.n:
        raise ValueError(
            f"{name} has {table.n} values but {sample.name} has {sample.n} rows; a "
            f"one-dimensional {name} holds one value a row, so use shape (1, d) for one a column"
        )
    if table.n > 1:
        check_same_rows(sample, table)
    if table.d == sample.d:
        table = _match_names(table, sample)
    elif table.columns and table.columns[0] in (sample.columns or ()) and table.columns != (0,):
        raise ValueError(
            f"{name} has only the column {table.columns[0]!r}, of {list(sample.columns or ())}; "
            "add the others, with zeros if they are exact"
        )
    units = table.units and table.units * (sample.d // table.d)
    check_same_units(name, _of_differences(units), sample.name, _of_differences(sample.units))
    return np.broadcast_to(table.values, (table.n, sample.d))


def _of_differences(units: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    """The error of an AB magnitude is in plain magnitudes, and likewise for dex."""
    return units and tuple(
        re.sub(r"^(mag|dex|dB)\(.*\)$", r"\1", unit)
        if isinstance(unit, str)
        else getattr(unit, "function_unit", unit)
        for unit in units
    )


def _shared_start(labels: list[str]) -> int:
    return [*(len(set(letters)) > 1 for letters in zip(*labels, strict=False)), True].index(True)


def _stems(labels: list[str]) -> list[str]:
    """What is left of each label without the start and the end that all share."""
    start = _shared_start(labels)
    end = _shared_start([label[start:][::-1] for label in labels])
    return [label[start : len(label) - end] for label in labels]


def _in_another_order(labels: list[str], names: list[str]) -> bool:
    if set(_stems(labels)) == set(_stems(names)):
        return _stems(labels) != _stems(names)
    in_order = all(name in label for name, label in zip(names, labels, strict=True))
    meant = [max((n for n in names if n in label), key=len, default=None) for label in labels]
    return not in_order and set(meant) == set(names)


def _match_names(errors: Table, sample: Table) -> Table:
    """Align by name where names tell, and refuse names like `b_err, a_err` for columns `a, b`."""
    if errors.columns is None or sample.columns is None or sample.d == 1:
        return errors
    if set(errors.columns) & set(sample.columns):
        return align_columns(errors, sample.columns, sample.d, sample.name)
    names = [str(column) for column in sample.columns]
    labels = [str(column) for column in errors.columns]
    if _in_another_order([label.lower() for label in labels], [name.lower() for name in names]):
        raise ValueError(
            f"{errors.name} has columns {labels}, in another order than {sample.name}'s {names}; "
            "reorder them"
        )
    return errors


def _order_covariance(values: Floats, contents: Contents, sample: Table) -> Floats:
    """Put a labelled (d, d) matrix in the order of the sample's columns, where labels tell."""
    labels, names = contents.columns, sample.columns
    if labels is None or values.shape != (sample.d, sample.d):
        return values
    if contents.index is not None and len(set(contents.index) & set(labels)) == sample.d:
        values = values[[list(contents.index).index(label) for label in labels]]
    if names is None:
        return values
    if len(set(labels) & set(names)) == sample.d:
        order = [labels.index(name) for name in names]
        return values[np.ix_(order, order)]
    if any(label in names and label != name for label, name in zip(labels, names, strict=True)):
        raise ValueError(
            f"err_cov has columns {list(labels)}, in another order than {sample.name}; reorder them"
        )
    return values


def _indefinite(correlations: Floats) -> Bools:
    """Which of these (d, d, rows) matrices have an eigenvalue below −d times the slack."""
    d = len(correlations)
    shifted = correlations.transpose(2, 0, 1) + d * _ROUNDING * np.eye(d)
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:  # it does not say which
        return np.asarray(np.linalg.eigvalsh(shifted)[:, 0] < 0)
    return np.zeros(len(shifted), dtype=bool)


def _faults(covariances: Floats) -> Bools:
    """(4, rows): a negative variance; asymmetry; indefiniteness; asymmetry from rounding."""
    values = covariances.transpose(1, 2, 0).copy()  # rows last, to make NumPy's inner loops long
    variances = np.einsum("jji->ji", values)
    # Judged as correlations, so that columns in very different units are all checked.
    sds = np.sqrt(np.abs(variances))
    bound, size = sds[:, None] * sds, np.abs(values)
    asymmetry = np.abs(values - values.transpose(1, 0, 2))
    indefinite = (size > (1 + _ROUNDING) * bound).any(axis=(0, 1))
    if len(values) > 2 and not indefinite.all():
        usable = (bound > 0) & ~indefinite
        indefinite |= _indefinite(np.divide(values, bound, out=np.zeros_like(size), where=usable))
    inexact = asymmetric = asymmetry.any(axis=(0, 1))
    if inexact.any():
        asymmetric = (asymmetry > _ROUNDING * np.maximum(bound, size)).any(axis=(0, 1))
    return np.array([(variances < 0).any(axis=0), asymmetric, indefinite, inexact])


def _covariances(values: Floats, contents: Contents, sample: Table) -> Floats:
    """As (n, d, d) or (1, d, d)."""
    n, d = sample.n, sample.d
    if not contents.by_column and not isinstance(unit := contents.parts[0].unit, str | None):
        units = _of_differences(sample.units)
        squares = units and [None if isinstance(u, str | None) else u**2 for u in units]
        check_same_units("err_cov", [unit] * d, f"the square of {sample.name}", squares)
    values = _order_covariance(values, contents, sample)
    if values.shape not in ((n, d, d), (1, d, d), (d, d)):
        raise ValueError(
            f"err_cov has shape {values.shape}; it must be {(n, d, d)} or {(d, d)} for these data"
        )
    if values.ndim == 3 and len(values) > 1:
        check_same_rows(sample, Table("err_cov", values[:, 0], index=contents.index))
    return values.reshape(-1, d, d)


def checked_covariances(values: Floats) -> ErrorBars:
    """Finite matrices, which must be symmetric and positive semi-definite."""
    blocks = np.array_split(values, min(values.size // _CHECKED_VALUES, len(values)) or 1)
    negative, asymmetric, indefinite, inexact = np.hstack([_faults(block) for block in blocks])
    cure = "each matrix must be symmetric and positive semi-definite"
    reject_rows("err_cov", negative, "a negative variance", cure)
    reject_rows("err_cov", asymmetric, "an asymmetric matrix", cure)
    reject_rows("err_cov", indefinite, "a matrix that is not positive semi-definite", cure)
    return ErrorBars((values + values.transpose(0, 2, 1)) / 2 if inexact.any() else values)


def read_error_bars(
    sample: Table, err: Data, err_cov: Data = None, *, name: str = "err"
) -> ErrorBars | None:
    """The error bars of `sample`, or None if it has none."""
    if err is not None and err_cov is not None:
        raise ValueError(f"{name} and err_cov were both given; put all the errors in one of them")
    if err is not None:
        return ErrorBars(read_sds(name, err, sample))
    if err_cov is None:
        return None
    values = arranged_covariances(sample, err_cov)
    reject_non_finite("err_cov", values)
    return checked_covariances(values)


def arranged_covariances(sample: Table, err_cov: Data) -> Floats:
    """In the columns of `sample`, whatever their values."""
    contents = unpack("err_cov", err_cov)
    values = array_of("err_cov", contents, check_finite=False, gaps=True)
    if sample.coded is None:
        return _covariances(values, contents, sample)
    numeric, before, after = numeric_part(sample)
    if values.shape[-1:] == (numeric.d,):
        values = _covariances(values, contents, numeric)
    else:
        values = _covariances(values, contents, sample.coded)
        _check_exact("err_cov", np.einsum("ijj->ij", values), sample.coded)
        values = values[:, before[:, None], before]
    spread = np.zeros((len(values), sample.d, sample.d))
    spread[:, after[:, None], after] = values
    return spread
