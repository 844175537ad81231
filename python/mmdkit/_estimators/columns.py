"""Finds the column of a fit that a user names."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from .._input import check_count


def position(column: Hashable, names: Sequence[Hashable] | None, d: int) -> int:
    """Where a column is, from its name or its position."""
    if not isinstance(column, str):
        return check_count("column", column, -d, d - 1) % d
    if names is None or column not in names:
        have = "no names" if names is None else f"columns {list(names)}"
        raise ValueError(f"column is {column!r}, but the data have {have}")
    return names.index(column)


def positions(name: str, columns: Any, names: Sequence[Hashable] | None, d: int) -> list[int]:
    """The same for one column or several different ones, given through the argument `name`."""
    several = isinstance(columns, Iterable) and not isinstance(columns, str)
    found = [position(column, names, d) for column in (columns if several else [columns])]
    if not found or len(set(found)) < len(found):
        raise ValueError(f"{name} must name at least one column and none twice, not {columns!r}")
    return found
