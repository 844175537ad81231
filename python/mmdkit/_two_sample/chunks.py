"""A sample that is read a piece at a time, so that memory does not grow with its rows."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from .._dask import as_rows, is_dask_array, row_blocks
from .._input import Table, match_columns, read_mixed, read_table
from .._input.containers import check_size
from .._typing import Data, Floats, Ints

T = TypeVar("T")
# A piece has enough rows to keep the threads busy, and few enough to stay small.
_PIECE_ROWS = 2**16
_PIECE_VALUES = 2**21


def piece_rows(d: int) -> int:
    return max(min(_PIECE_ROWS, _PIECE_VALUES // d), 2)


@dataclass(frozen=True)
class Chunks:
    """`n` rows with the columns of `head`. `parts` is a Dask array, or a list of chunks."""

    head: Table
    parts: Any
    n: int

    @classmethod
    def of(cls, table: Table) -> "Chunks":
        return cls(table, [table.values], table.n)

    def _pieces(self) -> Iterator[tuple[Floats, int]]:
        name, step, first = self.head.name, piece_rows(self.head.d), 0
        for part in self.parts:
            whole = not isinstance(part, np.ndarray)
            for piece in [part] if whole else np.split(part, range(step, len(part), step)):
                table = read_table(name, piece, min_rows=0, first_row=first)
                if table.n:
                    yield (
                        match_columns(table, self.head, f"the first chunk of {name}").values,
                        first,
                    )
                first += table.n

    def fold(self, add: Callable[[T | None, Floats, int], T]) -> T:
        """Pass each piece, with its first row's number, to `add(total so far, rows, first)`.

        Dask's workers each start from None, and their totals are joined by `+`.
        """
        total: Any = None
        if not is_dask_array(self.parts):
            for rows, first in self._pieces():
                total = add(total, rows, first)
            return total  # type: ignore[no-any-return]
        from dask.delayed import delayed

        shared, join = delayed(add, traverse=False), delayed(operator.add)
        blocks = row_blocks(self.head.name, self.parts)
        totals = [delayed(_fold_block)(shared, b.table, b.first_row) for b in blocks]
        while len(totals) > 1:
            pairs = zip(totals[::2], totals[1::2], strict=False)
            totals = [join(*pair) for pair in pairs] + totals[len(totals) // 2 * 2 :]
        return totals[0].compute()  # type: ignore[no-any-return]

    def take(self, positions: Ints) -> Floats:
        """The rows at these positions. The pass checks every row."""
        order = positions.argsort()
        wanted = positions[order]

        def pick(found: list[Floats] | None, rows: Floats, first: int) -> list[Floats]:
            low, high = np.searchsorted(wanted, [first, first + len(rows)])
            return [*(found or []), rows[wanted[low:high] - first]]

        return np.concatenate(self.fold(pick))[order.argsort()]

    def load(self) -> Table:
        if self.head.n == self.n:
            return self.head
        check_size(self.head.name, self.n * self.head.d)
        return replace(self.head, values=self.take(np.arange(self.n)), index=None)


def _fold_block(add: Callable[[Any, Floats, int], Any], block: Table, first: int) -> Any:
    return Chunks.of(block).fold(lambda total, rows, at: add(total, rows, first + at))


def read_chunks(name: str, data: Data, min_rows: int = 2) -> Chunks:
    """Dask arrays, long arrays and lists of chunks stay where they are. All else is read whole."""
    if is_dask_array(data):
        rows = as_rows(name, data, min_rows=min_rows)
        step = piece_rows(rows.shape[1])
        # Each task returns the sums of all bins, which small chunks would not repay.
        rows = rows.rechunk({0: step}) if rows.numblocks[0] > len(rows) / step + 1 else rows
        return Chunks(Table(name, np.empty((0, rows.shape[1])), data.ndim == 1), rows, len(rows))
    if isinstance(data, Iterator):  # it can be read only once, and may reuse its memory
        tables = (read_table(f"{name} (chunk {i})", c, min_rows=0) for i, c in enumerate(data))
        return Chunks.of(_joined(name, tables, min_rows))
    if isinstance(data, list | tuple) and data and len(getattr(data[0], "shape", ())) == 2:
        parts = list(data)
    elif isinstance(data, np.ndarray) and data.dtype.kind in "biuf" and data.size > _PIECE_VALUES:
        check_size(name, data.size)
        parts = [data]
    else:
        return Chunks.of(read_mixed(name, data, min_rows=min_rows))
    n = sum(map(len, parts))
    _check_rows(name, n, min_rows)
    return Chunks(read_table(name, parts[0][:1], min_rows=0), parts, n)


def _check_rows(name: str, n: int, min_rows: int) -> None:
    if n < min_rows:
        raise ValueError(f"{name} has too few rows (n_samples={n}); it needs at least {min_rows}")


def _joined(name: str, tables: Iterator[Table], min_rows: int) -> Table:
    kept: list[Table] = []
    for table in tables:
        if table.n:
            table = match_columns(table, kept[0] if kept else table, "the first chunk")
            kept.append(replace(table, values=table.values.copy()))
    _check_rows(name, sum(table.n for table in kept), min_rows)
    return replace(kept[0], name=name, values=np.concatenate([t.values for t in kept]), index=None)
