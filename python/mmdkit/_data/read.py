"""Joins a fit's checked arguments into rows, with their weights and their clusters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._input import (
    ErrorBars,
    Marks,
    Measured,
    Table,
    check_same_rows,
    read_labels,
    read_vector,
    reject_rows,
)
from .._input.marks import GAP, MEASURED, UPPER, with_typical
from .._typing import Data, Floats, Ints
from ..noise._measurement import Noise, read_noise
from .rows import Rows

ENORMOUS = 1e4  # such a bar leaves its cell a part in 1e8 of a precise one's weight


def _non_negative(name: str, weights: Data, X: Table) -> Floats:
    if weights is None:
        return np.ones(X.n)
    table = read_vector(name, weights)
    check_same_rows(X, table)
    reject_rows(name, table.values < 0, "a negative value", "weights must be at least 0")
    if not table.values.any():
        raise ValueError(f"{name} is zero in every row; at least one weight must be non-zero")
    return table.values[:, 0]


def read_counts(counts: Data, X: Table) -> Floats:
    found = _non_negative("counts", counts, X)
    if counts is not None:
        cure = "it counts repeated rows, and relative weights go in sample_weight"
        reject_rows("counts", found != np.round(found), "a fraction", cure)
    return found


def read_groups(groups: Data, X: Table) -> Ints | None:
    """A number for each row's cluster."""
    if groups is None:
        return None
    labels, table = read_labels("groups", groups)
    check_same_rows(X, table)
    labels = labels.ravel()
    return np.unique(labels.astype(str) if labels.dtype == object else labels, return_inverse=True)[
        1
    ]


def make_rows(
    values: Floats,
    noise: Noise | None,
    X: Table,
    sample_weight: Data = None,
    counts: Data = None,
    groups: Data = None,
) -> Rows:
    """Rows without covariates, for the table X. `sample_weight` is relative."""
    weights = units = _non_negative("sample_weight", sample_weight, X)
    if sample_weight is not None:
        weights = units = units / units.max()
    if counts is not None:
        weights = units * read_counts(counts, X)
        if not weights.any():
            raise ValueError("counts is zero in every row that sample_weight gives a weight")
    return Rows(
        values, np.empty((len(values), 0)), noise, weights, units, groups=read_groups(groups, X)
    )


def measured_rows(
    measured: Measured, noise: Any, X: Table, bar_names: str, **weights: Data
) -> Rows:
    """`noise` is the user's law, for error bars that came through the arguments `bar_names`."""
    errors = read_noise(noise, measured.bars, measured.values.shape[1], bar_names)
    return replace(make_rows(measured.values, errors, X, **weights), marks=measured.marks)


def check_measured(rows: Rows, names: Sequence[tuple[str, str, str]]) -> None:
    """Refuse a column in which nothing was measured. Each has the name of its argument, the
    prefix of its masks, and its place in words."""
    if rows.marks is None:
        return
    for (name, prefix, place), kinds in zip(names, rows.marks.kinds.T, strict=True):
        if (kinds == MEASURED).any():
            continue
        if (kinds == GAP).all():
            raise ValueError(f"{name} has only gaps (NaN){place}, from row 0 on; drop that column")
        mask = prefix + ("upper" if (kinds == UPPER).any() else "lower")
        raise ValueError(
            f"{mask} leaves only limits{place}, from row 0 on; a fit needs some measured values too"
        )


def column_names(table: Table, prefix: str = "") -> list[tuple[str, str, str]]:
    """For `check_measured`."""
    places = [f" in column {column!r}" for column in table.columns or range(table.d)]
    return [(table.name, prefix, place * (not table.flat)) for place in places]


def without_enormous_bars(rows: Rows, extent: Floats | None = None) -> Rows:
    """With a gap wherever an error bar dwarfs both its column's scale and its value's distance from
    the centre. `extent`, (2, d), holds the centres and the scales, by default of these rows."""
    if rows.noise is None or (extent is None and not rows.varied_noise):
        return rows
    centres, scales = _extent(rows) if extent is None else extent
    if not (gaps := rows.noise.bars.sds > ENORMOUS * scales).any():
        return rows
    if not (gaps := gaps & (rows.noise.bars.sds > 10 * np.abs(rows.values - centres))).any():
        return rows
    kinds = np.where(gaps, np.int8(GAP), rows.marks.kinds if rows.marks else np.int8(MEASURED))
    bars = rows.noise.bars
    sds = np.broadcast_to(bars.sds, gaps.shape)
    typical, values = with_typical(sds, gaps), with_typical(rows.values, gaps)
    if bars.correlated:
        typical = np.where(
            gaps[:, :, None] | gaps[:, None],
            typical[:, None] ** 2 * np.eye(len(scales)),
            bars.values,
        )
    noise = replace(rows.noise, bars=ErrorBars(typical))
    return replace(
        rows,
        values=values,
        noise=noise,
        marks=Marks(kinds, rows.marks.skews if rows.marks else None),
    )


def _extent(rows: Rows) -> Floats:
    """Of the more precise values. A scale is no less than their error bars."""
    rows = rows.take(slice(0, None, 1 + len(rows) // 500))
    assert rows.noise is not None
    extent = np.tile(np.sort(rows.noise.bars.sds, axis=0)[len(rows) // 20], (2, 1))
    for j, (values, sds) in enumerate(zip(rows.values.T, rows.noise.bars.sds.T, strict=True)):
        precise = np.sort(values[sds <= 3 * extent[1, j]])
        low, middle, high = precise[
            [len(precise) // 20, len(precise) // 2, -1 - len(precise) // 20]
        ]
        extent[:, j] = middle, max(extent[1, j], high - low) or np.inf
    return extent
