"""Turns what users hold into float64 arrays, and keeps the labels needed to match them up."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from .._typing import Bools, Data, Floats
from .labels import check_listed_rows, column_names, is_pandas, mask_of, split_columns, units_of

MAX_VALUES = 2**32  # 32 GiB as float64
_NOT_NUMBERS = {"U": "text", "S": "text", "T": "text", "M": "dates", "m": "time spans"}


@dataclass(frozen=True)
class Table:
    """A checked sample. `values` may be the user's own memory: never write to it or keep it."""

    name: str
    values: Floats  # (n, d), C order, finite
    flat: bool = False  # it came as (n,)
    columns: tuple[Hashable, ...] | None = None
    index: Any = None  # a pandas index
    units: tuple[Any, ...] | None = None  # one unit, or None, for each column

    @property
    def n(self) -> int:
        return int(self.values.shape[0])

    @property
    def d(self) -> int:
        return int(self.values.shape[1])


def reject_rows(name: str, bad: Bools, what: str, cure: str, first_row: int = 0) -> None:
    """Raise for the first row in which `bad` holds."""
    if not bad.any():
        return
    at = np.unravel_index(int(bad.argmax()), bad.shape)
    where = f" at row {first_row + at[0]}" if at else ""
    if bad.ndim == 2 and bad.shape[1] > 1:
        where += f", column {at[1]}"
    raise ValueError(f"{name} has {what}{where}; {cure}")


def count_rows(data: Data) -> int:
    """How many rows `data` has, without converting it. Zero if it has no length."""
    try:
        return len(data)
    except TypeError:
        return 0


def _check_size(name: str, data: Data, names: tuple[Hashable, ...] | None) -> None:
    size = count_rows(data) * len(names) if names else math.prod(getattr(data, "shape", ()))
    if size > MAX_VALUES:
        raise ValueError(
            f"{name} holds {size:,} numbers, over the limit of {MAX_VALUES:,} for one array in "
            "memory; use a Dask array, linear_mmd_test, or StreamingMMD with smaller chunks"
        )


def _is_word(value: object) -> bool:
    try:
        return isinstance(value, str | bytes) and math.isnan(float(value))
    except ValueError:
        return True


def _from_objects(name: str, array: Any, first_row: int) -> Floats:
    def where(test: Any) -> Bools:
        return np.asarray(np.frompyfunc(test, 1, 1)(array), dtype=bool)

    text = where(lambda value: isinstance(value, str | bytes))
    if text.any():
        # One stray word makes a CSV reader keep a whole column as text, so point at the word.
        reject_rows(name, where(_is_word), "text", "convert it to numbers", first_row)
        reject_rows(name, text, "text", "convert it to numbers", first_row)
    missing = where(lambda value: type(value).__name__ in ("NoneType", "NAType", "MaskedConstant"))
    reject_rows(name, missing, "a missing value (NaN)", "drop or fill that row", first_row)
    try:
        return np.asarray(array, dtype=np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} holds something that is not a real number: {error}") from None


def _numbers(name: str, data: Data, first_row: int) -> Floats:
    if (mask := mask_of(data)) is not None:
        reject_rows(name, mask, "a masked value", "drop or fill that row", first_row)
    check_listed_rows(name, data, first_row)
    try:
        array = np.asarray(data)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if kind == "O" or (kind in "UST" and array.size):
        return _from_objects(name, np.asarray(data, dtype=object), first_row)
    if kind not in "biuf":
        what = _NOT_NUMBERS.get(kind, f"values of type {array.dtype}")
        raise ValueError(f"{name} has {what} at row {first_row}; convert them to numbers")
    return np.asarray(array, dtype=np.float64)


def read_array(name: str, data: Data, first_row: int = 0, *, check_finite: bool = True) -> Floats:
    """Finite float64 values in C order, of any shape."""
    if data is None:
        raise ValueError(f"{name} is None; it must hold numbers")
    if scipy.sparse.issparse(data):
        raise TypeError(f"{name} is sparse; pass a dense array, such as {name}.toarray()")
    names = column_names(data)
    _check_size(name, data, names)
    if names:
        labels = [f"{name} (column {column!r})" for column in names]
        pairs = zip(labels, split_columns(data, names), strict=True)
        columns = [_numbers(label, column, first_row) for label, column in pairs]
        if any(column.ndim != 1 for column in columns):
            raise ValueError(f"{name} has a column that holds arrays; give each entry a column")
        values = np.column_stack(columns)
    else:
        values = np.require(_numbers(name, data, first_row), requirements=["C", "A"])
    # The extremes show a NaN or an infinity without a temporary as large as the data.
    if check_finite and values.size and not np.isfinite([values.min(), values.max()]).all():
        reject_rows(name, np.isnan(values), "a NaN", "drop or fill that row", first_row)
        reject_rows(name, np.isinf(values), "an infinite value", "drop that row", first_row)
    return values


def read_table(
    name: str, data: Data, *, min_rows: int = 1, first_row: int = 0, check_finite: bool = True
) -> Table:
    """Read an (n,) or (n, d) sample.

    `first_row` is the number that messages give its first row. A caller that turns
    `check_finite` off must find NaN and infinity itself.
    """
    values = read_array(name, data, first_row, check_finite=check_finite)
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} has shape {values.shape}; it must be (n,) or (n, d)")
    flat = values.ndim == 1
    values = values[:, None] if flat else values
    n, d = values.shape
    if d == 0:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={values.shape}) while a minimum of 1 is required."
        )
    if n < min_rows:
        raise ValueError(f"{name} has too few rows (n_samples={n}); it needs at least {min_rows}")
    index = data.index if is_pandas(data) else None
    return Table(name, values, flat, column_names(data), index, units_of(data, d))


def read_vector(name: str, data: Data, *, min_rows: int = 1) -> Table:
    """Read one value a row."""
    table = read_table(name, data, min_rows=min_rows)
    if table.d != 1:
        raise ValueError(f"{name} has shape {table.values.shape}; it must hold one value a row")
    return table
