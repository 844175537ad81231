"""Turns the cells of an array or a column into float64 numbers, or into codes of its levels."""

import math
import numbers
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .._typing import Bools, Data, Floats
from .containers import Part, labelled_rows
from .labels import check_listed_rows

Levels: TypeAlias = tuple[Hashable, ...]

_NOT_NUMBERS = {"U": "text", "S": "text", "T": "text", "M": "dates", "m": "time spans"}
_MISSING_TYPES = ("NoneType", "NAType", "NaTType", "MaskedConstant")
# Text such as "0", "1", "2", "3+" is a set of categories. With more numerals than this, it is a
# measurement that a stray word has kept from being parsed.
_MAX_NUMERALS = 10


def reject_rows(name: str, bad: Bools, what: str, cure: str, first_row: int = 0) -> None:
    """Raise if `bad` holds in any row, with the first such row and the number of others."""
    if not bad.any():
        return
    at = np.unravel_index(int(bad.argmax()), bad.shape)
    where = f" at row {first_row + at[0]}" if at else ""
    if bad.ndim == 2 and bad.shape[1] > 1:
        where += f", column {at[1]}"
    if others := np.count_nonzero(bad.any(axis=tuple(range(1, bad.ndim)))) - 1:
        where += f" and in {others:,} later row{'s' * int(others > 1)}"
    raise ValueError(f"{name} has {what}{where}; {cure}")


def _is_text(value: object) -> bool:
    return isinstance(value, str | bytes)


def _is_word(value: Any) -> bool:
    try:
        return _is_text(value) and math.isnan(float(value))
    except ValueError:
        return True


def _is_missing(value: object) -> bool:
    return type(value).__name__ in _MISSING_TYPES or (
        isinstance(value, numbers.Real) and value != value
    )


def _where(test: Callable[[Any], bool], array: NDArray[Any]) -> Bools:
    return np.fromiter(map(test, array.flat), bool, array.size).reshape(array.shape)


def _array_and_mask(name: str, data: Data, first_row: int) -> tuple[NDArray[Any], Bools | None]:
    check_listed_rows(name, data, first_row)
    masks = []
    if rows := labelled_rows(data):
        masks = [
            getattr(row, "mask", False) if isinstance(row, np.ndarray) else False for row in rows
        ]
        data = [np.asarray(row) for row in rows]
    try:
        array = np.asanyarray(data)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a rectangular array of numbers: {error}") from None
    mask = getattr(array, "mask", None)
    if masks:
        mask = np.array([np.broadcast_to(each, array.shape[1:]) for each in masks])
    if array.dtype.kind in "US" and isinstance(data, list | tuple):  # NumPy made numbers text too
        array = np.asarray(data, dtype=object)
    if mask is None or not mask.any():
        return np.asarray(array), None
    return np.asarray(array), np.broadcast_to(mask, array.shape)


def _reject_text(name: str, objects: NDArray[Any], cure: str, first_row: int) -> None:
    if (text := _where(_is_text, objects)).any():
        # One stray word makes a CSV reader keep a whole column as text, so point at the word.
        reject_rows(name, _where(_is_word, objects), "text", cure, first_row)
        reject_rows(name, text, "text", cure, first_row)


def read_numbers(name: str, data: Data, first_row: int, gaps: bool) -> NDArray[Any]:
    """Real numbers of any type. With `gaps`, masked and missing cells are NaN, and not errors."""
    array, mask = _array_and_mask(name, data, first_row)
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {name} must be real")
    if kind not in "biufO" and not (kind in "UST" and array.size):
        what = _NOT_NUMBERS.get(kind, f"values of type {array.dtype}")
        raise ValueError(f"{name} has {what} at row {first_row}; convert them to numbers")
    if mask is not None:
        if not gaps:
            reject_rows(name, mask, "a masked value", "drop or fill that row", first_row)
        array = np.where(mask, np.nan, array if kind in "biuf" else array.astype(object))
    if kind in "biuf":
        return array
    objects = array.astype(object, copy=False)
    _reject_text(name, objects, "convert it to numbers", first_row)
    missing = _where(_is_missing, objects)
    if not gaps:
        reject_rows(name, missing, "a missing value (NaN)", "drop or fill that row", first_row)
    try:
        return np.where(missing, np.nan, objects).astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} holds something that is not a real number: {error}") from None


def read_label_cells(name: str, data: Data) -> NDArray[Any]:
    """Labels in their own type, of which none may be missing."""
    array, mask = _array_and_mask(name, data, 0)
    cure = "label that row or drop it"
    if mask is not None:
        reject_rows(name, mask, "a masked value, so a missing label,", cure)
    missing = _where(_is_missing, array) if array.dtype == object else array != array
    reject_rows(name, missing, "a missing label (NaN)", cure)
    # A list or a categorical column gives objects, which may all be of one plainer type.
    plain = array.dtype == object and len(set(map(type, array.flat))) == 1
    if plain and isinstance(array.flat[0], numbers.Real):
        return np.array(array.tolist())
    return array


def sort_levels(levels: Any) -> Levels:
    """Numbers by value, then everything else by its text."""
    return tuple(
        sorted(levels, key=lambda v: (0, v) if isinstance(v, numbers.Real) else (1, str(v)))
    )


def read_codes(name: str, part: Part, first_row: int) -> tuple[Floats, Levels] | None:
    """Each cell's position among a column's levels, NaN if it is missing, and those levels.

    None unless the column is categorical, boolean or text. Levels that no row has are left out,
    except that a boolean's are always (False, True).
    """
    array, mask = _array_and_mask(name, part.cells, first_row)
    if array.ndim != 1 or array.dtype.kind not in "bOUST":
        return None
    if array.dtype.kind == "b":
        return np.where(False if mask is None else mask, np.nan, array), (False, True)
    array = np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else array
    objects = array.astype(object)
    if mask is not None:
        objects[mask] = None
    cells = objects.tolist()
    try:
        distinct = dict.fromkeys(cells, np.nan)
    except TypeError:  # cells that hold lists
        return None
    seen = {value for value in distinct if not _is_missing(value)}
    if not seen:
        return None
    if part.categories:
        levels = tuple(value for value in part.categories if value in seen)
    elif all(isinstance(value, bool | np.bool_) for value in seen):
        levels = (False, True)
    elif part.categories is not None or any(map(_is_text, seen)):
        levels = sort_levels(seen)
    else:
        return None
    if part.categories is None:
        words = sum(map(_is_word, levels))
        if len(levels) - words > max(_MAX_NUMERALS, words):
            cure = "it looks numeric, so convert it to numbers, or else to a categorical type"
            _reject_text(name, objects, cure, first_row)
    distinct.update(zip(levels, range(len(levels)), strict=True))
    # A fit stores its levels, so intervals, dates and the like are kept as their text.
    plain = tuple(v if isinstance(v, str | bytes | numbers.Real) else str(v) for v in levels)
    return np.fromiter(map(distinct.__getitem__, cells), np.float64, len(cells)), plain
