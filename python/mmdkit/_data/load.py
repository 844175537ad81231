"""Reads a fit's arguments into a dataset."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from .._dask import as_rows, is_dask_array
from .._input import Table
from .._input.containers import unpack
from .._typing import Data, Ints
from .dataset import Dataset, count_incomplete, noisy_columns
from .read import without_enormous_bars
from .rows import Rows, sample_positions, sample_size

# Checks a fit's arguments, or one block of them, and gives X and the rows.
Reader = Callable[..., tuple[Table, Rows]]


def _read_block(read: Reader, first_row: int, arguments: dict[str, Data]) -> Rows:
    """An error names the row of the whole array."""
    try:
        return without_enormous_bars(read(**arguments)[1])
    except ValueError as error:
        message = re.sub(r"(?<=at row )\d+", lambda row: str(first_row + int(row[0])), str(error))
        raise ValueError(message) from None


def _load_dask(read: Reader, arguments: dict[str, Data]) -> tuple[Table, Dataset]:
    from dask.base import compute
    from dask.delayed import delayed

    X = as_rows("X", arguments["X"])
    n, sizes = len(X), X.chunks[0]
    # What is in memory stays there, with its index, units and mask, and is cut to X's blocks.
    lazy, held, shared = {}, {}, {}
    for name, value in arguments.items():
        if is_dask_array(value):
            value = value.copy().compute_chunk_sizes() if np.isnan(value.shape).any() else value
            if value.shape[:1] == (n,):
                lazy[name] = value.rechunk((sizes, *[-1] * (value.ndim - 1)))
                continue
        contents = None if value is None else unpack(name, value)
        if contents is not None and len(contents) == n:
            held[name] = contents
        elif contents and len(contents) not in (1, X.shape[1], X.shape[1] + 1):
            raise ValueError(f"{name} has {len(contents)} rows but X has {n}")
        else:
            shared[name] = contents
    if sample_size(n) == n or arguments.get("groups") is not None:
        return load(read, **compute(lazy)[0], **held, **shared)
    for name in ("sample_weight", "counts"):
        if arguments.get(name) is not None:
            raise ValueError(f"{name} cannot be used with Dask arrays; load the data in memory")

    chunks = {name: array.to_delayed().ravel() for name, array in lazy.items()}
    blocks = []
    for b, (first, end) in enumerate(pairwise(np.cumsum((0, *sizes)).tolist())):
        if end > first:
            given = shared | {name: part.take(slice(first, end)) for name, part in held.items()}
            loaded = {name: chunks[name][b] for name in chunks}
            blocks.append(delayed(_read_block)(partial(read, **given), first, loaded))
    positions: Ints = sample_positions(n, sample_size(n))
    sampled = {name: array[positions] for name, array in lazy.items()}
    noisy, cells, sampled = compute(
        *([delayed(look)(block) for block in blocks] for look in (noisy_columns, count_incomplete)),
        sampled,
    )
    sampled |= {name: part.take(positions) for name, part in held.items()}
    table, sample = read(**shared, **sampled)
    sample = replace(
        without_enormous_bars(sample), weights=np.full(len(sample), n / len(sample)), sampled=True
    )
    return table, Dataset(
        sample, np.any(noisy, axis=0), n, blocks=blocks, incomplete=dict(sum(cells, Counter()))
    )


def load(read: Reader, **arguments: Data) -> tuple[Table, Dataset]:
    """Read a fit's arguments, X among them. For Dask arrays, the table holds a sample of X."""
    if is_dask_array(arguments["X"]):
        return _load_dask(read, arguments)
    table, rows = read(**arguments)
    rows = without_enormous_bars(rows)
    tidy = rows.tidy()
    return table, Dataset(
        tidy.sample(),
        noisy_columns(tidy),
        len(tidy),
        rows,
        tidy,
        incomplete=dict(count_incomplete(rows)),
    )
