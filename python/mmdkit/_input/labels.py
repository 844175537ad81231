"""Compares the units and labels that containers carry beside their numbers."""

from typing import Any

from .._typing import Data
from .containers import is_dask_array, is_lazy_frame, is_pandas, labelled_rows, unit_of, unpack


def unit_names(units: tuple[Any, ...] | None) -> tuple[str | None, ...] | None:
    """Units as text, for an object that may be pickled to keep."""
    return units and tuple(None if unit is None else str(unit) for unit in units)


def unit_of_vector(name: str, data: Data) -> str | None:
    """The unit of an argument of one column, as text. Nothing lazy is computed: it has none."""
    if data is None or is_dask_array(data) or is_lazy_frame(data):
        return None
    unit = unpack(name, data).parts[0].unit
    return None if unit is None else str(unit)


def same_unit(unit: Any, other: Any) -> bool:
    """A bare number fits any unit. Text is compared too, as not every unit's name parses."""
    return unit is None or other is None or str(unit) == str(other) or bool(unit == other)


def first_difference(index: Any, other: Any) -> int | None:
    """The first row at which two pandas indexes differ in value, not just in type."""
    if index.equals(other):
        return None
    pairs = enumerate(zip(index.tolist(), other.tolist(), strict=True))
    # A missing label equals nothing, not even itself, but it prints the same.
    return next((i for i, (a, b) in pairs if {a} != {b} and repr(a) != repr(b)), None)


def check_listed_rows(name: str, data: Data, first_row: int) -> None:
    """Refuse a list whose rows differ in their units, or in the labels of their entries."""
    rows = labelled_rows(data)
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
