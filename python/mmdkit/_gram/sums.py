"""Sums of a resolved kernel over the rows of checked samples."""

from collections.abc import Sequence
from typing import NamedTuple

from .. import _core
from .._input import Table
from .._typing import Floats
from ..kernels import Gaussian, Kernel
from ..kernels._base import check_kernel, embed

MAX_ROWS = 20_000_000


def check_size(x: Table, y: Table, limit: int = MAX_ROWS) -> None:
    if x.n + y.n > limit:
        raise ValueError(
            f"{x.name} and {y.name} have {x.n + y.n:,} rows together, over the limit of {limit:,} "
            "for a sum over all pairs; use linear_mmd_test, or give mmd2 Dask arrays"
        )


def resolve_kernel(kernel: Kernel | None, x: Table, y: Table) -> Kernel:
    """The user's kernel, or the default, with its bandwidth and columns settled."""
    kernel = Gaussian() if kernel is None else check_kernel("kernel", kernel)
    return kernel._resolve([x.values, y.values], x.columns)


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


def block_sums(kernel: Kernel, x: Floats, y: Floats) -> BlockSums:
    (native,), (a, b) = embed([kernel], [x, y])
    return BlockSums(*_core.gram.block_sums(native, a, b, True))


def sum_within(kernel: Kernel, x: Floats) -> float:
    """Σ k(xᵢ, xⱼ) over i < j."""
    return block_sums(kernel, x, x[:0]).within_x


def sum_between(kernel: Kernel, x: Floats, y: Floats) -> float:
    """Σ k(xᵢ, yⱼ)."""
    (native,), (a, b) = embed([kernel], [x, y])
    return _core.gram.block_sums(native, a, b, False)[1]


def row_means(kernels: Sequence[Kernel], x: Floats, y: Floats) -> Floats:
    """meanⱼ k(xᵢ, yⱼ), as (kernels, n)."""
    natives, (b, a) = embed(kernels, [y, x])
    return _core.gram.row_sums(natives, a, b) / len(y)
