"""The squared MMD of two samples."""

from .._input import read_two_samples
from .._typing import Data
from ..kernels import Kernel
from .sums import block_sums, check_size, resolve_kernel


def mmd2(x: Data, y: Data, kernel: Kernel | None = None, *, unbiased: bool = True) -> float:
    """The squared Maximum Mean Discrepancy, E k(X, X′) − 2 E k(X, Y) + E k(Y, Y′).

    Time is quadratic in the number of rows, and memory linear.

    Parameters
    ----------
    x, y : (n,) or (n, d), and (m,) or (m, d) array-like
        The samples.
    kernel : Kernel, optional
        ``Gaussian("median")`` by default.
    unbiased : bool, default True
        Leave out each row's pair with itself. That needs two rows a sample, and can give a
        negative value. The biased estimate is never negative.

    Returns
    -------
    float

    Examples
    --------
    >>> round(mk.mmd2([0, 1], [2, 3], mk.kernels.Gaussian(1.0)), 4)
    0.7689
    """
    first, second = read_two_samples(x, y, min_rows=2 if unbiased else 1)
    check_size(first, second)
    kernel = resolve_kernel(kernel, first, second)
    sums = block_sums(kernel, first.values, second.values)
    if unbiased:
        return sums.mmd2(first.n, second.n)
    return sums.biased_mmd2(first.n, second.n, kernel._peak(first.d))
