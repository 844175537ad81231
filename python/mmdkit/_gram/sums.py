"""Sums of a resolved kernel over the rows of checked samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from .._input import Table, count_rows, read_two_samples
from .._typing import Data, Floats
from ..kernels import Gaussian, Kernel
from ..kernels._base import check_kernel, embed

MAX_ROWS = 20_000_000
# On one column, these profiles are summed in O(n log n) from this many rows on.
_SORTABLE = ("Gaussian", "Laplace")
_SORTED_ROWS = 1000


def check_size(rows: int, limit: int, names: tuple[str, str] = ("x", "y")) -> None:
    if rows > limit:
        raise ValueError(
            f"{names[0]} and {names[1]} have {rows:,} rows together, over the limit of {limit:,} "
            "for a sum over all pairs; use linear_mmd_test, or give mmd2 Dask arrays"
        )


def read_for_all_pairs(
    x: Data,
    y: Data,
    *,
    min_rows: int = 1,
    names: tuple[str, str] = ("x", "y"),
    limit: int = MAX_ROWS,
) -> tuple[Table, Table]:
    """Read two samples, but refuse too many rows before converting any."""
    check_size(count_rows(x) + count_rows(y), limit, names)
    return read_two_samples(x, y, min_rows=min_rows, names=names)


def read_kernel(kernel: Kernel | None) -> Kernel:
    return Gaussian() if kernel is None else check_kernel("kernel", kernel)


def resolve_kernel(kernel: Kernel | None, x: Table, y: Table) -> Kernel:
    """The user's kernel, or the default, with its bandwidth and columns settled."""
    return read_kernel(kernel)._resolve([x.values, y.values], x.columns or y.columns)


class BlockSums(NamedTuple):
    """Σ k over pairs of distinct rows, each pair once."""

    within_x: float
    between: float
    within_y: float

    def mmd2(self, n: int, m: int) -> float:
        """The unbiased estimate."""
        within = self.within_x / (n * (n - 1)) + self.within_y / (m * (m - 1))
        return 2 * (within - self.between / (n * m))

    def biased_mmd2(self, n: int, m: int, peak: float) -> float:
        """The squared distance between the samples' mean embeddings; `peak` is k(x, x)."""
        within = (2 * self.within_x + n * peak) / n**2 + (2 * self.within_y + m * peak) / m**2
        return max(within - 2 * self.between / (n * m), 0.0)


def _sorted_line(
    kernel: Kernel, x: Floats, y: Floats
) -> tuple[_core.kernel.Kernel, Floats, Floats] | None:
    """The kernel and the sorted samples on one column, if sorting is the quicker way to sum."""
    parts = kernel._parts(x.shape[1])
    if any(matrix is not None or term.profile not in _SORTABLE for matrix, term in parts):
        return None
    used = np.flatnonzero(np.any([term.inverse_bandwidth for _, term in parts], axis=0))
    if len(used) != 1:
        return None
    terms = [term._replace(inverse_bandwidth=term.inverse_bandwidth[used]) for _, term in parts]
    return _core.kernel.Kernel(terms), np.sort(x[:, used], axis=0), np.sort(y[:, used], axis=0)


def block_sums(kernel: Kernel, x: Floats, y: Floats) -> BlockSums:
    if len(x) + len(y) >= _SORTED_ROWS and (line := _sorted_line(kernel, x, y)):
        native, a, b = line
        peak = kernel._peak(x.shape[1])
        xx, yy = ((_core.gram.line_sum(native, s, s) - len(s) * peak) / 2 for s in (a, b))
        return BlockSums(xx, _core.gram.line_sum(native, a, b), yy)
    (native,), (a, b) = embed([kernel], [x, y])
    return BlockSums(*_core.gram.block_sums(native, a, b, True))


def sum_within(kernel: Kernel, x: Floats) -> float:
    """Σ k(xᵢ, xⱼ) over i < j."""
    return block_sums(kernel, x, x[:0]).within_x


def sum_between(kernel: Kernel, x: Floats, y: Floats) -> float:
    """Σ k(xᵢ, yⱼ)."""
    if min(len(x), len(y)) >= _SORTED_ROWS and (line := _sorted_line(kernel, x, y)):
        return _core.gram.line_sum(*line)
    (native,), (a, b) = embed([kernel], [x, y])
    return _core.gram.block_sums(native, a, b, False)[1]


def row_means(kernels: Sequence[Kernel], x: Floats, y: Floats) -> Floats:
    """meanⱼ k(xᵢ, yⱼ), as (kernels, n)."""
    natives, (b, a) = embed(kernels, [y, x])
    return _core.gram.row_sums(natives, a, b) / len(y)
