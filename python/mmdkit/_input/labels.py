"""Finds the column names, units and masks that containers carry beside their numbers."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._typing import Bools, Data


def is_pandas(data: Data) -> bool:
    # astropy's Table has an `iloc` too, which raises when it is looked up.
    return hasattr(type(data), "iloc") and hasattr(type(data), "axes")


def column_names(data: Data) -> tuple[Hashable, ...] | None:
    """The names in a data frame, an astropy or Arrow table, or a structured array."""
    fields = getattr(getattr(data, "dtype", None), "names", None)
    if fields is not None:
        return tuple(fields)
    if is_pandas(data) and data.ndim == 1:  # a Series offers its labels as attributes
        return None
    names = getattr(data, "column_names" if hasattr(data, "num_rows") else "columns", None)
    return None if names is None else tuple(names)


def split_columns(data: Data, names: tuple[Hashable, ...]) -> list[Any]:
    if is_pandas(data):
        return [data.iloc[:, j] for j in range(len(names))]
    return [data[name] for name in names]


def _labelled_rows(data: Data) -> list[Any]:
    """The rows of a list, if some are containers whose labels NumPy would silently drop."""
    if not isinstance(data, list | tuple):
        return []
    kinds = set(map(type, data)) - {np.ndarray}
    labelled = any(
        hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds
    )
    return list(data) if labelled else []


def mask_of(data: Data) -> Bools | None:
    if isinstance(data, np.ndarray):
        mask = getattr(data, "mask", None)
        return None if mask is None else np.broadcast_to(mask, data.shape)
    rows = _labelled_rows(data)
    return np.array([np.any(mask_of(row)) for row in rows], dtype=bool) if rows else None


def unit_of(data: Data) -> Any:
    """astropy calls it `unit`; pint, unyt and xarray call it `units`."""
    if is_pandas(data):
        return None
    if rows := _labelled_rows(data):
        return unit_of(rows[0])
    unit = getattr(data, "unit", None)
    return getattr(data, "units", None) if unit is None else unit


def units_of(data: Data, d: int) -> tuple[Any, ...] | None:
    """The unit of each column, if any has one."""
    if is_pandas(data):
        return None
    names = column_names(data)
    units = tuple(map(unit_of, split_columns(data, names))) if names else (unit_of(data),) * d
    return None if all(unit is None for unit in units) else units


def unit_names(units: tuple[Any, ...] | None) -> tuple[str | None, ...] | None:
    """Units as text, for an object that may be pickled to keep."""
    return units and tuple(None if unit is None else str(unit) for unit in units)


def same_unit(unit: Any, other: Any) -> bool:
    """A bare number fits any unit. Text is compared too, as not every unit's name parses."""
    return unit is None or other is None or str(unit) == str(other) or bool(unit == other)


def check_listed_rows(name: str, data: Data, first_row: int) -> None:
    """Refuse a list whose rows differ in their units, or in the labels of their entries."""
    rows = _labelled_rows(data)
    for i, row in enumerate(rows[1:], first_row + 1):
        unit, first = unit_of(row), unit_of(rows[0])
        if (unit is None) != (first is None) or not same_unit(unit, first):
            raise ValueError(
                f"{name} is in units of '{unit}' at row {i}, but begins in '{first}'; "
                "convert it to one unit"
            )
        if is_pandas(row) and is_pandas(rows[0]) and not row.index.equals(rows[0].index):
            raise ValueError(
                f"{name} has other labels at row {i} than in its first; pass pd.DataFrame({name})"
            )
