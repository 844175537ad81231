"""Reads a fit's arguments into a dataset."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._dask import as_rows, is_dask_array
from .._input import Table
from .._typing import Data, Ints
from .dataset import Dataset, noisy_columns
from .rows import Rows, sample_positions, sample_size

# Checks a fit's arguments, or one block of them, and gives X and the rows.
Reader = Callable[..., tuple[Table, Rows]]


def _read_block(read: Reader, first_row: int, arguments: dict[str, Data]) -> Rows:
    """An error names the row of the whole array."""
    try:
        return read(**arguments)[1]
    except ValueError as error:
        message = re.sub(r"(?<=at row )\d+", lambda row: str(first_row + int(row[0])), str(error))
        raise ValueError(message) from None


def _load_dask(read: Reader, arguments: dict[str, Data]) -> tuple[Table, Dataset]:
    import dask.array as da
    from dask.base import compute
    from dask.delayed import delayed

    X = as_rows("X", arguments["X"])
    n, sizes = len(X), X.chunks[0]
    per_row = {}
    for name, value in arguments.items():
        if is_dask_array(value) and np.isnan(value.shape).any():
            arguments[name] = value = value.copy().compute_chunk_sizes()
        if np.shape(value)[:1] == (n,):
            array = value if is_dask_array(value) else da.from_array(np.asanyarray(value))
            per_row[name] = array.rechunk((sizes, *[-1] * (array.ndim - 1)))
        elif np.ndim(value) > 0 and len(value) not in (1, X.shape[1], X.shape[1] + 1):
            raise ValueError(f"{name} has {len(value)} rows but X has {n}")
    if sample_size(n) == n:
        return load(read, **compute(arguments)[0])
    if arguments.get("sample_weight") is not None:
        raise ValueError("sample_weight cannot be used with Dask arrays; load the data in memory")

    shared = compute({name: value for name, value in arguments.items() if name not in per_row})[0]
    chunks = {name: array.to_delayed().ravel() for name, array in per_row.items()}
    firsts = np.cumsum((0, *sizes))
    blocks = [
        delayed(_read_block)(read, first, shared | {name: chunks[name][b] for name in chunks})
        for b, first in enumerate(firsts[:-1])
        if sizes[b]
    ]
    positions: Ints = sample_positions(n, sample_size(n))
    sampled = {name: array[positions] for name, array in per_row.items()}
    noisy, sampled = compute([delayed(noisy_columns)(block) for block in blocks], sampled)
    table, sample = read(**shared, **sampled)
    sample = replace(sample, weights=np.full(len(sample), n / len(sample)), sampled=True)
    return table, Dataset(sample, np.any(noisy, axis=0), n, blocks=blocks)


def load(read: Reader, **arguments: Data) -> tuple[Table, Dataset]:
    """Read a fit's arguments, X among them. For Dask arrays, the table holds a sample of X."""
    if is_dask_array(arguments["X"]):
        return _load_dask(read, arguments)
    table, rows = read(**arguments)
    tidy = rows.tidy()
    return table, Dataset(tidy.sample(), noisy_columns(tidy), len(tidy), rows, tidy)
