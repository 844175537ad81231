"""Sums over all pairs of rows of Dask arrays, with one task for each pair of chunks."""

import itertools
import math
from collections.abc import Hashable
from typing import Any

from .._dask import is_dask_array, row_blocks
from .._input import read_table
from .._typing import Data
from ..kernels import Kernel
from .sums import BlockSums, sum_between, sum_within

# Tasks grow as the square of the chunks, so more chunks than this are merged.
_MOST_CHUNKS = 64
_MEMORY_CHUNK_ROWS = 2**15


def _checked(name: str, data: Data, min_rows: int) -> tuple[Any, tuple[Hashable, ...] | None]:
    """A float64 Dask array, (n, d), whose chunks are checked as they are read, and column names."""
    import dask.array as da

    if not is_dask_array(data):
        table = read_table(name, data, min_rows=min_rows)
        return da.from_array(table.values, chunks=(_MEMORY_CHUNK_ROWS, -1)), table.columns
    blocks = row_blocks(name, data, min_rows=min_rows)
    d = data.shape[1] if data.ndim == 2 else 1
    rows = da.concatenate([da.from_delayed(b.table.values, (b.n, d), float) for b in blocks])
    if len(blocks) > _MOST_CHUNKS:
        rows = rows.rechunk({0: math.ceil(len(rows) / _MOST_CHUNKS)})
    return rows, None


def read_dask_samples(
    x: Data, y: Data, min_rows: int
) -> tuple[Any, Any, tuple[Hashable, ...] | None]:
    """Two samples, at least one of them a Dask array, as Dask arrays, and their column names."""
    (a, x_names), (b, y_names) = _checked("x", x, min_rows), _checked("y", y, min_rows)
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"y has {b.shape[1]} columns but x has {a.shape[1]}")
    return a, b, x_names or y_names


def dask_block_sums(kernel: Kernel, x: Any, y: Any) -> BlockSums:
    from dask.base import compute
    from dask.delayed import delayed

    within, between, total = (delayed(f, pure=True) for f in (sum_within, sum_between, math.fsum))
    shared = delayed(kernel, traverse=False)
    x_chunks, y_chunks = (rows.to_delayed().ravel() for rows in (x, y))

    def one_sample(chunks: Any) -> Any:
        across = [between(shared, a, b) for a, b in itertools.combinations(chunks, 2)]
        return total([within(shared, chunk) for chunk in chunks] + across)

    both = total([between(shared, a, b) for a, b in itertools.product(x_chunks, y_chunks)])
    return BlockSums(*compute(one_sample(x_chunks), both, one_sample(y_chunks)))
