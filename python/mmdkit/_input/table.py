"""Turns what users hold into float64 arrays, and keeps the labels needed to match them up."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._typing import Data, Floats
from .cells import Levels, read_codes, read_label_cells, read_numbers
from .cells import reject_rows as reject_rows
from .containers import Contents, unpack

# Columns are interleaved this many rows at a time, so that the rows being written stay in cache.
_STACKED_ROWS = 4096


@dataclass(frozen=True)
class Table:
    """A checked sample. `values` may be the user's own memory: never write to it or keep it."""

    name: str
    values: Floats  # (n, d), C order, finite apart from gaps that were asked for
    flat: bool = False  # it came as (n,)
    columns: tuple[Hashable, ...] | None = None
    index: Any = None  # a pandas index
    units: tuple[Any, ...] | None = None  # one unit, or None, for each column
    # For each column, None if it is numeric, or else the levels whose positions `values` holds.
    levels: tuple[Levels | None, ...] = ()
    ordered: bool = True  # False if it came from a query whose rows have no fixed order
    coded: "Table | None" = None  # the table that this one's indicator columns were made from

    def __post_init__(self) -> None:
        if not any(self.levels):
            object.__setattr__(self, "levels", (None,) * self.d)

    @property
    def n(self) -> int:
        return int(self.values.shape[0])

    @property
    def d(self) -> int:
        return int(self.values.shape[1])

    @property
    def given(self) -> "Table":
        """With the columns that the user gave, before any became indicators."""
        return self.coded or self


def _stack(name: str, columns: list[NDArray[Any]]) -> Floats:
    if any(column.ndim != 1 for column in columns):
        raise ValueError(f"{name} has a column that holds arrays; give each entry a column")
    values = np.empty((len(columns[0]) if columns else 0, len(columns)))
    for start in range(0, len(values), _STACKED_ROWS):
        rows = slice(start, start + _STACKED_ROWS)
        values[rows] = np.array([column[rows] for column in columns], dtype=np.float64).T
    return values


def _convert(
    name: str, contents: Contents, first_row: int, *, gaps: bool = False, mixed: bool = False
) -> tuple[Floats, tuple[Levels | None, ...]]:
    named = contents.by_column and contents.columns is not None
    labels = [f"{name} (column {c!r})" for c in contents.columns or ()] if named else [name]
    arrays, levels = [], []
    for label, part in zip(labels, contents.parts, strict=True):
        coded = read_codes(label, part, first_row) if mixed and contents.by_column else None
        arrays.append(coded[0] if coded else read_numbers(label, part.cells, first_row, gaps))
        levels.append(coded[1] if coded else None)
    values = _stack(name, arrays) if named else np.require(arrays[0], np.float64, ["C", "A"])
    return values, tuple(levels)


def reject_non_finite(name: str, values: Floats, first_row: int = 0, gaps: bool = False) -> None:
    # One pass and no temporary: a sum is finite only if all its terms are.
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(values.sum()):
            return
    if not gaps:
        reject_rows(name, np.isnan(values), "a NaN", "drop or fill that row", first_row)
    reject_rows(name, np.isinf(values), "an infinite value", "drop that row", first_row)


def array_of(
    name: str, contents: Contents, *, check_finite: bool = True, gaps: bool = False
) -> Floats:
    """`read_array`, for a container that is already unpacked."""
    values, _ = _convert(name, contents, 0, gaps=gaps)
    if check_finite:
        reject_non_finite(name, values, 0)
    return values


def read_array(name: str, data: Data, *, check_finite: bool = True) -> Floats:
    """Finite float64 values in C order, of any shape."""
    return array_of(name, unpack(name, data), check_finite=check_finite)


def _labelled(
    name: str, contents: Contents, values: Floats, levels: tuple[Levels | None, ...], min_rows: int
) -> Table:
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
    units = tuple(part.unit for part in contents.parts) * (d // len(contents.parts))
    known = units if any(unit is not None for unit in units) else None
    return Table(
        name, values, flat, contents.columns, contents.index, known, levels, contents.ordered
    )


def table_of(
    name: str, contents: Contents, *, min_rows: int, gaps: bool, mixed: bool = False
) -> Table:
    """`read_table` or `read_mixed`, for a container that is already unpacked."""
    values, levels = _convert(name, contents, 0, gaps=gaps, mixed=mixed)
    reject_non_finite(name, values, 0, gaps)
    return _labelled(name, contents, values, levels, min_rows)


def read_table(
    name: str,
    data: Data,
    *,
    min_rows: int = 1,
    first_row: int = 0,
    check_finite: bool = True,
    gaps: bool = False,
) -> Table:
    """Read an (n,) or (n, d) sample of numbers.

    `first_row` is the number that messages give its first row. A caller that turns
    `check_finite` off must find NaN and infinity itself. With `gaps`, missing cells are NaN.
    """
    contents = unpack(name, data)
    values, levels = _convert(name, contents, first_row, gaps=gaps)
    if check_finite:
        reject_non_finite(name, values, first_row, gaps)
    return _labelled(name, contents, values, levels, min_rows)


def read_mixed(name: str, data: Data, *, gaps: bool = False, min_rows: int = 1) -> Table:
    """As `read_table`, but a frame's categorical, boolean and text columns come as codes."""
    return table_of(name, unpack(name, data), min_rows=min_rows, gaps=gaps, mixed=True)


def read_scalar_or_table(name: str, data: Data, *, check_finite: bool = True) -> tuple[Table, bool]:
    """As `read_table`, but a scalar is read as one row. Also says whether it was one."""
    contents = unpack(name, data)
    values = array_of(name, contents, check_finite=check_finite, gaps=not check_finite)
    return _labelled(name, contents, np.atleast_1d(values), (), 1), values.ndim == 0


def read_vector(name: str, data: Data, *, min_rows: int = 1, gaps: bool = False) -> Table:
    """Read one value a row."""
    table = read_table(name, data, min_rows=min_rows, gaps=gaps)
    if table.d != 1:
        raise ValueError(f"{name} has shape {table.values.shape}; it must hold one value a row")
    return table


def read_labels(name: str, data: Data) -> tuple[NDArray[Any], Table]:
    """One class or group a row, as (n,) or (n, 1), and a table of no columns for its rows."""
    contents = unpack(name, data)
    if len(contents.parts) != 1:
        raise ValueError(f"{name} has {len(contents.parts)} columns; it must hold one label a row")
    labels = read_label_cells(name, contents.parts[0].cells)
    if labels.ndim == 0 or labels.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has shape {labels.shape}; it must hold one label a row")
    rows = Table(name, np.empty((len(labels), 0)), index=contents.index, ordered=contents.ordered)
    return labels, rows
