"""The statistics of many splits, and p-values from them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .. import _core
from .._typing import Floats
from ..kernels import Kernel
from ..kernels._base import check_kernel, embed
from .units import Splits
from .variance import GramMoments

MAX_ROWS = 1_000_000
MAX_KERNELS = 1000
_MAX_STORED = 2**28  # numbers: for each kernel, one for each split and two for each row


def read_kernels(kernel: object) -> list[Kernel]:
    if kernel is None:
        return []
    if not isinstance(kernel, list | tuple):
        return [check_kernel("kernel", kernel)]
    if not 1 <= len(kernel) <= MAX_KERNELS:
        raise ValueError(f"kernel lists {len(kernel)} kernels; give 1 to {MAX_KERNELS:,}")
    return [check_kernel("each entry of kernel", entry) for entry in kernel]


def check_stored(count: int, rows: int, splits: Splits, what: str = "kernels") -> None:
    if count * (splits.size + 2 * rows) > _MAX_STORED:
        raise ValueError(
            f"{count:,} {what} with n_permutations={splits.size - 1:,} are over the limit of "
            f"{_MAX_STORED:,} stored numbers on these rows; use fewer {what} or permutations"
        )


class Permuted(NamedTuple):
    statistics: Floats  # (kernels, splits); split 0 is the observed one
    rounding: Floats  # (kernels,): statistics this close are tied

    def pvalues(self) -> Floats:
        """The share of splits, the observed one included, that reach the observed statistic."""
        threshold = self.statistics[:, 0] - self.rounding
        return np.asarray(np.mean(self.statistics >= threshold[:, None], axis=1))

    def standardised(self, null_sds: Floats) -> "Permuted":
        # A kernel that is constant on these data has only rounding error to show.
        sds = np.maximum(null_sds, 1e4 * self.rounding)
        return Permuted(self.statistics / sds[:, None], self.rounding / sds)

    def fused(self) -> "Permuted":
        """log mean exp over the kernels, which is a soft maximum."""
        top = self.statistics.max(axis=0, keepdims=True)
        soft = top + np.log(np.exp(self.statistics - top).mean(axis=0))
        return Permuted(soft, self.rounding.max(keepdims=True))


def _with_rounding(statistics: Floats, mean_values: Floats, rows: int) -> Permuted:
    size = mean_values + np.abs(statistics[:, 0])
    return Permuted(statistics, np.finfo(float).eps * (1024 + rows / 4) * size + 1e-140)


def permute(
    kernels: Sequence[Kernel], x: Floats, y: Floats, splits: Splits
) -> tuple[Permuted, GramMoments]:
    """The unbiased MMD² of each split under each kernel, from one pass over the Gram tiles."""
    rows = len(x) + len(y)
    check_stored(len(kernels), rows, splits)
    natives, (a, b) = embed(kernels, [x, y])
    statistics, row_sums, squares = _core.gram.permute(natives, a, b, splits.native)
    mean_values = row_sums.sum(axis=(1, 2)) / (rows * (rows - 1))
    return _with_rounding(statistics, mean_values, rows), GramMoments(row_sums, squares, len(x))


def is_laplace_on_line(kernel: Kernel, d: int, names: Sequence[Hashable] | None) -> bool:
    (matrix, term), *others = kernel._resolve([np.zeros((1, d))], names)._parts(d)
    single = matrix is None and not others and np.count_nonzero(term.inverse_bandwidth) == 1
    return bool(single and term.profile == "Laplace")


def permute_on_line(kernel: Kernel, x: Floats, y: Floats, splits: Splits) -> Permuted:
    """The same as `permute` for one Laplace kernel on one column, in O(n) for each split."""
    (term,) = kernel._terms(x.shape[1])
    column = term.inverse_bandwidth.argmax()
    # Rows within a sample are exchangeable, and two sorted runs are quick to merge and to read.
    pooled = np.concatenate([np.sort(x[:, column]), np.sort(y[:, column])])
    order = pooled.argsort(kind="stable")
    with np.errstate(over="ignore"):
        gaps = np.diff(pooled[order]) * term.inverse_bandwidth[column]
    statistics, mean = _core.gram.permute_on_line(gaps, order, splits.native)
    return _with_rounding(
        term.weight * statistics[None], np.array([term.weight * mean]), len(order)
    )
