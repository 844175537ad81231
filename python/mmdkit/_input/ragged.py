"""Reads rows of different lengths."""

import numpy as np

from .._typing import Data, Floats
from .alignment import check_same_units
from .containers import unpack
from .table import read_vector, table_of


def _pad(name: str, rows: list[Data]) -> list[list[Data]]:
    """Plain lists of one length, with NaN at the ends of the short ones."""
    first = None
    for i, row in enumerate(rows):
        if not isinstance(row, list | tuple):
            table = read_vector(f"{name} (row {i})", row, min_rows=0, gaps=True)
            first = first if first and first.units else table
            check_same_units(table.name, table.units, first.name, first.units)
            rows[i] = table.values[:, 0].tolist()
    width = max(map(len, rows))
    return [[*row, *[np.nan] * (width - len(row))] for row in rows]


def read_ragged(name: str, data: Data, *, min_rows: int = 1) -> Floats:
    """An (n, r) array with NaN for gaps, from a table with gaps or a sequence of sequences."""
    contents = unpack(name, data)
    cells: Data = contents.parts[0].cells if len(contents.parts) == 1 else None
    listed = isinstance(cells, list | tuple) or (getattr(cells, "dtype", None) == np.object_)
    if listed and len(cells) and all(hasattr(row, "__len__") for row in cells):
        contents = unpack(name, _pad(name, list(cells)))
    return table_of(name, contents, min_rows=min_rows, gaps=True).values
