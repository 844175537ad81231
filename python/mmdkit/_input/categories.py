"""Matches the levels of categorical columns, and expands them into indicator columns."""

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from .._typing import Floats, Ints
from .cells import Levels, reject_rows, sort_levels
from .containers import MAX_VALUES
from .table import Table

_LEVELS_SHOWN = 8  # in a message


def _label(table: Table, j: int) -> str:
    if table.columns is None:
        return table.name if table.d == 1 else f"{table.name} (column {j})"
    return f"{table.name} (column {table.columns[j]!r})"


def _are_numbers(levels: Levels) -> bool:
    return all(isinstance(level, numbers.Real) for level in levels)


def _translate(codes: Floats, meanings: Sequence[object]) -> Floats:
    """meanings[code], with gaps left as they are."""
    table = np.array([*meanings, np.nan], dtype=np.float64)
    return table[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def _recode_column(table: Table, j: int, wanted: Levels | None, other: str) -> Floats:
    codes, own = table.values[:, j], table.levels[j]
    if own is None:  # numbers may stand for levels such as 1, 2, 3 or False, True
        distinct = np.unique(codes[~np.isnan(codes)])
        codes = np.where(np.isnan(codes), np.nan, np.searchsorted(distinct, codes))
        own = tuple(distinct.tolist())
    if wanted is None:
        if not _are_numbers(own):
            raise ValueError(
                f"{_label(table, j)} holds text or categories, but in {other} it holds numbers"
            )
        return _translate(codes, own)
    position = {level: k for k, level in enumerate(wanted)}
    recoded = _translate(codes, [position.get(level, -1) for level in own])
    if (unseen := recoded < 0).any():
        shown = ", ".join(map(repr, wanted[:_LEVELS_SHOWN])) + ", ..." * (
            len(wanted) > _LEVELS_SHOWN
        )
        what = f"the unseen level {own[int(codes[unseen.argmax()])]!r}"
        reject_rows(_label(table, j), unseen, what, f"{other} has only {shown}")
    return recoded


def recode(table: Table, levels: Sequence[Levels | None], other: str) -> Table:
    """Code a table by the `levels` of `other`, whose columns it has. Refuse unseen levels."""
    if table.levels == tuple(levels):
        return table
    values = table.values.copy()
    for j, (own, wanted) in enumerate(zip(table.levels, levels, strict=True)):
        if own != wanted:
            values[:, j] = _recode_column(table, j, wanted, other)
    return replace(table, values=values, levels=tuple(levels))


def common_levels(first: Table, second: Table) -> tuple[Table, Table]:
    """Code two tables with the same columns by the sorted union of their levels.

    Neither table's order is favoured, so the codes say nothing of which table a row is from.
    A column that is numeric in one table is numeric in both, unless it has only gaps there.
    """
    union: list[Levels | None] = []
    for j in range(first.d):
        coded = [levels for table in (first, second) if (levels := table.levels[j])]
        numeric = not coded or any(
            table.levels[j] is None and not np.isnan(table.values[:, j]).all()
            for table in (first, second)
        )
        union.append(None if numeric else sort_levels(set().union(*coded)))
    return recode(first, union, second.name), recode(second, union, first.name)


def indicator_sources(levels: Sequence[Levels | None], *, drop_first: bool) -> Ints:
    """For each column that `indicators` makes, the column that it comes from."""
    widths = [1 if each is None else len(each) - drop_first for each in levels]
    return np.repeat(np.arange(len(widths)), widths)


def indicator_names(
    columns: Sequence[Hashable], levels: Sequence[Levels | None], *, drop_first: bool
) -> tuple[Hashable, ...]:
    """Names such as `site[Oslo]`. A boolean's single indicator keeps the column's name."""
    names: list[Hashable] = []
    for column, each in zip(columns, levels, strict=True):
        if each is None or (drop_first and len(each) == 2 and each[1] is True):
            names.append(column)
        else:
            names += [f"{column}[{level}]" for level in each[drop_first:]]
    return tuple(names)


def indicators(table: Table, *, drop_first: bool) -> Table:
    """Replace each coded column, in place, by a column of 0 and 1 for each of its levels.

    With `drop_first` the first level is the reference, and has none. A gap is NaN in all of them.
    """
    if not any(table.levels):
        return table
    sources = indicator_sources(table.levels, drop_first=drop_first)
    if table.n * len(sources) > MAX_VALUES:
        j = int(np.bincount(sources).argmax())
        raise ValueError(
            f"{_label(table, j)} has {len(table.levels[j] or ()):,} levels, too many for a column "
            "each; drop it if it identifies rows, or merge its rare levels"
        )
    values = np.take(table.values, sources, axis=1)
    for j, levels in enumerate(table.levels):
        if levels:
            codes = table.values[:, j, None]
            block = values[:, slice(*np.searchsorted(sources, [j, j + 1]))]
            np.equal(
                codes, np.arange(int(drop_first), len(levels)), out=block, where=codes == codes
            )
    columns = table.columns or [table.name] * table.d
    return replace(
        table,
        values=values,
        flat=False,
        columns=indicator_names(columns, table.levels, drop_first=drop_first),
        units=table.units and tuple(table.units[j] for j in sources),
        levels=(),
        coded=table,
    )


def numeric_part(table: Table) -> tuple[Table, Ints, Ints]:
    """The columns that were numeric before `indicators`, and their places before and after it."""
    given = table.given
    before = np.flatnonzero([levels is None for levels in given.levels])
    drop_first = len(indicator_sources(given.levels, drop_first=True)) == table.d
    after = np.searchsorted(indicator_sources(given.levels, drop_first=drop_first), before)
    numeric = replace(
        given,
        values=given.values[:, before],
        columns=given.columns and tuple(given.columns[j] for j in before),
        units=given.units and tuple(given.units[j] for j in before),
        levels=(),
    )
    return numeric, before, after


def with_response(X: Table, y: Table) -> Table:
    """The labels of the columns [X, y], to read their error covariances by. It has no values."""
    return Table(
        "[X, y]",
        np.broadcast_to(np.nan, (X.n, X.d + 1)),
        columns=X.columns and (*X.columns, None),
        index=y.index if X.index is None else X.index,
        units=(X.units or y.units) and (X.units or (None,) * X.d) + (y.units or (None,)),
        levels=(*X.levels, None),
        coded=X.coded and with_response(X.coded, y),
    )
