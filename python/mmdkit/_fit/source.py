"""Where a fit's rows are: in memory, or in the blocks of Dask arrays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._dask import as_rows, is_dask_array
from .._input import Table
from .._typing import Bools, Data, Floats, Ints
from .problem import Objective
from .rows import Rows, sample_positions, sample_size
from .threads import map_chunks

# Checks a fit's arguments, or one block of them, and gives X and the rows.
Reader = Callable[..., tuple[Table, Rows]]
# Makes the objective of some rows, and gives their total weight in it.
Builder = Callable[[Rows], tuple[Objective, float]]


class Source(Protocol):
    @property
    def rows(self) -> Rows | None:
        """All rows in the user's order, if they are in memory."""

    @property
    def n_rows(self) -> int: ...

    @property
    def sample(self) -> Rows:
        """The rows that set the fit up. Their `size` is that of all rows."""

    @property
    def noisy(self) -> Bools:
        """For each column as it was read, whether any row has an error in it."""

    def map(self, change: Callable[[Rows], Rows]) -> "Source":
        """With a change that keeps the rows and their order."""

    def objective(self, build: Builder, in_parts: bool = False) -> Objective | None:
        """The objective of all rows, or None if the sample is all rows.

        `in_parts` lets it be a sum over chunks, which are set up in parallel. SGD cannot use that.
        """


def _noisy(rows: Rows) -> Bools:
    if rows.noise is None:
        return np.zeros(rows.values.shape[1], dtype=bool)
    return np.array([column.any() for column in rows.noise.bars.sds.T])


@dataclass(frozen=True)
class _Sum:
    parts: Callable[[Floats], Sequence[tuple[Floats, float]]]  # each part's terms and weight

    def evaluate(self, theta: Floats, /) -> Floats:
        terms, weights = zip(*self.parts(theta), strict=True)
        return np.asarray(np.average(terms, axis=0, weights=weights))

    def row_terms(self, theta: Floats, /) -> Floats:
        raise TypeError("the terms of single rows come from the sample")


@dataclass(frozen=True)
class _InMemory:
    rows: Rows
    tidy: Rows
    sample: Rows
    noisy: Bools

    @property
    def n_rows(self) -> int:
        return len(self.tidy)

    def map(self, change: Callable[[Rows], Rows]) -> "_InMemory":
        rows = change(self.rows)
        tidy = rows if self.tidy is self.rows else change(self.tidy)
        sample = tidy if self.sample is self.tidy else change(self.sample)
        return _InMemory(rows, tidy, sample, self.noisy)

    def objective(self, build: Builder, in_parts: bool = False) -> Objective | None:
        if self.sample is self.tidy:
            return None
        if not in_parts:
            return build(self.tidy)[0]
        parts = map_chunks(build, self.tidy)
        return _Sum(lambda theta: [(part.evaluate(theta), weight) for part, weight in parts])


def _block_terms(build: Builder, rows: Rows, theta: Floats) -> tuple[Floats, float]:
    objective, weight = build(rows)
    return objective.evaluate(theta), weight


@dataclass(frozen=True)
class _OnDask:
    blocks: list[Any]  # delayed Rows
    n_rows: int
    sample: Rows
    noisy: Bools
    rows: None = None

    def map(self, change: Callable[[Rows], Rows]) -> "_OnDask":
        from dask.delayed import delayed

        blocks = [delayed(change)(block) for block in self.blocks]
        return replace(self, blocks=blocks, sample=change(self.sample))

    def objective(self, build: Builder, in_parts: bool = False) -> Objective:
        from dask.base import compute
        from dask.delayed import delayed

        sent, terms = delayed(build, traverse=False).persist(), delayed(_block_terms)
        return _Sum(lambda theta: compute(*(terms(sent, block, theta) for block in self.blocks)))


def _read_block(read: Reader, first_row: int, arguments: dict[str, Data]) -> Rows:
    """An error names the row of the whole array."""
    try:
        return read(**arguments)[1]
    except ValueError as error:
        message = re.sub(r"(?<=at row )\d+", lambda row: str(first_row + int(row[0])), str(error))
        raise ValueError(message) from None


def _load_dask(read: Reader, arguments: dict[str, Data]) -> tuple[Table, Source]:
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
    noisy, sampled = compute([delayed(_noisy)(block) for block in blocks], sampled)
    table, sample = read(**shared, **sampled)
    sample = replace(sample, weights=np.full(len(sample), n / len(sample)))
    return table, _OnDask(blocks, n, sample, np.any(noisy, axis=0))


def load(read: Reader, **arguments: Data) -> tuple[Table, Source]:
    """Read a fit's arguments, X among them. For Dask arrays, the table holds a sample of X."""
    if is_dask_array(arguments["X"]):
        return _load_dask(read, arguments)
    table, rows = read(**arguments)
    tidy = rows.tidy()
    return table, _InMemory(rows, tidy, tidy.sample(), _noisy(tidy))


def use_exact(obstacle: str | None, source: Source, solver: str) -> bool:
    """`obstacle` says why there is no exact objective, if there is none."""
    if obstacle and solver == "exact":
        raise ValueError(f'solver="exact" has no closed form here: {obstacle}; use solver="sgd"')
    if source.rows is None and (obstacle or solver == "sgd"):
        reason = f"here {obstacle}" if obstacle else 'solver="sgd" was asked for'
        raise ValueError(f"X is a Dask array, which needs the exact solver, but {reason}")
    return not obstacle and solver != "sgd"
