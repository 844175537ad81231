"""Two Dask arrays, paired through Dask's shuffle. Only moments and a few pilot rows come back."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

from .. import _core
from .._dask import as_rows, is_dask_array, row_blocks
from .._input import Table, read_table
from .._typing import Data, Floats
from ..kernels import Kernel
from .backlog import Schema, conform
from .moments import Moments, Summer, add_moments

# Dask's shuffle holds its index on the client, so one graph takes at most this many rows.
_ROUND_ROWS = 2**23
# Dask's shuffle numbers the rows of a new chunk in a type that only fits the old chunks' lengths.
# So the longest chunk given to it has at least this many rows, and none asked of it is longer.
_FEWEST_CHUNK_ROWS = 4096


def _moments(x: Data, y: Data, kernels: Sequence[Kernel], block_size: int) -> Moments:
    first, second = read_table("x", x), read_table("y", y)
    return Summer(kernels, first.d, block_size)(first.values, second.values)[0]


class ShuffledDaskArrays:
    """A `ShuffledPair` in the same order as `ShuffledArrays` gives for the same seeds."""

    def __init__(self, x: Data, y: Data, seeds: Sequence[int], min_rows: int) -> None:
        import dask.array

        self._arrays, self._checks, self._seeds = [], [], seeds
        schema: Schema | None = None
        for name, data in zip("xy", (x, y), strict=True):
            if is_dask_array(data):
                rows = as_rows(name, data, min_rows=min_rows)
                self._checks += [block.table.n for block in row_blocks(name, rows)]
                # Shuffling fails on empty chunks.
                rows = rows.rechunk({0: tuple(n for n in rows.chunks[0] if n)})
                _, schema = conform(Table(name, rows), schema, "x")
            else:
                values, schema = conform(read_table(name, data, min_rows=min_rows), schema, "x")
                rows = dask.array.from_array(values, chunks=("auto", -1))
            if max(rows.chunks[0]) < _FEWEST_CHUNK_ROWS:
                rows = rows.rechunk({0: _FEWEST_CHUNK_ROWS})
            self._arrays.append(rows)
            self.schema = schema
        self.n = min(map(len, self._arrays))

    def _shuffled(self, first: int, count: int, step: int) -> list[Any]:
        """That stretch of each sample's random order, in chunks of `step` rows."""
        shuffled = []
        for rows, seed in zip(self._arrays, self._seeds, strict=True):
            order = _core.stream.shuffled_positions(len(rows), seed, first, count)
            groups = [order[at : at + step].tolist() for at in range(0, count, step)]
            shuffled.append(rows.shuffle(groups, axis=0).rechunk((step, -1)))
        return shuffled

    def head(self, count: int) -> tuple[Floats, Floats]:
        """This pass also checks every block, while its rows still have their own numbers."""
        from dask.base import compute

        _, (x, y) = compute(self._checks, self._shuffled(0, count, count))
        return read_table("x", x).values, read_table("y", y).values

    def moments(self, kernels: Sequence[Kernel], block_size: int, start: int, stop: int) -> Moments:
        from dask.base import compute
        from dask.delayed import delayed

        chunk = min(*(max(rows.chunks[0]) for rows in self._arrays), _ROUND_ROWS)
        step = max(chunk, _FEWEST_CHUNK_ROWS) // block_size * block_size
        round_rows = _ROUND_ROWS // step * step
        options = delayed(tuple(kernels), traverse=False), block_size
        rounds: list[Moments] = []
        for first in range(start, stop, round_rows):
            x, y = self._shuffled(first, min(round_rows, stop - first), step)
            chunks = zip(x.to_delayed().ravel(), y.to_delayed().ravel(), strict=True)
            tasks = [delayed(_moments)(*pair, *options) for pair in chunks]
            rounds.append(reduce(add_moments, compute(*tasks)))
        return reduce(add_moments, rounds)
