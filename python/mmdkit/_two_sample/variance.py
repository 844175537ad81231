"""Variances of the unbiased MMD², from the Gram matrix's row sums and sum of squares."""

from typing import NamedTuple

import numpy as np

from .._typing import Floats


class GramMoments(NamedTuple):
    row_sums: Floats  # (kernels, 2, n + m): each pooled row's Σ k with the rows of x, and of y
    squares: Floats  # (kernels, 3): Σ k² within x, between, and within y
    n: int

    @property
    def m(self) -> int:
        return int(self.row_sums.shape[2]) - self.n

    def null_sds(self) -> Floats:
        """The exact standard deviation over all splits of the rows."""
        return null_sds(self.row_sums.sum(axis=1), self.squares.sum(axis=1), self.n, self.m)

    def stderr(self) -> Floats:
        """The standard deviation over new samples, whether or not their laws differ."""
        n, m = self.n, self.m
        xx, yx = self.row_sums[:, 0, :n], self.row_sums[:, 0, n:]
        xy, yy = self.row_sums[:, 1, :n], self.row_sums[:, 1, n:]
        within_x = _interaction_within(xx, self.squares[:, 0])
        between = _interaction_between(xy, yx, self.squares[:, 1])
        within_y = _interaction_within(yy, self.squares[:, 2])
        # The witness's variance in each sample, less what estimating the witness adds to it.
        on_x = np.var(xx / (n - 2) - xy / m, axis=1, ddof=1) - within_x / (n - 2) - between / m
        on_y = np.var(yy / (m - 2) - yx / n, axis=1, ddof=1) - within_y / (m - 2) - between / n
        first_order = np.maximum(4 * on_x / n + 4 * on_y / m, 0)
        return np.asarray(np.sqrt(first_order + _second_order(within_x, between, within_y, n, m)))


def null_sds(row_sums: Floats, squares: Floats, n: float, m: float) -> Floats:
    """The null standard deviation for n and m rows, from each pooled row's Σ k and from Σ k²."""
    pooled = _interaction_within(row_sums, squares)
    return np.sqrt(_second_order(pooled, pooled, pooled, n, m))


def _second_order(
    within_x: Floats, between: Floats, within_y: Floats, n: float, m: float
) -> Floats:
    return 2 * within_x / (n * (n - 1)) + 4 * between / (n * m) + 2 * within_y / (m * (m - 1))


def _interaction_within(row_sums: Floats, squares: Floats) -> Floats:
    """The variance of k(X, X′) once each row's own effect is taken out (U-centring)."""
    n = row_sums.shape[1]
    rows = np.square(row_sums).sum(axis=1) / (n - 2)
    total = row_sums.sum(axis=1) ** 2 / ((n - 1) * (n - 2))
    return np.asarray(np.maximum(2 * squares - 2 * rows + total, 0) / (n * (n - 3)))


def _interaction_between(row_sums: Floats, column_sums: Floats, squares: Floats) -> Floats:
    """The same for k(X, Y)."""
    n, m = row_sums.shape[1], column_sums.shape[1]
    margins = np.square(row_sums).sum(axis=1) / m + np.square(column_sums).sum(axis=1) / n
    total = row_sums.sum(axis=1) ** 2 / (n * m)
    return np.asarray(np.maximum(squares - margins + total, 0) / ((n - 1) * (m - 1)))
