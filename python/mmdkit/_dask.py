"""Reads Dask arrays block by block. Dask is optional, and is imported only once one turns up."""

from typing import Any, NamedTuple

import numpy as np

from ._input import read_table
from ._input.containers import is_dask_array as is_dask_array


class RowBlock(NamedTuple):
    table: Any  # a delayed Table, checked when it is computed
    first_row: int
    n: int


def as_rows(name: str, array: Any, *, min_rows: int = 1) -> Any:
    """A Dask array as (n, d), with known chunk sizes and whole rows in each chunk."""
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(f"{name} has shape {array.shape}; it must be (n,) or (n, d)")
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()  # it works in place
    if len(array) < min_rows:
        raise ValueError(
            f"{name} has too few rows (n_samples={len(array)}); it needs at least {min_rows}"
        )
    return array[:, None] if array.ndim == 1 else array.rechunk({1: -1})


def row_blocks(name: str, array: Any, *, min_rows: int = 1) -> list[RowBlock]:
    """The non-empty row blocks of a Dask array, in order. Errors name rows of the whole array."""
    from dask.delayed import delayed

    rows = as_rows(name, array, min_rows=min_rows)
    read = delayed(read_table, pure=True)
    blocks, first_row = [], 0
    for chunk, n in zip(rows.to_delayed().ravel(), rows.chunks[0], strict=True):
        if n:
            blocks.append(RowBlock(read(name, chunk, first_row=first_row), first_row, n))
        first_row += n
    return blocks
