"""The function that shows where two samples differ."""

from collections.abc import Hashable
from dataclasses import dataclass, field

import numpy as np

from .._input import (
    align_columns,
    check_count,
    check_same_units,
    read_table,
    unit_names,
)
from .._storage import Stored, public, read_only
from .._typing import Data, Floats, Ints
from ..kernels import Kernel
from .sums import block_sums, read_for_all_pairs, resolve_kernel, row_means

# A squared MMD under this share of k(x, x) cannot be told from rounding error.
_ROUNDING = 1e-14


@public("mmdkit")
@dataclass(frozen=True, eq=False)
class Witness(Stored):
    """w(t) = scale · (mean k(xᵢ, t) − mean k(yⱼ, t)), as `witness` returns it.

    Attributes
    ----------
    x, y : (n, d) and (m, d) ndarray
        Copies of the samples.
    kernel : Kernel
        With its bandwidth as a number.
    scale : float
        1, or what gives the function unit norm.
    columns, units : tuple or None
        The samples' column names and units, if they had any.

    Examples
    --------
    >>> mk.witness([0, 1], [2, 3]).kernel
    Gaussian(bandwidth=1.5)
    """

    x: Floats = field(repr=False)
    y: Floats = field(repr=False)
    kernel: Kernel
    scale: float = 1.0
    columns: tuple[Hashable, ...] | None = None
    units: tuple[str | None, ...] | None = field(default=None, repr=False)

    def __call__(self, points: Data) -> Floats:
        """The witness at some points. It is positive where `x` has more mass than `y`.

        Parameters
        ----------
        points : (p,) or (p, d) array-like
            A number, or d numbers for samples with d > 1 columns, is one point.

        Returns
        -------
        (p,) ndarray

        Examples
        --------
        >>> mk.witness([0], [1], mk.kernels.Cauchy(1.0))([0, 0.5, 1])
        array([ 0.5,  0. , -0.5])
        """
        d = self.x.shape[1]
        if np.isscalar(points) or getattr(points, "shape", None) == ():
            points = np.reshape(points, 1)
        table = read_table("points", points, min_rows=0)
        if table.flat and table.n == d > 1:
            labelled = self.columns is not None and table.index is not None
            table = read_table(
                "points", points.to_frame().T if labelled else np.reshape(points, (1, d))
            )
        table = align_columns(table, self.columns, d, "the witness")
        check_same_units("points", table.units, "the witness", self.units)
        return self._evaluate(table.values)

    def _evaluate(self, points: Floats) -> Floats:
        near_x, near_y = (row_means([self.kernel], points, rows)[0] for rows in (self.x, self.y))
        return np.asarray(self.scale * (near_x - near_y))

    def top_rows(self, count: int = 10) -> tuple[Ints, Ints]:
        """The rows that lie where their own sample is most over-represented.

        Parameters
        ----------
        count : int, default 10
            The most rows to list from each sample.

        Returns
        -------
        x_rows, y_rows : ndarray of int
            Positions in `x` by falling witness, and in `y` by rising witness.

        Examples
        --------
        >>> mk.witness([0, 1, 9], [-7, 0, 1], mk.kernels.Gaussian(1.0)).top_rows(1)
        (array([2]), array([0]))
        """
        count = check_count("count", count)
        return (
            np.argsort(-self._evaluate(self.x), kind="stable")[:count],
            np.argsort(self._evaluate(self.y), kind="stable")[:count],
        )


def witness(x: Data, y: Data, kernel: Kernel | None = None, *, normalize: bool = False) -> Witness:
    """The function whose mean differs most between two samples, for its norm.

    Parameters
    ----------
    x, y : (n,) or (n, d), and (m,) or (m, d) array-like
        The samples.
    kernel : Kernel, optional
        ``Gaussian("median")`` by default. The `kernel` of an `mmd_test` result shows the
        difference that the test saw.
    normalize : bool, default False
        Scale to unit norm in the kernel's Hilbert space. The gap between the function's means on
        `x` and `y` is then the biased MMD, instead of its square. Samples that the kernel cannot
        tell apart give the zero function.

    Returns
    -------
    Witness
        Callable on points. Its `top_rows` lists where each sample is most over-represented.

    Examples
    --------
    >>> w = mk.witness([0, 1], [2, 3], mk.kernels.Gaussian(1.0))
    >>> w([0, 3]).round(3)
    array([ 0.73, -0.73])
    """
    first, second = read_for_all_pairs(x, y)
    kernel = resolve_kernel(kernel, first, second)
    scale = 1.0
    if normalize:
        peak = kernel._peak(first.d)
        sums = block_sums(kernel, first.values, second.values)
        squared_norm = sums.biased_mmd2(first.n, second.n, peak)
        scale = squared_norm**-0.5 if squared_norm > _ROUNDING * peak else 0.0
    columns, units = first.columns or second.columns, unit_names(first.units or second.units)
    return Witness(read_only(first.values), read_only(second.values), kernel, scale, columns, units)
