"""Makes sure that two arguments mean the same rows, columns and units."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._typing import Data
from .categories import common_levels
from .labels import first_difference, same_unit
from .table import Table, read_mixed, read_table


def check_same_rows(first: Table, *others: Table) -> None:
    """Refuse arguments that should describe the same rows, but differ in length or index."""
    indexed = first
    for other in others:
        for lazy, rest in ((first, other), (other, first)):
            if not lazy.ordered:
                raise ValueError(
                    f"{lazy.name} is a lazy frame, whose rows may come in another order each time "
                    f"it is run, so they cannot be matched with those of {rest.name}; compute or "
                    "collect the frame first, and take both from the result"
                )
        if other.n != first.n:
            raise ValueError(
                f"{other.name} has {other.n} rows but {first.name} has {first.n}; "
                "they must describe the same rows"
            )
        if indexed.index is None:
            indexed = other
        elif (
            other.index is not None
            and (row := first_difference(other.index, indexed.index)) is not None
        ):
            raise ValueError(
                f"the indexes of {other.name} and {indexed.name} disagree at row {row}; "
                f"align them, or pass {other.name}.to_numpy() to match rows by position"
            )


def check_same_units(
    name: str, units: Sequence[Any] | None, other_name: str, other_units: Sequence[Any] | None
) -> None:
    """Refuse columns whose units differ. Bare numbers are taken to be in the other's unit."""
    if units is None or other_units is None:
        return
    for unit, other in zip(units, other_units, strict=True):
        if not same_unit(unit, other):
            raise ValueError(
                f"{name} is in units of '{unit}' but {other_name} is in '{other}'; "
                "convert them to one unit"
            )


def inherit_units(table: Table, units: Sequence[Any] | None, other: str) -> Table:
    """Check a table's units against those of `other`, and give those to its bare columns."""
    check_same_units(table.name, table.units, other, units)
    if units is None or all(unit is None for unit in units):
        return table
    own = table.units or (None,) * table.d
    return replace(
        table, units=tuple(b if a is None else a for a, b in zip(own, units, strict=True))
    )


def align_columns(table: Table, columns: Sequence[Hashable] | None, d: int, other: str) -> Table:
    """Put a table's columns in the order of `other`, which has `d` columns with these names."""
    if table.d != d:
        raise ValueError(f"{table.name} has {table.d} columns but {other} has {d}")
    if columns is None or table.columns is None or table.columns == tuple(columns):
        return table
    if set(table.columns) != set(columns) or len(set(columns)) != d:
        raise ValueError(
            f"{table.name} has columns {list(table.columns)} but {other} has {list(columns)}; "
            "give them the same names, or pass arrays to match columns by position"
        )
    order = [table.columns.index(column) for column in columns]
    return replace(
        table,
        values=np.ascontiguousarray(table.values[:, order]),
        columns=tuple(columns),
        units=table.units and tuple(table.units[j] for j in order),
        levels=tuple(table.levels[j] for j in order),
    )


def match_columns(table: Table, model: Table, name: str) -> Table:
    """The table with its columns in the model's order, if their names and units agree."""
    table = align_columns(table, model.columns, model.d, name)
    check_same_units(table.name, table.units, name, model.units)
    return table


def read_two_samples(
    x: Data, y: Data, *, min_rows: int = 1, names: tuple[str, str] = ("x", "y")
) -> tuple[Table, Table]:
    """Read two samples of the same variables, with the second's columns in the first's order."""
    first = read_table(names[0], x, min_rows=min_rows)
    return first, match_columns(read_table(names[1], y, min_rows=min_rows), first, first.name)


def read_two_mixed(
    x: Data, y: Data, *, min_rows: int = 1, names: tuple[str, str] = ("x", "y"), gaps: bool = False
) -> tuple[Table, Table]:
    """As `read_two_samples`, with categorical columns coded by the levels of both samples."""
    first = read_mixed(names[0], x, min_rows=min_rows, gaps=gaps)
    second = read_mixed(names[1], y, min_rows=min_rows, gaps=gaps)
    return common_levels(first, match_columns(second, first, first.name))
