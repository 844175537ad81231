"""Two arrays, read in a random order a slab at a time, so that memory does not grow with them."""

from collections.abc import Sequence
from functools import reduce
from typing import Protocol

import numpy as np

from .. import _core
from .._input import read_table
from .._typing import Data, Floats
from ..kernels import Kernel
from .backlog import Schema, conform
from .moments import Moments, Summer, add_moments

_SLAB_VALUES = 2**19


def slab_rows(d: int, block_size: int) -> int:
    """Enough rows to keep the threads busy, in whole pages."""
    step = 4 * _core.stream.page_rows(block_size)
    return max(_SLAB_VALUES // d // step, 1) * step


class ShuffledPair(Protocol):
    """Two samples in a random order, of which the first `n` rows are paired."""

    n: int
    schema: Schema

    def head(self, count: int) -> tuple[Floats, Floats]: ...

    def moments(
        self, kernels: Sequence[Kernel], block_size: int, start: int, stop: int
    ) -> Moments: ...


def _check_rest(name: str, data: Data, step: int) -> None:
    """Check all but the first `step` rows, a slab at a time."""
    for first in range(step, len(data), step):
        piece = data[first : first + step]
        # The core's check runs on every thread; the input layer's says what is wrong.
        table = read_table(name, piece, first_row=first, check_finite=False)
        if not _core.stream.all_finite(table.values):
            read_table(name, piece, first_row=first)


class ShuffledArray:
    """One checked sample. An array on disk is never converted or copied whole."""

    def __init__(
        self, name: str, data: Data, seed: int, schema: Schema | None = None, min_rows: int = 1
    ) -> None:
        self._name, self._seed = name, seed
        large = isinstance(data, np.ndarray) and data.size > _SLAB_VALUES and len(data) >= min_rows
        step = max(_SLAB_VALUES * len(data) // data.size, min_rows) if large else None
        table = read_table(name, data[:step] if step else data, min_rows=min_rows)
        self._rows, self.schema = conform(table, schema, "x")
        if step:
            _check_rest(name, data, step)
            self._rows = data
        self._buffer = np.empty((0, table.d))
        self.n = len(self._rows)

    def read(self, first: int, count: int) -> Floats:
        """That stretch of the random order. It is valid only until the next is read."""
        rows = self._rows
        if rows.dtype == np.float64 and rows.flags.c_contiguous and rows.flags.aligned:
            if len(self._buffer) < count:  # fresh memory costs as much as the copy itself
                self._buffer = np.empty((count, self.schema["d"]))
            out = self._buffer[:count]
            _core.stream.shuffled_rows(rows.reshape(self.n, -1), self._seed, first, out)
            return out
        positions = _core.stream.shuffled_positions(self.n, self._seed, first, count)
        return conform(read_table(self._name, rows[positions]), self.schema, "x")[0]


class ShuffledArrays:
    """A `ShuffledPair` in this process."""

    def __init__(self, x: Data, y: Data, seeds: Sequence[int], min_rows: int) -> None:
        self._x = ShuffledArray("x", x, seeds[0], None, min_rows)
        self._y = ShuffledArray("y", y, seeds[1], self._x.schema, min_rows)
        self.n = min(self._x.n, self._y.n)
        self.schema = self._y.schema

    def head(self, count: int) -> tuple[Floats, Floats]:
        return self._x.read(0, count).copy(), self._y.read(0, count).copy()

    def moments(self, kernels: Sequence[Kernel], block_size: int, start: int, stop: int) -> Moments:
        summer = Summer(kernels, self.schema["d"], block_size)
        step = slab_rows(self.schema["d"], block_size)
        slabs = ((first, min(step, stop - first)) for first in range(start, stop, step))
        return reduce(add_moments, (summer(self._x.read(*s), self._y.read(*s))[0] for s in slabs))
